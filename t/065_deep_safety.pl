# Deep checks give way to other work, keep off damaged relations, and never
# return to one that crashed them.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('safety', conf => 'lock_timeout = 60s');
my $hold = $node->data_dir . '/hold';

# The check of this index calls the function, which waits while a file exists.
$node->sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE EXTENSION pg_visibility;
CREATE FUNCTION held(i int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	RAISE LOG 'the index is read';
	WHILE (pg_stat_file('hold', true)).size IS NOT NULL LOOP
		PERFORM pg_sleep(0.01);
	END LOOP;
	RETURN i;
END $$;
CREATE TABLE t AS SELECT 1 AS i;
CREATE INDEX t_held ON t (held(i));
CREATE TABLE later (i int PRIMARY KEY);
CHECKPOINT;
SQL
my $pass = 'SELECT outcome, deep_skipped FROM bgverify.verify_cluster(false, deep => true)';
my $check = q{SELECT count(*) FROM bgverify.verify_relation('t', false, deep => true)};

sub reads { return scalar(() = $node->log_text =~ /LOG: +the index is read/g) }

# Starts the statement, and returns its session and the pid of the held check.
sub hold
{
	my ($sql) = @_;
	my $session = $node->session;

	Bgverify::write_bytes($hold, 0, 'x');
	$session->{send}->($sql);
	my $pid = Bgverify::wait_until('the check',
		sub { $node->sql(q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'}) });
	return ($session, $pid);
}

sub release
{
	my ($session) = @_;
	unlink $hold or die "$hold: $!";
	my $output = $session->{run}->('');
	$session->{finish}->();
	return $output;
}

# Kills a process of the test server, and waits until that has recovered.
sub crash
{
	my ($session, $pid) = @_;
	my $ready = sub { scalar(() = $node->log_text =~ /ready to accept connections/g) };
	my $starts = $ready->();

	kill 'KILL', $pid or die "kill: $!";
	Bgverify::wait_until('the restart', sub { $ready->() > $starts });
	unlink $hold or die "$hold: $!";
	$session->{finish}->();
	return;
}

# No session waits for this pass, as the build would wait for its snapshot.
$node->configure('bgverify.deep_interval' => '1d');
my ($session, $pid) = hold('SELECT bgverify.start_pass()');
is($node->sql_error('CREATE INDEX CONCURRENTLY ON later (i)'), '', 'a concurrent index build does not wait');
release($session);
ok($node->wait_for_sql('SELECT outcome, deep FROM bgverify.pass_history', 'clean|t'), 'no finding');

my $reads = reads();
is($node->sql($pass), 'clean|0', 'a healthy deep pass');
is(reads(), $reads + 1, 'reads the index');

($session) = hold($pass);
is($node->sql_error('ALTER TABLE t ADD j int'), '', 'DDL does not wait for a held check');
like(release($session), qr/^clean\|[1-9]/, 'which is counted as skipped');

($session) = hold($check);
is($node->sql_error('ALTER TABLE t DROP j'), '', 'nor for that of verify_relation');
like(release($session), qr/NOTICE: +skipped deep checks of relation "t_held".*^0$/ms, 'which says so');

($session, $pid) = hold($check);
$node->sql("SELECT pg_cancel_backend($pid)");
like(release($session), qr/canceling statement/, 'the user can cancel a check');

($session) = hold($pass);
$node->sql('DROP TABLE later');
is(release($session), 'clean|0', 'a relation dropped before its turn');

my $locker = $node->session;
$locker->{run}->('BEGIN; LOCK t');
is($node->sql($pass), 'clean|2', 'a locked table and its index are skipped');
$locker->{finish}->();

my $file = $node->file_of('t');
$node->sql('CHECKPOINT');
Bgverify::flip_bit($file, 0);
$reads = reads();
is($node->sql($pass), 'findings|2', 'so is a table with a damaged page');
is($node->sql($check), 1, 'by verify_relation too');
is(reads(), $reads, 'its index is not read');
Bgverify::flip_bit($file, 0);
is($node->sql($pass), 'clean|0', 'until the page is good again');

# The pages of the table and its index cost 230, which allows 23 sleeps.  Deep
# checks read them 3.2 times more.  A busy machine only makes this slower.
$node->create_table('wide');
$node->configure('bgverify.cost_delay' => '10ms', 'bgverify.cost_limit' => 10);
is( $node->sql(
		q{SELECT count(*), clock_timestamp() > now() + '600ms' FROM bgverify.verify_relation('wide', deep => true)}),
	'0|t', 'deep checks are throttled');
$node->configure('bgverify.cost_delay' => 0);

($session) = hold($pass);
crash($session, $node->sql(q{SELECT pid FROM pg_stat_activity WHERE query LIKE 'SELECT outcome%'}));
is($node->sql($pass) . $node->findings, 'clean|0', 'the crash of another process is not blamed on the check');

($session, $pid) = hold($pass);
is($node->sql("SELECT backend_type FROM pg_stat_activity WHERE pid = $pid"), 'bgverify visitor', 'a visitor checks');
$reads = reads();
crash($session, $pid);
is($node->sql($pass), 'findings|1', 'the relation whose check crashed is skipped');
like($node->findings('severity, kind, relation, detail'),
	qr/^error\|index\|public.t_held\|a process crashed[^\n]*$/, 'and reported');
$node->restart;
is($node->sql($pass) . ' ' . $node->sql($check), 'findings|1 1', 'after a restart too');
is(reads(), $reads, 'it is never read again');
$node->sql('REINDEX INDEX t_held');
is($node->sql($pass) . $node->findings, 'clean|0', 'until it is rebuilt');

($session, $pid) = hold($check);
crash($session, $pid);
ok($node->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.t_held'),
	'a crash in verify_relation is reported too');
$node->sql('REINDEX INDEX t_held');

# The deep checks of template1 come first, and fail.
my $rename = 'ALTER FUNCTION pg_catalog.%s RENAME TO %s';
my $latest = 'SELECT outcome, detail FROM bgverify.pass_history WHERE pass_id = ';
$node->sql('CREATE EXTENSION amcheck;' . sprintf($rename, 'pg_collation_actual_version', 'gone'), 'template1');
$node->configure('bgverify.deep_interval' => '1s');
$node->wait_for_sql(q{SELECT max(started_at) < now() - interval '1s' FROM bgverify.pass_history});
($session) = hold('SELECT bgverify.start_pass()');
$latest .= $node->sql('SELECT pass_id FROM bgverify.progress');
$node->sql('SELECT bgverify.pause()');
$node->wait_for_sql('SELECT state FROM bgverify.status', 'paused');
release($session);
$node->sql('SELECT bgverify.resume()');
like(Bgverify::wait_until('the pass', sub { $node->sql($latest) }),
	qr/^incomplete\|.*"template1"/, 'a resumed pass remembers a deep check that failed');
$node->sql(sprintf($rename, 'gone', 'pg_collation_actual_version'), 'template1');

($session) = hold($pass);
is($node->sql_error('DROP TABLE t'), '', 'a table is dropped during its check');
like(release($session) . $node->findings, qr/^clean\|\d+$/, 'which is no finding');

done_testing();
