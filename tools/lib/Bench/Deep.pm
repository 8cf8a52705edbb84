# Benchmarks of the deep checks.
package Bench::Deep;

use strict;
use warnings;

use Bench::Clusters qw(make_cold make_warm new_cluster own_pids);
use List::Util qw(max pairs);
use Measure qw(cpu_seconds output ratios report scaled seconds spread);
use Time::HiRes qw(sleep);

my $rows = scaled(2_000_000);
my $tables = scaled(100_000);
my $narrow = <<"SQL";
CREATE TABLE t AS SELECT i, md5(i::text) s FROM generate_series(1, $rows) i;
CREATE UNIQUE INDEX ON t (i);
CREATE INDEX ON t (s);
SQL
my @shapes = (
	narrow => $narrow,
	wide => <<"SQL",
CREATE TABLE t AS SELECT i, @{[ join ', ', map { "i + $_ n$_, md5((i + $_)::text) s$_" } 1 .. 20 ]} FROM generate_series(1, $rows / 8) i;
CREATE UNIQUE INDEX ON t (i);
SQL
	'TOAST, plain' => <<"SQL",
CREATE TABLE t (i int PRIMARY KEY, s text);
ALTER TABLE t ALTER s SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, repeat(md5(i::text), 300) FROM generate_series(1, $rows / 100) i;
SQL
	'TOAST, compressed' => <<"SQL",
CREATE TABLE t (i int PRIMARY KEY, s text);
INSERT INTO t SELECT i, s FROM generate_series(1, $rows / 200) i,
	(SELECT string_agg(repeat(md5(n::text), 3), '') s FROM generate_series(1, 200) n) s;
SQL
	'ten indexes' => <<"SQL",
CREATE TABLE t (@{[ join ', ', map { "n$_ int" } 1 .. 10 ]});
@{[ map { "CREATE INDEX ON t (n$_);" } 1 .. 10 ]}
INSERT INTO t SELECT @{[ join ', ', map { "hashint4(i + $_) % @{[ 5**$_ ]}" } 1 .. 10 ]} FROM generate_series(1, $rows / 8) i;
SQL
);

sub deep_cluster
{
	my ($name) = @_;
	my $node = new_cluster($name, "bgverify.exclude_databases = 'template0, template1'\nbgverify.read_mode = cached");

	$node->sql('CREATE EXTENSION amcheck');
	return $node;
}

sub load
{
	my ($node, $sql) = @_;
	return $node->sql("DROP TABLE IF EXISTS t; $sql VACUUM t; CHECKPOINT");
}

# A round alone takes as long as a deep pass, less a plain one.
sub compare
{
	my ($node, $label, $times) = @_;
	my (@passes, @rounds, @theirs);

	$node->verify;
	make_warm($node);
	for (1 .. $times)
	{
		push @theirs, seconds(sub { output('pg_amcheck', '--heapallindexed', '-h', $node->host, '-p', $node->port, 'postgres') });
		push @passes, seconds(sub { $node->sql('SELECT 1 / (outcome = $$clean$$)::int FROM bgverify.verify_cluster(false, deep => true)') });
		push @rounds, $passes[-1] - seconds(sub { $node->verify }) + seconds(sub { $node->sql('SELECT') });
	}
	report("$label, seconds of pg_amcheck", '%s', spread(@theirs));
	report("$label, speed over that", 'a round %s, a whole deep pass %s', map { spread(ratios(\@theirs, $_)) } \@rounds, \@passes);
	return;
}

sub against_amcheck
{
	my $node = deep_cluster('deep');

	for my $shape (pairs @shapes)
	{
		load($node, $shape->[1]);
		compare($node, $shape->[0], scaled(5));
	}
	$node->teardown_node;
	return;
}

sub small_tables
{
	my $node = deep_cluster('deep_small');

	$node->sql("SELECT format('CREATE TABLE t%s (i int PRIMARY KEY); INSERT INTO t%1\$s VALUES (1)', n) "
		  . "FROM generate_series(1, $tables) n \\gexec\nVACUUM; CHECKPOINT");
	compare($node, "$tables small tables", 2);
	$node->teardown_node;
	return;
}

# What a round at the default rate costs, from cold.
sub at_the_defaults
{
	my $node = deep_cluster('deep_defaults');
	my (@cpu, @cached, @buffers, @waits);
	my $rounds = 'SELECT deep_rounds_total FROM bgverify.metrics';

	load($node, $narrow . 'CREATE EXTENSION pg_buffercache; CREATE TABLE other (i int);');
	$node->verify;
	my @files = map { $node->file_of($_) } qw(t t_i_idx t_s_idx);
	$node->append_conf('postgresql.conf', "bgverify.read_mode = direct\nbgverify.cost_delay = 50ms");
	for (1 .. scaled(3))
	{
		$node->restart;
		make_cold($node);
		my $session = $node->session;
		my $before = $session->{run}->($rounds);
		my @pids = own_pids($node);
		my $cpu = cpu_seconds(@pids);
		my $elapsed = seconds(
			sub {
				$node->configure('bgverify.enabled' => 'on', 'bgverify.deep_interval' => '1s');
				$node->wait_for_sql(q{SELECT count(*) FROM bgverify.progress WHERE phase = 'deep checks'}, 1);
				$node->configure('bgverify.deep_interval' => '1d');
				while ($session->{run}->($rounds) == $before)
				{
					sleep 0.1;
					push @waits, 1000 * seconds(sub { $session->{run}->($_) })
					  for 'BEGIN; LOCK t NOWAIT; COMMIT', 'CREATE INDEX CONCURRENTLY i ON other (i)', 'DROP INDEX i';
				}
			});

		push @cpu, 100 * (cpu_seconds(@pids) - $cpu) / $elapsed;
		push @cached, (output('vmtouch', @files) =~ /([\d.e-]+)%/)[0];
		push @buffers, $session->{run}->('SELECT count(*) FROM pg_buffercache WHERE relfilenode IN '
			  . q{(SELECT relfilenode FROM pg_class WHERE relname IN ('t', 't_i_idx', 't_s_idx'))});
		$session->{finish}->();
		$node->configure('bgverify.enabled' => 'off');
	}
	report('a round at the default rate, % of a core', '%s', spread(@cpu));
	report('% of the table and its indexes left in the OS cache', '%s', spread(@cached));
	report('their pages left in shared buffers', '%s', spread(@buffers));
	report('LOCK NOWAIT and index commands beside it, ms', '%s, the longest of %d %.1f', spread(@waits), scalar @waits, max(@waits));
	$node->teardown_node;
	return;
}

1;
