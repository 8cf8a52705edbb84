# Benchmarks of how fast a pass runs.
package Bench::Speed;

use strict;
use warnings;

use Bench::Clusters qw(
  build_library hanging_endpoint large_cluster make_cold make_warm medium_cluster new_cluster own_pids
  pgbench_cluster relation_directories report_witness_size use_library);
use Bench::Load;
use List::Util qw(sum);
use Measure qw(chart cpu_seconds output proc_field ratios report scaled seconds spread);
use Time::HiRes qw(sleep);

# The GB/s and CPU seconds per GB of one call of verify_cluster().
sub time_pass
{
	my ($node, %options) = @_;
	$node->configure(
		'bgverify.read_mode' => $options{mode} // 'direct',
		'bgverify.workers' => $options{workers} // 1);
	my @pids = own_pids($node);
	my $session = $node->session;
	$session->{run}->('SELECT FROM bgverify.status');
	sleep 0.1;
	my ($cpu, $pages) = cpu_seconds(@pids);
	my $elapsed = seconds(sub { $pages = $session->{run}->('SELECT pages_verified FROM bgverify.verify_cluster(false)') });
	$cpu = cpu_seconds(@pids) - $cpu;
	$session->{finish}->();
	my $gigabytes = $pages * 8192 / 1e9;
	return $gigabytes / $elapsed, $cpu / $gigabytes;
}

sub time_pg_checksums
{
	my ($node) = @_;
	my $cpu = sum((times)[ 2, 3 ]);
	my $text;
	my $elapsed = seconds(sub { $text = output('pg_checksums', $node->data_dir) });
	my $gigabytes = ($text =~ /Blocks scanned:\s*(\d+)/)[0] * 8192 / 1e9;
	return $gigabytes / $elapsed, (sum((times)[ 2, 3 ]) - $cpu) / $gigabytes;
}

# fio reads only the large files, and looks at none of the data.
sub time_fio
{
	my ($node, $huge_pages) = @_;
	my $files = join ':', grep { -s > 1e7 } glob $node->data_dir . '/base/*/*';
	local $ENV{GLIBC_TUNABLES} = "glibc.malloc.hugetlb=$huge_pages";
	my $text = output(
		qw(fio --name=read --readonly --rw=read --direct=1 --ioengine=libaio --bs=1M --iodepth=4),
		qw(--iomem_align=2M --invalidate=0 --file_service_type=sequential --minimal), "--filename=$files");
	return (split /;/, $text)[6] * 1024 / 1e9;
}

sub against_peers
{
	my $node = large_cluster();
	my (%speed, %cpu, @cached, @buffered);
	my $note = sub { push @{ $speed{ $_[0] } }, $_[1]; push @{ $cpu{ $_[0] } }, $_[2] };
	my $buffers = 'SELECT count(relfilenode) FROM pg_buffercache';

	for (1 .. scaled(10))
	{
		$node->stop;
		make_warm($node);
		$note->('cached, pg_checksums', time_pg_checksums($node));
		$node->start;
		my $before = $node->sql($buffers);

		# After a restart, the first session of each database rebuilds its caches.
		time_pass($node, mode => 'cached');
		$note->('cached, 1 reader', time_pass($node, mode => 'cached'));
		$note->('cached, 2 readers', time_pass($node, mode => 'cached', workers => 2));
		make_cold($node);

		# Whoever reads first would warm the device's own cache for the others.
		time_fio($node, 1);
		$note->('cold, fio', time_fio($node, 0));
		$note->('cold, fio on huge pages', time_fio($node, 1));
		$note->('cold, 1 reader', time_pass($node));
		my ($resident, $all) = output('vmtouch', relation_directories($node)) =~ m{Pages: (\d+)/(\d+)};
		push @cached, 100 * $resident / $all;
		push @buffered, 100 * ($node->sql($buffers) - $before) * 2 / $all;
		$node->while_stopped(sub { $note->('cold, pg_checksums', time_pg_checksums($node)) });
	}
	report("$_, GB/s", '%s', spread(@{ $speed{$_} })) for sort keys %speed;
	report("$_->[0] / $_->[1]", '%s', spread(ratios(@speed{ @{$_} })))
	  for [ 'cached, 1 reader', 'cached, pg_checksums' ], [ 'cached, 2 readers', 'cached, pg_checksums' ],
	  map { [ 'cold, 1 reader', "cold, $_" ] } 'pg_checksums', 'fio', 'fio on huge pages';
	report("CPU s/GB, $_", '%s', spread(@{ $cpu{$_} })) for 'cold, 1 reader', 'cold, pg_checksums';
	report('CPU, cold, share of pg_checksums', '%s', spread(ratios(@cpu{ 'cold, 1 reader', 'cold, pg_checksums' })));
	report('OS cache filled by a cold pass, % of data', '%s', spread(@cached));
	report('shared buffers filled, % of data', '%s', spread(@buffered));
	return chart('speed', 'A whole cluster, GB/s', map { [ $_, $speed{$_} ] } sort keys %speed);
}

# Small clusters, cached, in which what every pass must do weighs most.
sub fixed_costs
{
	my $empty = new_cluster('empty');
	my $small = pgbench_cluster('gigabyte', 68);

	for my $case ([ 'an empty cluster', $empty ], [ '1 GB', $small ])
	{
		my ($name, $node) = @{$case};
		my (@own, @peer);

		for (1 .. scaled(10))
		{
			$node->stop;
			make_warm($node);
			push @peer, (time_pg_checksums($node))[0];
			$node->start;
			time_pass($node, mode => 'cached');
			push @own, (time_pass($node, mode => 'cached'))[0];
		}
		my $megabytes = $node->verify('pages_verified') * 8192 / 1e6;
		report("$name, cached", '%s ms; %s times pg_checksums',
			spread(map { $megabytes / $_ } @own), spread(ratios(\@own, \@peer)));
		$node->stop;
	}
	return;
}

# pg_checksums needs checksums, so it reads a twin of the cluster.
sub without_checksums
{
	my $twin = large_cluster();
	my $node = pgbench_cluster('plain', 200, undef, checksums => 0);
	my (%speed, @written);

	$twin->stop;
	make_warm($_) for $twin, $node;
	for (1 .. scaled(10))
	{
		push @{ $speed{peer} }, (time_pg_checksums($twin))[0];
		unlink $node->data_dir . '/bgverify/ledger';
		push @{ $speed{'the first pass'} }, (time_pass($node, mode => 'cached'))[0];
		my $sweeper = $node->worker_pid('sweeper');
		my $before = proc_field($sweeper, 'io', 'wchar');
		push @{ $speed{'a later pass'} }, (time_pass($node, mode => 'cached'))[0];
		push @written, (proc_field($sweeper, 'io', 'wchar') - $before) / 1000;
	}
	report("checksums off, cached, $_ / pg_checksums", '%s', spread(ratios(@speed{ $_, 'peer' })))
	  for 'the first pass', 'a later pass';
	report('kB written by a later pass', '%s', spread(@written));
	report_witness_size($node);
	$node->stop;
	return $twin->start;
}

sub when_quiet
{
	my $node = large_cluster();
	my $file = hanging_endpoint($node);
	my %speed;

	for my $endpoints ((q{}, $file) x scaled(8))
	{
		$node->configure('bgverify.webhook_file' => $endpoints);
		$node->verify;
		push @{ $speed{$endpoints} }, (time_pass($node))[0];
	}
	report('a pass with a hanging endpoint / with none', '%s', spread(ratios(@speed{ $file, q{} })));
	$node->configure('bgverify.webhook_file' => '');
	my (undef, @pids) = own_pids($node);
	my $wakeups = sub { sum(map { proc_field($_, 'status', 'voluntary_ctxt_switches') } @pids) };
	sleep 2;
	my ($woken, $lsn) = ($wakeups->(), $node->lsn('insert'));
	sleep 10;
	return report('idle', '%.1f wake-ups a second; %d bytes of WAL', ($wakeups->() - $woken) / 10,
		$node->sql("SELECT pg_current_wal_insert_lsn() - '$lsn'"));
}

# The GB/s of a second call of verify_relation(), which has no fixed costs.
sub time_table
{
	my ($node, $mode) = @_;
	my $sql = q{SELECT bgverify.verify_relation('pgbench_accounts', false)};

	$node->configure('bgverify.read_mode' => $mode);
	my $session = $node->session;
	$session->{run}->($sql);
	my $elapsed = seconds(sub { $session->{run}->($sql) });
	$session->{finish}->();
	return $node->sql(q{SELECT pg_total_relation_size('pgbench_accounts')}) / 1e9 / $elapsed;
}

sub by_read_size
{
	my $node = medium_cluster();
	my (@names, %library, %direct, %cached, %tps, %p99);

	for my $shape ((map { [ $_, 4 ] } 1, 16, 32), (map { [ 128, $_ ] } 1, 2, 4, 8))
	{
		push @names, sprintf '%d kB, depth %d', 8 * $shape->[0], $shape->[1];
		$library{ $names[-1] } = build_library("-DBGV_CHUNK_PAGES=$shape->[0] -DBGV_QUEUE_DEPTH=$shape->[1]");
	}
	for my $name ((@names) x scaled(4))
	{
		use_library($node, $library{$name});
		make_warm($node);
		push @{ $cached{$name} }, time_table($node, 'cached');
		push @{ $direct{$name} }, time_table($node, 'direct');
		my ($throughput, $latency) = Bench::Load::writer_changes($node, 1);
		push @{ $tps{$name} }, @{$throughput};
		push @{ $p99{$name} }, @{$latency};
	}
	use_library($node);
	for my $name (@names)
	{
		report($name, q{direct %s GB/s; cached %s GB/s; a writer's tps %s%%, p99 %s%%},
			map { spread(@{ $_->{$name} }) } \%direct, \%cached, \%tps, \%p99);
	}
	return chart('read-size', 'Direct reads by size and queue depth, GB/s', map { [ $_, $direct{$_} ] } @names);
}

1;
