# Following shares the budget with a pass, and its metrics survive the update.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('budget', extension => 0);

$node->sql(<<'SQL');
CREATE EXTENSION bgverify VERSION '1.0.0';
CREATE ROLE watcher;
GRANT USAGE ON SCHEMA bgverify TO watcher;
GRANT SELECT ON bgverify.metrics TO watcher;
GRANT EXECUTE ON FUNCTION bgverify.get_metrics TO watcher;
CREATE VIEW own AS SELECT * FROM bgverify.metrics;
ALTER EXTENSION bgverify UPDATE;
SQL
is($node->sql("SET ROLE $_; SELECT wal_verified_ratio FROM bgverify.metrics"), 1, "$_ can read the new metrics")
  for qw(watcher pg_monitor);
is($node->sql('SELECT up FROM own'), 1, 'a view on the old ones still works');

$node->create_table('t');
$node->verify;
$node->sql(q{SELECT pg_logical_emit_message(true, 'test', repeat('x', 1000000)) FROM generate_series(1, 50)});
cmp_ok($node->sql('SELECT wal_lag_bytes FROM bgverify.metrics'), '>', 50e6, 'unread WAL shows as lag');

# Pages of WAL that were followed, and pages that the pass has read.
sub pages
{
	return split /\|/, $node->sql('SELECT wal_verified_bytes_total / 8192, pages_verified_total FROM bgverify.metrics');
}

my @before = pages();
$node->configure('bgverify.enabled' => 'on', 'bgverify.pass_interval' => 0, 'bgverify.cost_delay' => '100ms');
$node->wait_for_sql("SELECT wal_verified_bytes_total / 8192 > $before[0] + 500 FROM bgverify.metrics");
@before = pages();
$node->wait_for_sql("SELECT wal_verified_bytes_total / 8192 > $before[0] + 2500 FROM bgverify.metrics");
my @after = pages();
my ($followed, $swept) = map { $after[$_] - $before[$_] } 0, 1;

# The pass also pays for its files and catalogs, which are not counted here.
cmp_ok($swept, '>', $followed / 3, "a pass goes on beside a backlog: $swept pages to $followed");
is($node->sql('SELECT health FROM bgverify.metrics'), 0, 'and the lag is not unhealthy');

# Each round outlasts the time between checkpoints.
$node->configure('bgverify.enabled' => 'off', 'bgverify.cost_delay' => 0);
$node->verify;
$node->configure('bgverify.cost_delay' => '100ms');
my $caller = $node->session;
$node->sql('UPDATE t SET payload = payload; CHECKPOINT');
$caller->{send}->('SELECT outcome FROM bgverify.verify_cluster()');
ok( Bgverify::wait_until('the pass', sub {
	$node->sql('UPDATE t SET payload = payload WHERE id % 100 = 0; CHECKPOINT');
	return $node->sql('SELECT blks_scanned FROM bgverify.progress');
}), 'a caller catches up to its own checkpoint, and not for ever');
$caller->{finish}->();

done_testing();
