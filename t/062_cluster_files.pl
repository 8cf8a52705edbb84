# Files that belong to no relation: orphans, pg_control, the relation maps and
# the transaction logs.  And the view of when each relation was verified.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('files', conf => 'max_prepared_transactions = 1');
my $data = $node->data_dir;
my $table = $node->create_table('t', 1000);

my $verified = q{SELECT last_verified FROM bgverify.relations WHERE relation = 'public.t'};
is($node->sql('SELECT count(last_verified) FROM bgverify.relations'), 0, 'nothing is verified yet');
my $started = $node->verify('started_at');
is( $node->sql(
		"SELECT bool_and(coalesce(last_verified >= '$started', false)), sum(open_findings) FROM bgverify.relations"),
	't|0', 'a pass verifies every relation');
my $first = $node->sql($verified);
$node->restart;
is($node->sql($verified), $first, 'the time survives a restart');
$node->sql(q{SELECT bgverify.verify_relation('t', false)});
is($node->sql("SELECT ($verified) > '$first'"), 't', 'verify_relation counts too');
$node->sql('VACUUM FULL t');
is($node->sql($verified), '', 'a rewritten table is not verified');

# Orphans
my $fill = 'AS SELECT generate_series(1, 1000)';
my $session = $node->session;
my $uncommitted = $session->{run}->("BEGIN; CREATE TABLE open $fill; SELECT pg_relation_filepath('open')");
my $temporary = $node->session;
$temporary->{run}->("CREATE TEMP TABLE temporary $fill");
$node->sql("BEGIN; CREATE TABLE prepared $fill; PREPARE TRANSACTION 'p'");
$node->sql("CREATE TABLE dropped $fill; DROP TABLE dropped");
$node->verify for 1, 2;
is($node->findings, '', 'files of open and prepared transactions are no orphans');
$node->sql('CHECKPOINT');
$node->stop('immediate');
$_->{finish}->() for $session, $temporary;
$node->start;
$node->verify for 1, 2;
unlike($node->findings('path'), qr/\b(?!\Q$uncommitted\E\b)base/, 'nor after a crash, while prepared');
$node->sql(q{COMMIT PREPARED 'p'});
is($node->verify, 'clean', 'an orphan leaves the pass clean');
is( $node->findings(q{severity, kind, relation, path, substring(detail, '\d+ bytes')}),
	"info|orphan_file||$uncommitted|" . (-s "$data/$uncommitted") . ' bytes',
	'the crash left an orphan, with its size');
my $id = $node->findings('id');
$node->verify;
is($node->findings('id') . $node->sql('SELECT health FROM bgverify.status'),
	"${id}ok", 'it stays open, and health is ok');
unlink "$data/$uncommitted" or die "$uncommitted: $!";
$node->verify;
is($node->findings, '', 'it closes when it is removed');

# The server runs on, as it would not start without these files.
sub check_fault
{
	my ($server, $name, $path, $plant, $kind) = @_;
	my $file = $server->data_dir . "/$path";
	my $original = Bgverify::read_bytes($file, 0, -s $file);

	$plant->($file);
	$server->verify;
	is($server->findings('severity, kind, path'), "error|$kind|$path", $name);
	my $opened = $server->findings('id');
	$server->verify;
	is($server->findings('id'), $opened, 'it stays open');
	Bgverify::write_bytes($file, 0, $original);
	is($server->verify . $server->findings, 'clean', 'it closes');
	return;
}

sub flip { return Bgverify::write_bytes($_[0], 20, Bgverify::read_bytes($_[0], 20, 1) ^ "\x01") }
sub remove { return unlink $_[0] }

my $map = 'base/' . $node->sql(q{SELECT oid FROM pg_database WHERE datname = 'template0'})
  . '/pg_filenode.map';
check_fault($node, 'a bit of pg_control', 'global/pg_control', \&flip, 'control_file');
check_fault($node, 'a bit of a relation map', $map, \&flip, 'control_file');
check_fault($node, 'a relation map removed', $map, \&remove, 'missing_file');

# Transaction IDs move on to a second segment of pg_xact.  The temporary table
# that the crash left would hold the first one back.
$node->sql(q{SELECT 'DROP TABLE ' || oid::regclass FROM pg_class WHERE relpersistence = 't' \gexec});
$node->sql('VACUUM FREEZE', $_) for qw(postgres template1);
$node->while_stopped(
	sub {
		Bgverify::write_bytes("$data/pg_xact/0001", 0, "\0" x 8192);
		truncate "$data/pg_xact/0000", 32 * 8192 or die "pg_xact: $!";
		system_or_bail('pg_resetwal', '-x', 2**20 + 100, $data);
	});
$node->sql('BEGIN; SELECT FROM t FOR SHARE; SAVEPOINT s; UPDATE t SET id = id; COMMIT; CHECKPOINT');
is($node->verify, 'clean', 'healthy transaction logs');
check_fault($node, 'a segment of pg_xact removed', 'pg_xact/0000', \&remove, 'commit_log');
check_fault($node, 'a segment of pg_xact cut short', 'pg_xact/0000',
	sub { truncate $_[0], 8192 }, 'commit_log');
check_fault($node, "multixact $_ removed", "pg_multixact/$_/0000", \&remove, 'commit_log')
  for qw(offsets members);

my $standby = $node->launch_standby('standby');
$session = $node->session;
$session->{run}->("BEGIN; CREATE TABLE open $fill");
$node->sql('CHECKPOINT');
$node->wait_for_catchup($standby);
$standby->verify;
is($standby->verify . $standby->findings, 'clean', 'a standby, with a file of an open transaction');
$session->{finish}->();
check_fault($standby, 'pg_xact of a standby', 'pg_xact/0000', \&remove, 'commit_log');

$node->sql('ALTER DATABASE template0 ALLOW_CONNECTIONS true');
$node->sql('VACUUM FREEZE', $_) for qw(template0 template1 postgres);
$node->wait_for_catchup($standby);
for my $server ($node, $standby)
{
	ok(!-e $server->data_dir . '/pg_xact/0000', 'vacuum has removed the old segment');
	is($server->verify . $server->findings, 'clean', 'which is no finding');
}

done_testing();
