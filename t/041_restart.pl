# Passes and findings outlive restarts, crashes and bgverify's own troubles.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Bgverify->launch('restart');
my $table = $node->create_table('t', 500_000);
my $directory = $node->data_dir . '/bgverify';
my $progress = q{SELECT pass_id, blks_scanned FROM bgverify.progress WHERE phase = 'scanning'};

Bgverify::flip_bit($table, 1);
$node->verify;
$node->sql(q{SELECT bgverify.acknowledge(1, 'ticket 7')});
my $finding = $node->findings('id, relation, first_seen, note');
$node->configure('bgverify.cost_delay' => '30ms', 'bgverify.cost_limit' => 16);
$node->sql('SELECT bgverify.start_pass()');

sub position
{
	return split /\|/, Bgverify::wait_until('progress', sub { ($node->psql('postgres', $progress))[1] });
}

sub kill_worker
{
	my ($role, $signal) = @_;
	my $pid = $node->worker_pid($role);

	kill $signal, $pid;
	Bgverify::wait_until("a new $role", sub { $node->worker_pid($role) != $pid });
	return;
}

my %interruptions = (
	'a restart' => sub { $node->restart },
	'a crash' => sub { $node->stop('immediate'); $node->start },
	'a terminated worker' => sub { kill_worker('sweeper', 'TERM') },
	'a killed worker' => sub { kill_worker('sweeper', 'KILL') });
for my $name (sort keys %interruptions)
{
	Bgverify::wait_until('some blocks', sub { (position())[1] > 300 });
	my ($pass, $blocks) = position();

	# This has the position saved now, and not at the next ten seconds.
	$node->sql('SELECT bgverify.resume()');
	$interruptions{$name}->();
	my ($pass_after, $blocks_after) = position();
	ok($pass_after == $pass && $blocks_after >= $blocks, "a pass resumes after $name");
	is($node->findings('id, relation, first_seen, note'), $finding, 'and its finding is kept');
}
$node->configure('bgverify.cost_delay' => 0);
ok($node->wait_for_sql('SELECT count(*), min(outcome) FROM bgverify.pass_history', '2|findings'), 'it finishes');

$node->while_stopped(sub { Bgverify::flip_bit($table, 1) });
ok($node->wait_for_sql('SELECT count(*) FROM bgverify.findings', 0), 'a loaded finding is confirmed again');

my $reason = 'SELECT health, reason FROM bgverify.status';
$node->while_stopped(sub { Bgverify::write_bytes("$directory/state", 20, 'junk') });
like($node->log_text, qr/could not load its state file.*checksum is wrong/, 'a damaged state file is reported');
$node->worker_pid($_) for 'sweeper', 'reporter';
like($node->sql($reason), qr/^warning\|.*state file/, 'in status too');
ok(-e "$directory/state.damaged", 'and kept');
is($node->verify, 'clean', 'and the sweep goes on');

my %obstacles = (
	'Permission denied' => [ sub { chmod 0500, $directory }, sub { chmod 0700, $directory } ],
	'No space left' => [
		sub { symlink '/dev/full', "$directory/state.tmp" },
		sub { unlink "$directory/state.tmp" }
	]);
for my $error (sort keys %obstacles)
{
	my ($block, $clear) = @{ $obstacles{$error} };

	Bgverify::wait_until($error,
		sub { $block->(); $node->sql('SELECT bgverify.resume()'); $node->log_text =~ /state file.*$error/ });
	Bgverify::flip_bit($table, 2);
	is($node->verify, 'findings', "$error: reported, and the sweep goes on");
	Bgverify::flip_bit($table, 2);
	$clear->();
	$node->verify;
	ok($node->wait_for_sql('SELECT health FROM bgverify.status', 'ok'), 'it recovers');
}

my $history = $node->file_of('bgverify.finding_history');
$node->while_stopped(sub { Bgverify::flip_bit($history, 0); Bgverify::flip_bit($table, 3) });
$node->verify;
is($node->findings('relation'), "bgverify.finding_history\npublic.t", 'a damaged history table stops nothing');
like($node->log_text, qr/opened \(error\): checksum failure in public.t, block 3/, 'the log has the finding');
like($node->sql('SELECT history_error FROM bgverify.status'), qr/invalid page/, 'and status the cause');

# Connecting to a database without these rows of pg_class is a PANIC.
$node->sql('DROP EXTENSION bgverify; DROP TABLE t; CREATE EXTENSION bgverify; CREATE DATABASE broken');
my $catalog = $node->file_of('pg_class', 'broken');
$node->while_stopped(
	sub {
		Bgverify::write_bytes($catalog, 0, "\0" x -s $catalog);
		unlink $catalog =~ s/\d+$/pg_internal.init/r;
	});
my $sweeper = $node->worker_pid('sweeper');
like($node->verify('outcome, detail'), qr/^incomplete\|.*"broken" could not be checked/, 'an unopenable database is no clean pass');
is($node->worker_pid('sweeper'), $sweeper, 'and does not crash the server');
$node->sql('DROP DATABASE broken');

$table = $node->create_table('t', 1000);
$node->append_conf('postgresql.conf', "max_worker_processes = 2\nmax_logical_replication_workers = 0\nbgverify.workers = 2");
$node->while_stopped(sub { Bgverify::flip_bit($table, 3) });
like($node->verify('outcome, detail'), qr/^incomplete\|.*max_worker_processes/, 'a lack of worker slots is reported');
is($node->findings('datname, relation, first_block'), 'postgres||3', 'and damage is reported by its path');
$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;
ok($node->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.t'), 'until it can be named');

# With no throttle, and no database that needs a visit, a worker never sleeps.
my $restless = Bgverify->launch('restless', conf => <<'CONF');
bgverify.enabled = on
bgverify.pass_interval = 0
bgverify.deep_interval = 0
bgverify.follow_wal = off
bgverify.read_mode = cached
CONF
$restless->sql('VACUUM FREEZE; CHECKPOINT');
$restless->wait_for_sql('SELECT passes_total > 5 FROM bgverify.metrics');
$sweeper = $restless->worker_pid('sweeper');
$restless->kill9;
ok(Bgverify::wait_until('the sweeper', sub { (eval { PostgreSQL::Test::Utils::slurp_file("/proc/$sweeper/stat") } // ') Z') =~ /\) Z/ }),
	'it still ends with the postmaster');

done_testing();
