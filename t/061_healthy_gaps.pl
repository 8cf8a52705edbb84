# Healthy clusters are full of zero pages and files that shrink.  None of them
# is a finding, whatever an earlier pass saw.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

use constant PAGE => Bgverify::PAGE;

sub rows { return "SELECT i, md5(i::text) FROM generate_series(1, $_[0]) i" }

sub zero_pages
{
	my ($file) = @_;
	return scalar grep { Bgverify::read_page($file, $_) !~ /[^\0]/ } 0 .. (-s $file) / PAGE - 1;
}

# History would show a finding that came and went.
sub is_clean
{
	my ($name, @nodes) = @_;
	for my $node (@nodes)
	{
		$nodes[0]->wait_for_catchup($node) if $node != $nodes[0];
		is($node->verify . $node->findings, 'clean', $node->name . ": $name");
	}
	return;
}

for my $checksums (1, 0)
{
	my $node = Bgverify->launch("checksums_$checksums", checksums => $checksums);
	my $standby = $node->launch_standby("standby_$checksums");
	my @both = ($node, $standby);

	$node->sql("CREATE TABLE $_ AS " . rows(20_000)) for qw(shrunk drained frozen hashed);
	$node->sql('CREATE INDEX hashed_i ON hashed USING hash (i); CREATE INDEX ON shrunk (i)');
	$node->sql('CREATE UNLOGGED TABLE unlogged (i int PRIMARY KEY, t text)');
	$node->sql('INSERT INTO unlogged ' . rows(20_000) . '; VACUUM unlogged, frozen; CHECKPOINT');
	$node->wait_for_catchup($standby);
	$standby->sql('CHECKPOINT');
	is_clean('full tables', @both);

	my $shrunk = $node->file_of('shrunk');
	$node->sql('DELETE FROM shrunk WHERE i > 5000; DELETE FROM drained; VACUUM shrunk, drained');
	is(-s $shrunk, 42 * PAGE, 'vacuum has truncated');
	is_clean('vacuum truncation', @both);

	# Until a checkpoint, the file has zeros where the last pass saw data.
	$node->sql('INSERT INTO shrunk ' . rows(15_000) . '; CHECKPOINT');
	is_clean('re-extension', @both);
	$node->sql('DELETE FROM shrunk WHERE ctid >= \'(42,0)\'; VACUUM shrunk');
	$node->sql('INSERT INTO shrunk ' . rows(10_000));
	cmp_ok(zero_pages($shrunk), '>', 0, 'new pages are still zero on disk');
	is_clean('truncation and re-extension between two passes', @both);

	# Extension in bulk leaves pages that nothing has initialized.
	$node->sql('CHECKPOINT');
	$node->verify;
	$node->sql('DELETE FROM shrunk WHERE ctid >= \'(42,0)\'; VACUUM shrunk');
	$node->while_stopped(sub { truncate $shrunk, 200 * PAGE or die "$shrunk: $!" });
	is_clean('bulk extension over truncated pages', $node);
	$node->sql('VACUUM (TRUNCATE false) shrunk');

	$node->sql("BEGIN; TRUNCATE frozen; COPY frozen FROM STDIN (FREEZE);\n"
		  . join('', map { "$_\tx\n" } 1 .. 30_000) . "\\.\nCOMMIT");
	$node->sql('INSERT INTO hashed ' . rows(25_000));
	is_clean('COPY FREEZE and hash splits, unwritten', @both);
	$node->sql('CHECKPOINT');
	cmp_ok(zero_pages($node->file_of('hashed_i')), '>', 0, 'the hash index has unused buckets');
	is_clean('and written', $node);
	$node->sql('DELETE FROM hashed WHERE i % 2 = 0; VACUUM hashed');
	is_clean('a vacuumed hash index', @both);

	$node->sql('INSERT INTO drained ' . rows(5000));
	$node->stop('immediate');
	$node->start;
	is($node->sql('SELECT count(*) FROM unlogged'), 0, 'a crash empties the unlogged table');
	is_clean('after a crash', @both);
	$standby->promote;
	is_clean('after promotion', $standby);
	for my $server (@both)
	{
		unlike($server->log_text, qr/finding \d+ opened/, 'no finding came and went');
		$server->stop;
	}
}

my $node = Bgverify->launch('minimal',
	conf => "wal_level = minimal\nmax_wal_senders = 0\nwal_skip_threshold = 0");
$node->sql('BEGIN; CREATE TABLE t AS ' . rows(20_000) . '; CREATE INDEX ON t (i); '
	  . 'CREATE INDEX ON t USING gist (point(i, i)); DELETE FROM t WHERE i % 9 = 0; COMMIT');
is_clean('wal_level = minimal', $node);
$node->sql('BEGIN; TRUNCATE t; INSERT INTO t ' . rows(9000) . '; TRUNCATE t; INSERT INTO t '
	  . rows(3000) . '; COMMIT');
$node->stop('immediate');
$node->start;
is_clean('a reload without WAL, and a crash', $node);

# The OID counter wraps, and a smaller table gets the same OID and file.
sub create_with_oid
{
	my ($count) = @_;
	$node->while_stopped(sub { system_or_bail('pg_resetwal', '-o', 100_000, $node->data_dir) });
	$node->sql("CREATE TABLE reused AS SELECT generate_series(1, $count); CHECKPOINT");
	return $node->sql(q{SELECT oid, relfilenode FROM pg_class WHERE relname = 'reused'});
}
my $numbers = create_with_oid(20_000);
is_clean('a table', $node);
$node->sql('DROP TABLE reused; VACUUM pg_class');
is(create_with_oid(100), $numbers, 'its numbers are used again');
is_clean('a reused file number', $node);

# An older backup is restored in place, and bgverify's own files stay.
my $saved = PostgreSQL::Test::Utils::tempdir() . '/data';
$node->while_stopped(sub { system_or_bail('cp', '-a', $node->data_dir, $saved) });
$node->sql('INSERT INTO reused SELECT generate_series(1, 20000); CHECKPOINT');
is_clean('the table has grown', $node);
$node->while_stopped(
	sub {
		system_or_bail('cp', '-a', (grep { !m{bgverify[^/]*$} } glob "$saved/*"), $node->data_dir);
	});
is($node->sql('SELECT count(*) FROM reused'), 100, 'the backup is back');
Bgverify::wait_until('the notice', sub { $node->log_text =~ /forgot what earlier passes saw/ });
$node->sql('INSERT INTO t ' . rows(40_000) . '; CHECKPOINT');
is_clean('a restored backup, whose WAL has passed the last pass', $node);
unlike($node->log_text, qr/finding \d+ opened/, 'no finding came and went');

done_testing();
