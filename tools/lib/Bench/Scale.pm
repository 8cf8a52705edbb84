# Benchmarks with many relations, many findings and massive damage.
package Bench::Scale;

use strict;
use warnings;

use Bench::Clusters qw(make_cold make_warm new_cluster report_witness_size);
use Bench::Speed;
use Bgverify;
use IPC::Run;
use List::Util qw(max);
use Measure qw(output proc_field ratios report scaled seconds spread);
use Time::HiRes qw(sleep);

sub add_small_tables
{
	my ($node, $from, $to) = @_;
	return $node->sql(<<"SQL");
DO \$\$ BEGIN FOR i IN $from..$to LOOP
	EXECUTE format('CREATE TABLE t%s AS SELECT 1', i);
	IF i % 500 = 0 THEN COMMIT; END IF;
END LOOP; END \$\$;
CHECKPOINT;
SQL
}

sub peak_private_megabytes
{
	my ($node) = @_;
	my $sweeper = $node->worker_pid('sweeper');
	my $peak = 0;
	my $pass = IPC::Run::start([ 'psql', '-Xc', 'SELECT bgverify.verify_cluster(false)', $node->connstr('postgres') ], '>&', '/dev/null');

	while ($pass->pumpable)
	{
		$peak = max($peak, proc_field($sweeper, 'status', 'RssAnon'));
		$pass->pump_nb;
		sleep 0.005;
	}
	$pass->finish;
	return $peak / 1024;
}

# Each session runs the statement twice: the first call has caches to fill.
sub time_statements
{
	my ($node, @statements) = @_;

	for my $sql (@statements)
	{
		my (@first, @second);

		for (1 .. scaled(10))
		{
			my $session = $node->session;

			$session->{run}->('SELECT');
			push @{$_}, 1000 * seconds(sub { $session->{run}->($sql) }) for \@first, \@second;
			$session->{finish}->();
		}
		report($sql =~ s/^SELECT (count\(\*\) FROM )?//r, q{%s ms; a session's first call %s}, spread(@second), spread(@first));
	}
	return;
}

sub small_tables
{
	local $PostgreSQL::Test::Utils::timeout_default = 3600;
	my $node = new_cluster('small');
	my $made = 0;

	for my $count (map { scaled($_) } 10_000, 100_000)
	{
		my (@own, @peer);

		add_small_tables($node, $made + 1, $count);
		$made = $count;
		$node->verify;
		for (1 .. scaled(3))
		{
			$node->stop;
			make_cold($node);
			push @peer, seconds(sub { Bench::Speed::time_pg_checksums($node) });
			$node->start;
			make_cold($node);
			push @own, seconds(sub { $node->verify });
		}
		report("$count small tables, cold", '%s s; %s times pg_checksums; %.1f MB private',
			spread(@own), spread(ratios(\@peer, \@own)), peak_private_megabytes($node));
		report_witness_size($node);
	}
	time_statements($node, 'SELECT count(*) FROM bgverify.relations', q{SELECT bgverify.verify_relation('t1')});
	return $node->stop;
}

sub calls
{
	my $node = new_cluster('calls');
	my $rows = scaled(10_000_000);

	$node->sql("CREATE TABLE one AS SELECT 1; CREATE TABLE big AS SELECT generate_series(1, $rows) id;"
		  . 'ALTER TABLE big ADD PRIMARY KEY (id); CHECKPOINT');
	make_warm($node);
	time_statements($node, q{SELECT bgverify.verify_relation('one')});
	Bgverify::flip_bit($node->file_of('big'), map { 2 * $_ } 1 .. scaled(10_000));
	report('open findings', '%d', $node->verify('errors'));
	make_warm($node);
	time_statements($node,
		map { "SELECT count(*) FROM bgverify.$_" } qw(status progress metrics endpoints findings relations affected_rows(1)));
	return $node->stop;
}

sub try_limit
{
	my ($node, $name) = @_;
	my $result;
	my $elapsed = seconds(sub { $result = $node->verify('outcome, pages_verified, pages_skipped, errors') });
	return report($name, '%.1f s: %s, %d pages, %d skipped, %d errors', $elapsed, split /\|/, $result);
}

sub limits
{
	local $PostgreSQL::Test::Utils::timeout_default = 3600;
	my $node = new_cluster('limits');
	my $noise = Bgverify::noise(2**20);
	my $file;

	$node->sql('CREATE TABLE t (id int)');
	$file = $node->file_of('t');
	Bgverify::write_page($file, 128 * $_, $noise) for 0 .. scaled(1024) - 1;
	try_limit($node, 'a segment of noise');
	$node->sql('TRUNCATE t');
	$file = $node->file_of('t');
	for my $run (0 .. scaled(200_000) / 64 - 1)
	{
		my $segment = int $run / 2048;
		Bgverify::write_page($file . ($segment ? ".$segment" : ''), 64 * ($run % 2048), pack('a16384', 'bad') x 32);
	}
	try_limit($node, '100,000 scattered bad pages');
	$node->sql('TRUNCATE t');
	$file = $node->file_of('t');
	output('truncate', '-s', '1G', $file, map { "$file.$_" } 1 .. scaled(1024) - 1);
	try_limit($node, 'a sparse relation of 1 TB');
	report_witness_size($node);
	report('its second pass', '%.1f MB private', peak_private_megabytes($node));
	return $node->stop;
}

sub databases
{
	local $PostgreSQL::Test::Utils::timeout_default = 3600;
	my $node = new_cluster('databases');

	$node->sql(join('', map { "CREATE DATABASE d$_;" } 1 .. scaled(500)) . 'CHECKPOINT');
	make_cold($node);
	try_limit($node, '500 databases, the first pass');
	report('500 databases, later passes', '%s s', spread(map { seconds(sub { $node->verify }) } 1 .. scaled(3)));
	return $node->stop;
}

1;
