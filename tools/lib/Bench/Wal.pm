# Benchmarks of following the WAL.
package Bench::Wal;

use strict;
use warnings;

use Bench::Clusters qw(make_warm pgbench pgbench_cluster run_back_to_back);
use Bench::Load;
use Bgverify;
use IPC::Run;
use List::Util qw(max);
use Measure qw(output ratios report running_seconds scaled seconds spread);
use PostgreSQL::Test::Utils qw(append_to_file);
use Time::HiRes qw(sleep time);

sub position
{
	my ($node) = @_;
	return $node->sql('SELECT pg_current_wal_flush_lsn()');
}

# Each round follows the same WAL from the same saved map.  The database is
# excluded, so its pages are remembered but not read.
sub decoding
{
	my ($node) = @_;
	my $data = $node->data_dir;
	my %seconds;

	$node->configure(wal_keep_size => '4GB', 'bgverify.exclude_databases' => 'postgres');
	$node->verify;
	$node->while_stopped(sub { output('cp', "$data/bgverify/fresh", "$data/fresh") });
	my $start = position($node);
	$node->sql('UPDATE pgbench_accounts SET abalance = 1 WHERE aid % 2 = 0; VACUUM pgbench_accounts');
	my $end = position($node);
	$node->sql('CHECKPOINT');
	for (1 .. scaled(8))
	{
		output('sync', '--file-system', $data);
		output('vmtouch', '-qt', "$data/pg_wal");
		push @{ $seconds{peer} }, seconds(sub { output(qw(pg_waldump --quiet -p), "$data/pg_wal", '-s', $start, '-e', $end) });
		for my $mode (qw(cached direct))
		{
			$node->append_conf('postgresql.conf', "bgverify.read_mode = $mode");
			$node->while_stopped(sub { output('cp', "$data/fresh", "$data/bgverify/fresh") });
			push @{ $seconds{$mode} }, seconds(sub { $node->verify });
		}
	}
	report('WAL, MB', '%d; followed in the last round %d', split /\|/,
		$node->sql("SELECT ('$end'::pg_lsn - '$start') / 1e6, wal_verified_bytes_total / 1e6 FROM bgverify.metrics"));
	report("following, $_, against pg_waldump --quiet, cached", '%s times as fast',
		spread(ratios($seconds{peer}, $seconds{$_})))
	  for qw(cached direct);
	return $node->configure(wal_keep_size => 0, 'bgverify.exclude_databases' => '');
}

# At the defaults, beside a pass and 200 transactions a second.
sub delay
{
	my ($node, $switches) = @_;
	my $file = $node->create_table('watched');
	my @delays;

	$node->verify;
	run_back_to_back($node, '50ms');
	my $load = IPC::Run::start([ pgbench($node, qw(-n -R 200 -T 600)) ], '>&', '/dev/null');
	for my $block (map { 2 * $_ } 1 .. scaled(8))
	{
		sleep 3 + rand;
		append_to_file(sprintf('%s/lose_%d_%d', $switches, (stat $file)[1], $block), '');
		$node->sql("DELETE FROM watched WHERE ctid = '($block,1)'; CHECKPOINT");
		push @delays, seconds(sub { $node->wait_for_sql("SELECT count(*) = 1 FROM bgverify.findings WHERE first_block = $block") });
	}
	$load->kill_kill;
	report('from a checkpoint to the finding of its lost write, s', '%s; longest %.2f', spread(@delays), max(@delays));
	return $node->sql('DROP TABLE watched');
}

# No pass runs.  The sweeper is stopped half of the time, and has to do the work
# of both halves in the other, so the change is twice its true cost.
sub cost
{
	my ($node) = @_;

	$node->append_conf('postgresql.conf', <<'CONF');
fsync = on
checkpoint_timeout = 30s
bgverify.enabled = on
bgverify.pass_interval = 1d
bgverify.cost_delay = 50ms
CONF
	$node->restart;
	$node->verify;
	make_warm($node);
	my $sweeper = $node->worker_pid('sweeper');
	my ($cpu, $started) = (running_seconds($sweeper), time);
	Bench::Load::report_changes('pgbench read-write, fsync on',
		Bench::Load::load_changes($node, scaled(40), [qw(-c 4 -b tpcb-like)]));
	report('meanwhile, % of a core', '%.2f', 100 * (running_seconds($sweeper) - $cpu) / (time - $started));
	return report('meanwhile', '%.0f MB of WAL, %.0f%% of all; %d fresh pages, %.0f%% of all', split /\|/, $node->sql(<<'SQL'));
SELECT wal_verified_bytes_total / 1e6, 100 * wal_verified_ratio, fresh_pages_verified_total,
	100 * fresh_pages_verified_ratio FROM bgverify.metrics
SQL
}

sub following
{
	my $node = pgbench_cluster('wal', 20);

	decoding($node);
	{
		local %ENV = %ENV;
		my $switches = Bgverify::use_odd_system();

		$node->restart;
		delay($node, $switches);
	}
	cost($node);
	return $node->stop;
}

1;
