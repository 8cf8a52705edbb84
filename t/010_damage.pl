# Each kind of damaged page is found, with its relation and block, and closes
# once the page is good again.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('damage');
my $table = $node->create_table('t');
$node->sql(<<'SQL');
CREATE SCHEMA "Odd schema";
CREATE TABLE "Odd schema"."a ""table""" (body text);
ALTER TABLE "Odd schema"."a ""table""" ALTER body SET STORAGE EXTERNAL;
INSERT INTO "Odd schema"."a ""table""" VALUES (repeat('x', 100000));
CHECKPOINT;
SQL
my $toast = $node->sql(
	q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'a "table"'});
my $template0 = $node->data_dir . '/base/'
  . $node->sql(q{SELECT oid FROM pg_database WHERE datname = 'template0'});
my %file = map { $_ => $node->file_of($_) } 't_pkey', $toast, 'pg_shdescription';

is($node->verify('outcome, pages_skipped'), 'clean|0', 'healthy cluster');
is($node->sql('SELECT health FROM bgverify.status'), 'ok', 'health is ok');

my $open_count = 0;

# Plants a fault with the server stopped, and then takes it back.
sub check_fault
{
	my ($name, $path, $plant, $expected, $columns) = @_;
	my $original = Bgverify::read_bytes($path, 0, -s $path);

	$node->while_stopped(sub { $plant->($path) });
	$node->verify;
	is($node->findings($columns), $expected, "$name is found");
	$open_count += split /\n/, $expected;
	Bgverify::write_bytes($path, 0, $original);
	is($node->verify . $node->findings, 'clean', "$name closes");
	return;
}

sub flip
{
	my @blocks = @_;
	return sub { Bgverify::flip_bit($_[0], @blocks) };
}

sub overwrite
{
	my ($offset, $bytes) = @_;
	return sub { Bgverify::write_bytes($_[0], $offset, $bytes) };
}

check_fault('a flipped bit', $table, flip(7), 'error|checksum|public.t|7|7');
check_fault('half a foreign page', $table,
	overwrite(9 * 8192 + 4096, Bgverify::noise(4096)),
	'error|checksum|public.t|9|9');
check_fault('a zeroed first sector', $table, overwrite(3 * 8192, "\0" x 512),
	'error|checksum|public.t|3|3');

my ($high, $low) = map { hex } split m{/}, $node->sql('SELECT pg_current_wal_lsn()');
check_fault('noise with an LSN ahead of the WAL', $table,
	overwrite(5 * 8192, pack('LL', $high, $low + 100_000) . Bgverify::noise(8184)),
	'error|checksum|public.t|5|5');
check_fault('adjacent damage across two reads', $table, flip(126 .. 130, 140),
	"error|checksum|public.t|126|130\nerror|checksum|public.t|140|140");
check_fault('a damaged index', $file{t_pkey}, flip(2), 'public.t_pkey|public.t|2',
	'relation, table_name, first_block');
check_fault('a damaged TOAST page', $file{$toast}, flip(1),
	qq{$toast|"Odd schema"."a ""table"""|1},
	'relation, table_name, first_block');
check_fault('a damaged shared catalog', $file{pg_shdescription}, flip(0),
	'error||pg_catalog.pg_shdescription|0', 'severity, datname, relation, first_block');
check_fault('damage in template0', "$template0/2609", flip(4),
	'error|template0|pg_catalog.pg_description|4',
	'severity, datname, relation, first_block');
check_fault('a damaged visibility map', "${table}_vm", flip(0),
	'warning|public.t|vm|0', 'severity, relation, fork, first_block');
check_fault('a damaged free space map', "${table}_fsm", flip(1),
	'info|public.t|fsm|1', 'severity, relation, fork, first_block');
check_fault('damage that keeps its database from opening', "$template0/1259",
	sub { Bgverify::flip_bit($_[0], 0 .. 1); unlink "$template0/pg_internal.init" },
	'error|template0||0|1|t',
	q{severity, datname, relation, first_block, last_block, path LIKE '%/1259'});

is($node->sql(q{SELECT count(*) FROM bgverify.finding_history WHERE closed_reason = 'verified'}),
	$open_count, 'history has a row for each');
is(scalar(() = $node->log_text =~ /finding \d+ opened/g), $open_count,
	'each opening is logged once');
is(scalar(() = $node->log_text =~ /finding \d+ closed/g), $open_count,
	'each closing is logged once');

# The life of one finding, with the server running and a good page in memory.
$node->sql('SELECT count(*) FROM t');
my $failures = q{SELECT checksum_failures FROM pg_stat_database WHERE datname = 'postgres'};
my $failures_before = $node->sql($failures);
Bgverify::flip_bit($table, 20 .. 22);
is($node->verify('outcome, errors'), 'findings|1', 'a clean buffer does not hide damage');
my ($id, $last_seen) = split /\|/, $node->findings('id, last_seen');
$node->verify;
is($node->findings("id, last_seen > '$last_seen'"), "$id|t", 'seen again, it is updated');
is($node->sql("SELECT count(*), bool_and(last_seen > '$last_seen') FROM bgverify.finding_history WHERE id = $id"),
	'1|t', 'and so is its row of history');
ok($node->wait_for_sql($failures, $failures_before + 1), 'it counts as one checksum failure');
is($node->sql('SELECT health, open_errors FROM bgverify.status'), 'corrupt|1', 'health is corrupt');
Bgverify::flip_bit($table, 21);
$node->verify;
is($node->findings("id = $id, first_block, last_block"), "t|20|20\nf|22|22",
	'a page that is good again splits it');
Bgverify::flip_bit($table, 21);
$node->verify;
is($node->findings('id, first_block, last_block'), "$id|20|22", 'and it joins again');
$node->sql('DROP TABLE t');
$node->verify;
is($node->sql("SELECT closed_reason FROM bgverify.finding_history WHERE id = $id"),
	'dropped', 'it closes when its relation is gone');

# A second segment.  pg_checksums gives its pages the right checksums.
$table = $node->create_table('large');
$node->while_stopped(
	sub {
		Bgverify::write_bytes("$table.1", 0, Bgverify::read_bytes($table, 0, 10 * 8192));
		truncate $table, 2**30 or die "$table: $!";
		PostgreSQL::Test::Utils::command_ok([ 'pg_checksums', '-N', $_, $node->data_dir ], "pg_checksums $_")
		  for '--disable', '--enable';
	});
is($node->verify, 'clean', 'a healthy second segment');
Bgverify::flip_bit("$table.1", 3);
Bgverify::write_bytes("$table.1", 6 * 8192, Bgverify::noise(4096));
$node->verify;
is($node->findings(q{relation, first_block, path LIKE '%.1'}),
	"public.large|131075|t\npublic.large|131078|t", 'blocks are counted across segments');
$node->sql('DROP TABLE large');

# What cannot be read is a finding, and the pass goes on.
$node->sql('CREATE DATABASE other');
my $other = $node->create_table('u', 1000, 'other');
$table = $node->create_table('t', 1000);
chmod 0, $table;
Bgverify::flip_bit($other, 1);
$node->verify;
is($node->findings('kind, datname, relation, first_block'),
	"read_error|postgres|public.t|0\nchecksum|other|public.u|1", 'an unreadable file');
chmod 0600, $table;
Bgverify::flip_bit($table, 0);
is($node->sql(q{SELECT kind FROM bgverify.verify_relation('t') ORDER BY id LIMIT 1}),
	'read_error', 'a page that turns from unreadable to wrong stays open');
Bgverify::flip_bit($table, 0);
Bgverify::flip_bit($other, 1);
is($node->verify, 'clean', 'both close');
my $directory = $other =~ s{/\d+$}{}r;
chmod 0, $directory;
is($node->verify, 'incomplete', 'an unreadable directory makes the pass incomplete');
is($node->findings(q{kind, datname, path ~ '^base/\d+$'}), 'read_error|other|t', 'and is a finding');
chmod 0700, $directory;
is($node->verify . $node->findings, 'clean', 'it closes');

Bgverify::flip_bit($other, 1);
$node->verify;
$node->sql('DROP DATABASE other');
is($node->verify . $node->findings, 'clean', 'findings close with their database');

done_testing();
