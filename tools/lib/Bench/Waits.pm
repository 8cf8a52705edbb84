# Benchmarks of how long bgverify makes others wait.
package Bench::Waits;

use strict;
use warnings;

use Bench::Clusters qw(build_library hanging_endpoint medium_cluster new_cluster use_library);
use Bgverify;
use Carp qw(croak);
use List::Util qw(max pairs sum);
use Measure qw(mean report scaled seconds spread);
use PostgreSQL::Test::Utils qw(slurp_file);

# In a background worker, this index's function sleeps until the check gives it up.
my $endless_check = <<'SQL';
CREATE EXTENSION bgverify;
CREATE FUNCTION endless(i int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_sleep(1000) FROM pg_stat_activity WHERE pid = pg_backend_pid() AND backend_type <> 'client backend';
	RETURN i;
END $$;
CREATE TABLE t TABLESPACE space AS SELECT 1 AS i;
CREATE INDEX ON t (endless(i));
SQL

# The milliseconds that the code takes, with a visitor in the way or with none.
sub time_with_visitor
{
	my ($node, $visitor, $code) = @_;
	my $location = PostgreSQL::Test::Utils::tempdir();

	$node->sql("SET ROLE plain; CREATE DATABASE victim; RESET ROLE; CREATE TABLESPACE space LOCATION '$location'");
	$node->sql($endless_check, 'victim');
	$node->sql('CHECKPOINT');
	my $caller = $node->session;
	if ($visitor)
	{
		$caller->{send}->('SELECT bgverify.verify_cluster(false, deep => true)');
		$node->wait_for_sql(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1);
	}
	my $milliseconds = 1000 * $code->();

	# A server that started now would inherit the session's pipes.
	$node->psql('postgres', q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'SELECT bgverify.verify_cluster%'});
	$caller->{finish}->();
	$node->start if !-e $node->data_dir . '/postmaster.pid';
	$node->sql(join '', map({ "DROP DATABASE IF EXISTS $_;" } qw(victim other)), 'DROP TABLESPACE IF EXISTS space');
	return $milliseconds;
}

# Code that returns the seconds that these statements take.
sub timed
{
	my ($node, $database, $sql) = @_;
	return sub {
		my $session = $node->session($database);
		my $errors;

		$session->{run}->('SELECT');
		my $elapsed = seconds(sub { $errors = $session->{run}->($sql) });
		$session->{finish}->();
		croak "$sql: $errors" if $errors;
		return $elapsed;
	};
}

sub commands
{
	my $node = new_cluster('commands', 'bgverify.workers = 2');
	my @cases = (
		(map { $_ => timed($node, 'postgres', $_) } 'DROP DATABASE victim',
			'SET ROLE plain; DROP DATABASE victim (FORCE)',
			'CREATE DATABASE other TEMPLATE victim',
			'ALTER DATABASE victim RENAME TO other',
			'ALTER DATABASE victim SET TABLESPACE spare'),
		(map { $_ => timed($node, 'victim', $_) } 'TRUNCATE t',
			'VACUUM FULL t',
			'DROP TABLE t; DROP TABLESPACE space',
			'DROP EXTENSION bgverify'),
		'a fast shutdown' => sub { seconds(sub { $node->stop }) });

	$node->sql("CREATE ROLE plain CREATEDB; CREATE TABLESPACE spare LOCATION '" . PostgreSQL::Test::Utils::tempdir() . "'");
	$node->configure('bgverify.webhook_file' => hanging_endpoint($node));
	$node->verify;
	for my $case (pairs @cases)
	{
		my (@alone, @beside);

		for (1 .. scaled(8))
		{
			push @alone, time_with_visitor($node, 0, $case->value);
			push @beside, time_with_visitor($node, 1, $case->value);
		}
		report($case->key, '%s ms alone; %s beside a visitor; at worst %.0f more',
			spread(@alone), spread(@beside), max(@beside) - mean(@alone));
	}
	return $node->stop;
}

# Runs the code, and reports what each process's lock timer logged at its exit.
sub time_locks
{
	my ($node, $library, $label, $code) = @_;

	use_library($node, $library);
	my $logged = -s $node->logfile;
	my $pages = $code->();
	use_library($node);
	my $log = slurp_file($node->logfile, $logged);
	for my $kind ('own locks', 'server locks', 'pins')
	{
		my @timers = map { [split] } $log =~ /^lock timer, $kind: (.*)/mg;
		my $column = sub { my ($n) = @_; return (0, map { $_->[$n] } @timers) };

		report("$label, $pages pages: $kind",
			'%d taken; over 1 ms: %d in CPU time, %d in all; longest: %.3f ms in CPU time, %.3f in all',
			(map { sum($column->($_)) } 0 .. 2), map { max($column->($_)) } 3, 4);
	}
	return;
}

sub locks
{
	my $node = medium_cluster();
	my $library = build_library(
		join(' ', map { "-Wl,--wrap=$_" } qw(LWLockAcquire LWLockRelease ReadRecentBuffer UnlockReleaseBuffer)),
		'tools/lib/lock_timer.c');

	time_locks($node, $library, 'a healthy pass', sub { $node->verify('pages_verified') });

	$node = new_cluster('locks', 'shared_buffers = 1GB');
	$node->sql('CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, ' . scaled(500_000) . '); VACUUM FREEZE t; CHECKPOINT');
	Bgverify::flip_bit($node->file_of('t'), map { 2 * $_ } 1 .. scaled(10_000));
	time_locks(
		$node, $library, '10,000 findings',
		sub {
			$node->sql('SET ignore_checksum_failure = on; SET client_min_messages = error; SELECT count(*) FROM t');
			my $pages = $node->verify('pages_verified');
			$node->sql("SELECT count(*) FROM bgverify.$_") for qw(status findings relations verify_relation('pg_class'));
			$node->sql('DROP TABLE t');
			$node->verify;
			return $pages;
		});
	return $node->stop;
}

1;
