# Benchmarks of what verification costs a workload.
package Bench::Load;

use strict;
use warnings;

use Bench::Clusters qw(large_cluster make_warm medium_cluster own_pids pgbench run_back_to_back script);
use Bgverify;
use Carp qw(croak);
use IPC::Run;
use List::Util qw(sum);
use Measure qw(interval mean output proc_field report running_seconds scaled spread);
use PostgreSQL::Test::Utils qw(slurp_file);
use Time::HiRes qw(sleep time);

# The machine's speed drifts within seconds, so the windows are short.
my $window_seconds = 0.15;
my $settling_seconds = 0.02;
my @round = qw(STOP CONT CONT STOP CONT STOP STOP CONT) x 2;

# Stops and continues the sweeper, and returns each window's signal and times.
# pause() would make a pass list its files again in each window.
sub alternate
{
	my ($sweeper, $rounds) = @_;
	my @windows;

	for my $signal ((@round) x $rounds)
	{
		kill $signal, $sweeper;
		sleep $settling_seconds;
		my $start = time;
		sleep $window_seconds;
		push @windows, { signal => $signal, start => $start, end => time, latencies => [] };
	}
	kill 'CONT', $sweeper;
	return @windows;
}

# Gives each window the latencies of the transactions that ended in it.
sub read_pgbench_log
{
	my ($path, @windows) = @_;

	for my $line (split /\n/, slurp_file($path))
	{
		my ($latency, $seconds, $microseconds) = (split ' ', $line)[ 2, 4, 5 ];
		my $ended = $seconds + $microseconds / 1e6;

		shift @windows while @windows && $ended > $windows[0]{end};
		last if !@windows;
		push @{ $windows[0]{latencies} }, $latency if $ended >= $windows[0]{start};
	}
	return;
}

sub throughput_and_p99
{
	my ($signal, @windows) = @_;
	@windows = grep { $_->{signal} eq $signal } @windows;
	my @latencies = sort { $a <=> $b } map { @{ $_->{latencies} } } @windows;
	return @latencies / sum(map { $_->{end} - $_->{start} } @windows), $latencies[ 0.99 * $#latencies ];
}

# For each round, how many percent the sweeper adds to pgbench's throughput, and
# to its p99 latency.  The code, if any, runs once the load has begun.
sub load_changes
{
	my ($node, $rounds, $arguments, $on_load) = @_;
	my $log = $node->basedir . '/latency';
	my $seconds = 2 + int $rounds * @round * ($window_seconds + $settling_seconds) * 1.05;
	my $sweeper = $node->worker_pid('sweeper');
	my $client = IPC::Run::start(
		[ pgbench($node, qw(-n -M prepared -l), "--log-prefix=$log", '-T', $seconds, @{$arguments}) ], '>&', \my $text);
	my (@tps, @p99);

	$on_load->() if $on_load;
	sleep 0.5;
	my @windows = alternate($sweeper, $rounds);
	$client->finish or croak $text;
	read_pgbench_log(glob("$log*"), @windows);
	unlink glob "$log*";
	while (my @one_round = splice @windows, 0, scalar @round)
	{
		my @with = throughput_and_p99('CONT', @one_round);
		my @without = throughput_and_p99('STOP', @one_round);

		push @tps, 100 * ($with[0] / $without[0] - 1);
		push @p99, 100 * ($with[1] / $without[1] - 1);
	}
	return \@tps, \@p99;
}

sub report_changes
{
	my ($label, @changes) = @_;
	return report("$label, change in %", 'tps %s; p99 %s', map { interval(@{$_}) } @changes);
}

sub at_the_defaults
{
	my $node = large_cluster();
	my @pids = own_pids($node);
	my $session = $node->session;
	my $sample = sub { return ($session->{run}->('SELECT blks_scanned FROM bgverify.progress'), running_seconds(@pids), time) };
	my (@rates, @shares);

	run_back_to_back($node, '50ms');
	$node->wait_for_sql('SELECT blks_scanned > 5000 FROM bgverify.progress');
	for (1 .. scaled(8))
	{
		my @start = $sample->();
		sleep 4;
		my @end = $sample->();
		push @rates, ($end[0] - $start[0]) / 128 / ($end[2] - $start[2]);
		push @shares, 100 * ($end[1] - $start[1]) / ($end[2] - $start[2]);
	}
	$session->{finish}->();
	report('at the defaults, MiB/s', '%s', spread(@rates));
	report('at the defaults, % of a core', '%s', spread(@shares));
	for my $load ([ 'read-only', 'select-only' ], [ 'read-write', 'tpcb-like' ])
	{
		make_warm($node);
		report_changes("pgbench $load->[0]", load_changes($node, scaled(20), [ '-c', 4, '-b', $load->[1] ]));
	}
	$node->configure('bgverify.enabled' => 'off', 'bgverify.cost_delay' => 0);
	return $node->sql('CHECKPOINT');
}

# The server gets the first core, and the writer and its client the second.
sub writer_changes
{
	my ($node, $rounds) = @_;
	my $rows = 100_000 * $node->sql('SELECT count(*) FROM pgbench_branches');
	my @update = script($node, "\\set id random(1, $rows)\nUPDATE pgbench_accounts SET abalance = 1 WHERE aid = :id");
	my $writer = q{SELECT pid FROM pg_stat_activity WHERE query LIKE 'UPDATE pgbench%'};
	my @server = own_pids($node);
	my ($cores) = output('taskset', '-cp', $$) =~ /: (\S+)/;

	output('taskset', '-cp', 0, $_) for @server;
	output('taskset', '-cp', 1, $$);
	run_back_to_back($node, 0);
	my @changes = load_changes($node, $rounds, \@update,
		sub { output('taskset', '-cp', 1, Bgverify::wait_until('the writer', sub { $node->sql($writer) })) });
	output('taskset', '-cp', $cores, $_) for @server, $$;
	$node->configure('bgverify.enabled' => 'off');
	$node->sql('CHECKPOINT');
	return @changes;
}

sub beside_a_writer
{
	my $node = medium_cluster();

	make_warm($node);
	return report_changes('a writer beside a flat-out sweep', writer_changes($node, scaled(12)));
}

# Clients scan the table that is being checked.  Their speed is the rate at which their backends read.
sub beside_scanners
{
	my $node = medium_cluster();
	my $file = $node->file_of('pgbench_accounts');
	my ($peer) = grep { -x } glob '/usr/lib/postgresql/*/bin/pg_checksums_ext /usr/bin/pg_checksums_ext';
	my $session = $node->session;
	my %checkers = (
		idle => sub { },
		verify_relation => sub { $session->{run}->(q{SELECT bgverify.verify_relation('pgbench_accounts', false)}) },
		pg_checksums_ext => sub { output($peer, '-c', '-D', $node->data_dir, '-f', $file =~ s{.*/}{}r) });

	$node->sql('ALTER TABLE pgbench_accounts DROP CONSTRAINT pgbench_accounts_pkey; VACUUM pgbench_accounts; CHECKPOINT');
	make_warm($node);
	my $clients = IPC::Run::start(
		[ pgbench($node, qw(-n -c 10 -T 600), script($node, 'SELECT count(*) FROM pgbench_accounts')) ], '>&', '/dev/null');
	my $backends = q{FROM pg_stat_activity WHERE query LIKE 'SELECT count(*) FROM pgbench_acc%'};
	$node->wait_for_sql("SELECT count(*) >= 10 $backends");
	my @pids = split /\n/, $node->sql("SELECT pid $backends");
	my $bytes_read = sub { sum(map { proc_field($_, 'io', 'rchar') } @pids) };
	my $window = sub {
		my ($start, $read, $checks) = (time, $bytes_read->(), 0);
		do { $checkers{ $_[0] }->(); $checks++; sleep 0.1 } while time - $start < 0.6;
		return map { $_ / (time - $start) } $bytes_read->() - $read, $checks * (-s $file) / 1e9;
	};
	my (%loss, %per_speed);
	my ($idle) = $window->('idle');

	for my $checker (('verify_relation', $peer ? 'pg_checksums_ext' : ()) x scaled(30))
	{
		my ($speed, $verified) = $window->($checker);
		my $before = $idle;
		($idle) = $window->('idle');
		push @{ $loss{$checker} }, 100 * (1 - $speed / mean($before, $idle));
		push @{ $per_speed{$checker} }, $loss{$checker}[-1] / $verified;
	}
	$clients->kill_kill;
	$session->{finish}->();
	report("ten scanning clients beside $_, loss in %", '%s; per GB/s %s', interval(@{ $loss{$_} }), interval(@{ $per_speed{$_} }))
	  for sort keys %loss;
	$node->restart;
	return $node->sql('ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid); CHECKPOINT');
}

1;
