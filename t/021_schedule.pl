# When passes run, and how fast: the throttle, pauses, the window, exclusions,
# parallel readers and the back-off.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $busy = Bgverify::use_odd_system() . '/busy_storage';
my $node = Bgverify->launch('schedule', conf => 'timezone = Asia/Kolkata');
my $table = $node->create_table('t', 500_000);
my $state = 'SELECT state FROM bgverify.status';
my $passes = 'SELECT passes_total FROM bgverify.metrics';
my $scanning = q{SELECT bool_or(phase = 'scanning' AND blks_scanned > 0) FROM bgverify.progress};

is($node->sql('SELECT state, health, next_pass_at FROM bgverify.status'), 'disabled|unknown|', 'disabled');

# However slow the machine, the sleeps set a least duration.
for my $workers (1, 3)
{
	$node->configure('bgverify.cost_delay' => '10ms', 'bgverify.cost_limit' => 100, 'bgverify.workers' => $workers);
	is( $node->sql(q{SELECT outcome, finished_at - started_at > pages_verified / 104 * interval '10ms'
			FROM bgverify.verify_cluster()}),
		'clean|t', "$workers readers keep to one budget");
}
my $pages = $node->verify('pages_verified');
Bgverify::flip_bit($table, 100 .. 700, 3000);
is($node->verify('pages_verified'), $pages, 'parallel readers read each page once');
is($node->findings('first_block, last_block'), "100|700\n3000|3000", 'and their findings join');
Bgverify::flip_bit($table, 100 .. 700, 3000);
$node->verify;

# A pass that would take hours, until a reload frees it.
$node->configure('bgverify.cost_delay' => '20ms', 'bgverify.cost_limit' => 20);
$node->sql('SELECT bgverify.start_pass()');
ok($node->wait_for_sql(q{SELECT count(*), bool_and(blks_total > 4000 AND bytes_per_second > 0 AND eta > '0')
		FROM bgverify.progress WHERE phase = 'scanning'}, '3|t'), 'progress has a row for each reader');
my $pass = $node->sql('SELECT max(pass_id) FROM bgverify.progress');
$node->sql('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = $$bgverify reader$$');
$node->sql('SELECT bgverify.pause()');
ok($node->wait_for_sql($state, 'paused'), 'paused');
$node->restart;
ok($node->wait_for_sql($state, 'paused'), 'still paused after a restart');
$node->sql('SELECT bgverify.resume()');
$node->wait_for_sql($scanning);
$node->configure('bgverify.cost_delay' => '60s', 'bgverify.workers' => 1);
$node->configure('bgverify.cost_delay' => 0);
ok($node->wait_for_sql("SELECT outcome, finished_at - started_at < '55s' FROM bgverify.pass_history WHERE pass_id = $pass", 'clean|t'),
	'a reload ends a sleep, and the same pass finishes');

# A file that loses its tail between the listing and the reading.
$node->create_table('late', 2000);
$node->sql('CREATE INDEX late_index ON late (payload); CHECKPOINT');
my $late = $node->file_of('late_index');
$node->verify;
$node->configure('bgverify.cost_delay' => '40ms');
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql($scanning);
truncate $late, 4 * 8192 or die "$late: $!";
$node->configure('bgverify.cost_delay' => 0);
$node->wait_for_sql($state, 'disabled');
is($node->findings('kind, relation, first_block'), 'file_size|public.late_index|4', 'a loss in mid-pass is found');
$node->sql('DROP TABLE late');
$node->verify;

# A throttled check holds no lock while it sleeps.
$node->configure('bgverify.cost_delay' => '60s');
my $caller = $node->session;
my $pid = $caller->{run}->('SELECT pg_backend_pid()');
$caller->{send}->(q{SELECT bgverify.verify_relation('t')});
$node->wait_for_sql("SELECT wait_event_type = 'Extension' AND query_start < now() - interval '1s' FROM pg_stat_activity WHERE pid = $pid");
is($node->sql("SELECT count(*) FROM pg_locks WHERE pid = $pid AND locktype = 'relation'"), 0, 'verify_relation() sleeps without a lock');
$node->sql("SELECT pg_cancel_backend($pid)");
like($caller->{run}->('SELECT 1'), qr/canceling statement/, 'and can be cancelled');
is($caller->{run}->(q{SELECT count(*) FROM bgverify.verify_relation('t', false)}), 0, 'or unthrottled');

# A cancelled call ends its unthrottled pass.
$node->configure('bgverify.cost_delay' => 0, 'bgverify.read_mode' => 'cached');
append_to_file($busy, '');
$caller->{send}->('SELECT bgverify.verify_cluster(false)');
$node->wait_for_sql($scanning);
$node->sql("SELECT pg_cancel_backend($pid)");
ok($node->wait_for_sql('SELECT state, health FROM bgverify.status', 'disabled|ok'), 'a cancelled pass ends, and is no alarm');
$caller->{finish}->();
unlink $busy;

$node->restart;
$node->configure('bgverify.cost_delay' => '20ms', 'bgverify.cost_limit' => 16);
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql($scanning);
append_to_file($busy, '');
ok($node->wait_for_sql('SELECT backoff_factor > 1 FROM bgverify.metrics'), 'it backs off from busy storage');
$node->configure('bgverify.overdue_after' => '1s');
ok($node->wait_for_sql('SELECT backoff_factor, pass_overdue FROM bgverify.metrics', '1|1'), 'but not when overdue');
unlink $busy;
$node->configure('bgverify.cost_delay' => 0, 'bgverify.overdue_after' => '7d');
$node->wait_for_sql($state, 'disabled');

sub window
{
	my ($from, $to) = @_;
	return $node->sql("SELECT to_char(now() + '$from h', 'HH24:MI') || '-' || to_char(now() + '$to h', 'HH24:MI')");
}

my $before = $node->sql($passes);
$node->configure('bgverify.enabled' => 'on', 'bgverify.pass_interval' => 0, 'bgverify.window' => window(2, 3));
is($node->sql(q{SELECT state, next_pass_at - now() BETWEEN '115 min' AND '2 h' FROM bgverify.status}),
	'waiting|t', 'a closed window holds passes until it opens');
is($node->sql($passes), $before, 'so none has run');
$node->configure('bgverify.overdue_after' => '1s');
ok($node->wait_for_sql("SELECT ($passes) > $before"), 'unless one is overdue');
$node->configure('bgverify.overdue_after' => '7d', 'bgverify.window' => window(-1, -2));
$before = $node->sql($passes);
ok($node->wait_for_sql("SELECT ($passes) > $before + 1"), 'an open window lets them run back to back');

$node->configure('bgverify.enabled' => 'off', 'bgverify.exclude_databases' => '"Big one"', 'bgverify.exclude_tablespaces' => 'cold');
my $location = PostgreSQL::Test::Utils::tempdir;
$node->sql(qq{CREATE DATABASE "Big one"; CREATE TABLESPACE cold LOCATION '$location'});
$node->sql('CREATE TABLE c TABLESPACE cold AS SELECT 1');
Bgverify::flip_bit($_, 0) for $node->create_table('b', 10, 'Big one'), $node->file_of('c');
is($node->verify('outcome, pages_excluded > 500'), 'clean|t', 'excluded data is left out, and counted');
is($node->sql('SELECT excluded FROM bgverify.status'), 'database "Big one", tablespace "cold"', 'status names it');
is($node->sql('SELECT relation, last_verified FROM bgverify.relations WHERE excluded'), 'public.c|', 'and so does the relations view');
chmod 0, $location;
is($node->verify, 'clean', 'an excluded tablespace need not be readable');
chmod 0700, $location;
$node->configure('bgverify.exclude_databases' => '', 'bgverify.exclude_tablespaces' => '');
is($node->verify('errors, pages_excluded'), '2|0', 'included again, it is verified');

done_testing();
