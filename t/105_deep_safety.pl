# Deep checks hold nobody up, say what they leave out, and let no table stop the
# checks of others.
use strict;
use warnings;

use Bgverify;
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = Bgverify->launch('safety', conf => "lock_timeout = 60s\nbgverify.exclude_databases = 'template0, template1'");
my $order = $node->data_dir . '/order';

# The check of t_odd calls this function, which does what a file says.
$node->sql(<<'SQL');
CREATE TABLE other (i int PRIMARY KEY);
CREATE FUNCTION odd(i int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE command text := pg_read_file('order', 0, 99, true);
BEGIN
	RAISE LOG 'the function runs';
	IF command = 'fail' THEN RAISE 'no result today'; END IF;
	IF command = 'exit' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); END IF;
	IF command = 'sleep' THEN PERFORM pg_sleep(1000); END IF;
	WHILE command = 'cling' LOOP
		BEGIN PERFORM pg_sleep(1000); EXCEPTION WHEN query_canceled THEN END;
	END LOOP;
	RETURN i;
END $$;
CREATE TABLE t AS SELECT 1 AS i;
CREATE INDEX t_odd ON t (odd(i));
CREATE INDEX t_plain ON t (i);
CHECKPOINT;
SQL
my $pass = 'SELECT outcome, deep_skipped FROM bgverify.verify_cluster(false, deep => true)';
my $check = q{SELECT count(*) FROM bgverify.verify_relation('t', false, deep => true)};
my $missing = q{SELECT relation, deep_missing FROM bgverify.relations WHERE deep_missing IS NOT NULL ORDER BY 1};

sub runs { return scalar(() = $node->log_text =~ /LOG: +the function runs/g) }

sub order
{
	my ($command) = @_;

	unlink $order;
	append_to_file($order, $command);
	return;
}

# Runs a deep pass, and returns what each view says that it left out.
sub left_out
{
	my $before = $node->sql('SELECT now()');

	return join "\n", $node->sql($pass), $node->sql('SELECT deep_skipped FROM bgverify.metrics'),
	  $node->sql('SELECT deep_missing FROM bgverify.status'), $node->sql($missing),
	  $node->sql("SELECT last_deep_checked > '$before' FROM bgverify.relations WHERE relation = 'public.other'");
}

# Starts the statement, and returns its session and the pid of the sleeper.
sub hold
{
	my ($sql, $command) = @_;
	my $session = $node->session;

	order($command);
	$session->{send}->($sql);
	my $pid = Bgverify::wait_until('the check',
		sub { $node->sql(q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'}) });
	return ($session, $pid);
}

sub release
{
	my ($session) = @_;

	order('none');
	my $output = $session->{run}->('');
	$session->{finish}->();
	return $output;
}

# Kills a process of the test server, and waits until that has recovered.
sub crash
{
	my ($session, $pid, $signal) = @_;
	my $ready = sub { scalar(() = $node->log_text =~ /ready to accept connections/g) };
	my $starts = $ready->();

	order('none');
	kill $signal, $pid or die "kill: $!";
	Bgverify::wait_until('the restart', sub { $ready->() > $starts });
	$session->{finish}->();
	return;
}

is(left_out(), "clean|0\n0\n\n\nt", 'a healthy round leaves nothing out');
order('fail');
is(left_out(), <<'TEXT' . 't', 'an error is a counted skip');
incomplete|1
1
public.t_odd in postgres (its check raised an error: no result today)
public.t_odd|its check raised an error
TEXT
like($node->sql_error($check), qr/NOTICE: +skipped deep checks of relation "t_odd".*no result today/s, 'verify_relation() says so');
order('sleep');
like(left_out(), qr/^incomplete\|1\n.*^public.t_odd\|its check took too long[^\n]*\nt$/ms, 'so is a function that sleeps');
order('exit');
like(left_out(), qr/^incomplete\|1\n.*^public.t\|.*\nt$/ms, 'one that ends its process');
order('cling');
like(left_out(), qr/^incomplete\|1\n.*^public.t\|its check took too long.*\nt$/ms, 'and one that cannot be cancelled');
order('none');
is(left_out(), "clean|0\n0\n\n\nt", 'the next round makes up for it');

$node->configure('bgverify.deep_interval' => '1s');
$node->wait_for_sql('SELECT last_deep_round_timestamp_seconds + 2 < extract(epoch FROM now()) FROM bgverify.metrics');
my ($session, $pid) = hold('SELECT bgverify.start_pass()', 'cling');
is($node->sql_error(q{SET lock_timeout = '1s'; CREATE INDEX CONCURRENTLY ON other (i)}), '', 'a concurrent index build does not wait');
$node->configure('bgverify.deep_interval' => 0);
release($session);

($session, $pid) = hold($pass, 'sleep');
is($node->sql("SELECT count(*) FROM pg_locks WHERE pid = $pid AND relation >= 16384"), 0, 'a check holds no lock');
is($node->sql_error('BEGIN; LOCK t NOWAIT; ALTER TABLE t ADD j int; COMMIT'), '', 'so DDL need not wait');
release($session);
($session, $pid) = hold($check, 'sleep');
$node->sql("SELECT pg_cancel_backend($pid)");
like(release($session), qr/canceling statement due to user request/, 'the user can cancel a check');
order('sleep');
like($node->sql_error("SET statement_timeout = '1500ms'; $check"), qr/ERROR: .*statement timeout/,
	"the user's statement_timeout holds");
order('none');

my $locker = $node->session;
$locker->{run}->('BEGIN; LOCK t');
is($node->sql($pass) . $node->sql($check), 'clean|00', 'a healthy table is checked while it is locked');
$locker->{finish}->();

$node->sql('CREATE TABLE bad (i int PRIMARY KEY); INSERT INTO bad VALUES (1), (2)');
$node->sql(q{UPDATE pg_index SET indoption = '3' WHERE indrelid = 'bad'::regclass});
$locker = $node->session;
$locker->{run}->('BEGIN; LOCK bad');
is($node->sql($pass) . $node->sql($missing), 'incomplete|1public.bad_pkey|it stayed locked, or its pages kept changing',
	'a damaged one cannot be judged');
$locker->{finish}->();

# Each check of this table takes its lock, to confirm the finding.
my $script = $node->basedir . '/checks';
my $output = '';
append_to_file($script, q{SELECT FROM bgverify.verify_relation('bad', false, deep => true)});
my $checks = IPC::Run::start([ 'pgbench', '-n', '-c', 2, '-T', 1000, '-f', $script, $node->connstr('postgres') ], '>&', \$output);
$node->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.bad_pkey');
is($node->sql_error("BEGIN; LOCK bad NOWAIT; COMMIT; SELECT pg_sleep(0.0001);\n" x 1500), '', 'no NOWAIT command fails');
$checks->kill_kill;
$node->sql('DROP TABLE bad');

my $file = $node->file_of('t');
$node->sql('CHECKPOINT');
Bgverify::flip_bit($file, 0);
my $runs = runs();
is($node->sql($pass), 'findings|3', 'a table with a damaged page is skipped, with its indexes');
is($node->sql($check) . ' ' . runs(), "1 $runs", 'by verify_relation() too');
Bgverify::flip_bit($file, 0);
is($node->sql($pass), 'clean|0', 'until the page is good again');

($session) = hold($pass, 'cling');
crash($session, $node->sql(q{SELECT pid FROM pg_stat_activity WHERE query LIKE 'SELECT outcome%'}), 'KILL');
is($node->sql($pass) . $node->findings, 'clean|0', 'the crash of another process is not blamed on the check');

($session, $pid) = hold($pass, 'cling');
is($node->sql("SELECT backend_type FROM pg_stat_activity WHERE pid = $pid"), 'bgverify visitor', 'a visitor checks');
$runs = runs();
crash($session, $pid, 'KILL');
is($node->sql($pass), 'findings|1', 'the index whose check crashed is skipped');
like($node->findings('severity, kind, relation, detail'),
	qr/^error\|index\|public.t_odd\|a process crashed[^\n]*$/, 'and reported');
$node->restart;
is($node->sql($pass) . ' ' . $node->sql($check), 'findings|1 1', 'after a restart too');
is(runs(), $runs, 'its function is never called again');
$node->sql('REINDEX INDEX t_odd');
is($node->sql($pass) . $node->findings, 'clean|0', 'until it is rebuilt');

($session, $pid) = hold($check, 'cling');
crash($session, $pid, 'BUS');
ok($node->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.t_odd'), 'a crash in verify_relation() is reported too');
$node->sql('REINDEX INDEX t_odd');

($session) = hold($pass, 'sleep');
is($node->sql_error('DROP TABLE t'), '', 'a table is dropped during its check');
is(release($session) . $node->findings, 'clean|0', 'which is neither a finding nor a skip');

# An index that is built under the database's settings has other keys.
$node->sql(<<'SQL');
SET bytea_output = escape;
CREATE TABLE spelt AS SELECT int4send(i) b FROM generate_series(1, 100) i;
CREATE INDEX spelt_key ON spelt ((b::text));
CREATE INDEX spelt_some ON spelt (b) WHERE length(b::text) <> 10 AND get_byte(b, 3) < 9 OR b::text LIKE '\\x%';
SQL
like(left_out(), qr/^clean\|0\n0\n.*^public.spelt_key\|its keys depend on settings.*^public.spelt_some\|its keys/ms,
	'keys that depend on settings are no finding, and are said to be left out');

$node->sql(<<'SQL');
DROP TABLE spelt;
CREATE EXTENSION citext;
CREATE FUNCTION is_x(c citext) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN c = 'x'; END$$;
CREATE FUNCTION tenant(c citext) RETURNS text IMMUTABLE LANGUAGE sql SET search_path = '' AS
	$$SELECT current_setting('app.tenant', true)$$;
SET app.tenant = 'ours';
CREATE TABLE spelt AS SELECT 'X'::citext c;
CREATE INDEX ON spelt (is_x(c));
CREATE INDEX ON spelt (tenant(c));
SQL
is($node->sql($pass) . $node->findings, 'clean|0', "nor are those that depend on search_path, or on an application's setting");

$node->sql(<<'SQL');
DROP TABLE spelt;
CREATE ROLE owner;
CREATE DATABASE shut OWNER owner;
\c shut
CREATE TABLE bad (i int PRIMARY KEY);
INSERT INTO bad VALUES (1), (2);
UPDATE pg_index SET indoption = '3' WHERE indrelid = 'bad'::regclass;
\c postgres
ALTER DATABASE shut SET session_authorization = owner;
ALTER DATABASE shut SET statement_timeout = 1;
ALTER DATABASE shut ALLOW_CONNECTIONS false;
SQL
is($node->sql($pass) . ' ' . $node->findings('datname, relation'), 'findings|0 shut|public.bad_pkey',
	"a database's owner cannot keep the checks out");

done_testing();
