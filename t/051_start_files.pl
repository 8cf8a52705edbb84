# What only the next start or connection needs is checked by every pass, and
# its advice puts it back while the server runs.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use File::Path qw(remove_tree);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('start', conf => "wal_level = logical\nmax_prepared_transactions = 4");
my $data = $node->data_dir;
my $long_name = 's' x 63;

$node->sql(<<"SQL");
CREATE TABLE t (i int);
SELECT pg_create_physical_replication_slot('physical', true);
SELECT pg_create_physical_replication_slot('$long_name', true);
SELECT pg_create_logical_replication_slot('logical', 'pgoutput');
SELECT pg_replication_origin_create('origin');
SELECT pg_replication_origin_advance('origin', '0/1234');
SQL
is($node->verify, 'clean', 'a healthy cluster');

sub remove { return remove_tree($_[0]) }
sub empty { return truncate $_[0], 0 }
sub flip { return Bgverify::write_bytes($_[0], 13, Bgverify::read_bytes($_[0], 13, 1) ^ "\x01") }

sub follow_advice
{
	for my $advice (split /\n/, $node->findings('advice'))
	{
		my ($command) = $advice =~ /run: (.*)/ or die "no command in: $advice\n";

		if ($advice =~ /as the server's user/) { system_or_bail('sh', '-c', "cd '$data' && $command") }
		else                                   { $node->sql($command) }
	}
	return;
}

sub check_fault
{
	my ($name, $path, $plant, $mend, $severity) = @_;

	$plant->("$data/$path");
	isnt($node->verify, 'clean', "$name: the pass is not clean");
	is($node->findings('severity, kind, path'), ($severity // 'error') . "|cluster_file|$path", "$name is found");
	($mend // \&follow_advice)->("$data/$path");
	is($node->verify . $node->findings, 'clean', "$name: the advice works");
	return;
}

# Several at once, as each fault makes a pass look three times.
my %directories = (
	(map { $_ => 'error' } qw(pg_commit_ts pg_logical/mappings pg_notify pg_subtrans pg_tblspc pg_twophase)),
	(map { $_ => 'warning' } qw(pg_dynshmem pg_serial pg_snapshots pg_stat)));
remove("$data/$_") for keys %directories;
$node->verify;
is( $node->findings('path, kind, severity'),
	join("\n", map { "$_|cluster_file|$directories{$_}" } sort keys %directories),
	'missing directories are found');
follow_advice();
is($node->verify . $node->findings, 'clean', 'and the advice works');
check_fault('a directory without permissions', 'pg_notify', sub { chmod 0, $_[0] });

my $location = PostgreSQL::Test::Utils::tempdir;
$node->sql("CREATE TABLESPACE space LOCATION '$location'; CREATE DATABASE far TABLESPACE space");
$node->sql('CREATE TABLE visitor TABLESPACE space AS SELECT 1');
is($node->verify, 'clean', q{a database's other tablespaces need no PG_VERSION});
check_fault(q{the cluster's PG_VERSION}, 'PG_VERSION', \&empty);
check_fault(q{a database's PG_VERSION}, 'base/1/PG_VERSION', \&remove);
check_fault('one in a tablespace', $node->sql(q{SELECT pg_relation_filepath('pg_class')}, 'far') =~ s/\d+$/PG_VERSION/r,
	sub { Bgverify::write_bytes($_[0], 0, '9') });
$node->sql('DROP DATABASE far; DROP TABLE visitor; DROP TABLESPACE space');

my $slots = 'SELECT slot_name, slot_type FROM pg_replication_slots ORDER BY 1';
my $slots_before = $node->sql($slots);
check_fault('a damaged physical slot', 'pg_replslot/physical/state', \&flip);
check_fault('an emptied logical slot', 'pg_replslot/logical/state', \&empty);
check_fault('a slot without its file', "pg_replslot/$long_name/state", \&remove);
check_fault('a slot without its directory', 'pg_replslot/physical/state',
	sub { remove("$data/pg_replslot/physical") },
	sub { mkdir "$data/pg_replslot/physical"; follow_advice() });
check_fault('a directory that is no slot', 'pg_replslot/stray/state',
	sub { mkdir "$data/pg_replslot/stray" }, sub { rmdir "$data/pg_replslot/stray" });
check_fault('damaged replication origins', 'pg_logical/replorigin_checkpoint', \&flip);

sub consume
{
	$node->sql(q{INSERT INTO t VALUES (1); CHECKPOINT; SELECT pg_replication_slot_advance('logical', pg_current_wal_lsn())});
	return;
}
consume() for 1 .. 3;
my ($snapshot) = glob "$data/pg_logical/snapshots/*.snap";
check_fault('a damaged snapshot', substr($snapshot, 1 + length $data), \&flip,
	sub { Bgverify::wait_until('the slot to move on', sub { consume(); !-e $snapshot }) }, 'warning');

$node->sql(q{BEGIN; INSERT INTO t VALUES (-1); PREPARE TRANSACTION 'p'; CHECKPOINT});
my $standby = $node->launch_standby('standby');
my ($prepared) = map { substr $_, 1 + length $data } glob "$data/pg_twophase/*";
my $from_standby = sub { copy($standby->data_dir . "/$prepared", $_[0]) };
is($node->verify . $standby->verify, 'cleanclean', 'a prepared transaction, on a standby too');
check_fault('a damaged prepared transaction', $prepared, \&flip, $from_standby);
check_fault('a prepared transaction without its file', $prepared, \&remove, $from_standby);

$node->restart;
is($node->sql($slots), $slots_before, 'the server starts with all its slots');
is($node->sql(q{SELECT pg_replication_origin_progress('origin', false)}), '0/1234', 'and its origin');
$node->verify;
is($node->sql(q{COMMIT PREPARED 'p'; SELECT count(*) FROM t WHERE i = -1}), 1, 'and its prepared transaction');
$node->wait_for_catchup($standby);
is($node->verify . $standby->verify, 'cleanclean', 'whose file may then go');

# A check that was left out closes nothing.
my %original = map { $_ => Bgverify::read_bytes("$data/$_", 0, -s "$data/$_") } 'pg_xact/0000', 'global/pg_control';
remove("$data/pg_xact/0000");
$node->verify;
my $open = $node->findings('id, kind');
flip("$data/global/pg_control");
like($node->verify('outcome, detail'), qr/^incomplete\|.*pg_xact/, 'without pg_control the commit log is not checked');
like($node->findings('id, kind'), qr/^\Q$open\E$/m, 'and its finding stays open');
Bgverify::write_bytes("$data/$_", 0, $original{$_}) for keys %original;
is($node->verify . $node->findings, 'clean', 'until both are back');

my @scripts = map { $node->basedir . "/churn$_" } 0 .. 2;
append_to_file($scripts[0], <<'SQL');
SELECT pg_create_physical_replication_slot('churn', true);
SELECT pg_drop_replication_slot('churn');
SQL
append_to_file($scripts[1], <<'SQL');
BEGIN;
INSERT INTO t VALUES (2);
PREPARE TRANSACTION 'churn';
CHECKPOINT;
COMMIT PREPARED 'churn';
SELECT pg_replication_slot_advance('logical', pg_current_wal_lsn());
SQL
append_to_file($scripts[2], "CREATE DATABASE churn;\nDROP DATABASE churn;\n");
my $findings = 'SELECT findings_total FROM bgverify.metrics';
my @before = map { $_->sql($findings) } $node, $standby;
my @clients = map { IPC::Run::start([ qw(pgbench -n -T 600 -f), $_, $node->connstr('postgres') ], '>&', '/dev/null') } @scripts;
is(join(' ', grep { $_ ne 'clean|' } map { $_->verify('outcome, detail') } ($node, $standby) x 15),
	'', 'passes are clean while all of these come and go');
is_deeply([ map { $_->sql($findings) } $node, $standby ], \@before, 'and raise no alarm');
is(scalar(grep { $_->pumpable } @clients), 3, 'and no command fails');
$_->kill_kill for @clients;

done_testing;
