# Drops single writes at random under load, and counts how many are found.
package LostWrites;

use strict;
use warnings;

use Bgverify;
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;
use Time::HiRes qw(sleep);
use Variant;

my $tables = 40;
my $rows = 2000;

# Each update is also entered in "done", so a table that has lost one shows it.
my $update = <<"SQL";
\\set id random(0, @{[ $tables * $rows - 1 ]})
WITH u AS (UPDATE victim SET n = n + 1 WHERE id = :id RETURNING id) INSERT INTO done SELECT id FROM u;
SQL

sub create_victims
{
	my ($node, $round) = @_;
	my @names = map { "victim_${round}_$_" } 0 .. $tables - 1;

	$node->sql(
		join ";\n",
		'DROP TABLE IF EXISTS victim, done',
		'CREATE TABLE done (id int)',
		'CREATE TABLE victim (id int PRIMARY KEY, n int, padding char(100)) PARTITION BY RANGE (id)',
		(   map { sprintf 'CREATE TABLE %s PARTITION OF victim FOR VALUES FROM (%d) TO (%d) WITH (fillfactor = 50)',
				  $names[$_], $_ * $rows, ($_ + 1) * $rows } 0 .. $#names),
		"INSERT INTO victim SELECT i, 0, '' FROM generate_series(0, $tables * $rows - 1) i",
		'VACUUM (FREEZE, ANALYZE) victim',
		'CHECKPOINT');
	return @names;
}

sub checkpoint_and_verify
{
	my ($node) = @_;
	my $before = $node->sql('SELECT fresh_pages_verified_total FROM bgverify.metrics');

	$node->sql('CHECKPOINT');
	sleep 2;
	return $node->wait_for_sql("SELECT fresh_pages_verified_total > $before FROM bgverify.metrics");
}

# Each table loses one write of a random page, after a random checkpoint.
sub one_round
{
	my ($node, $switches, $round, $count) = @_;
	my @names = create_victims($node, $round);
	my %armed_at = map { $_ => int rand 3 } @names;
	my %switch;
	my $script = $node->basedir . "/update$round.sql";

	append_to_file($script, $update);
	my $load = IPC::Run::start([ qw(pgbench -n -T 600 -R 300 -f), $script, $node->connstr('postgres') ], '>&', '/dev/null');
	sleep 1;
	for my $turn (0 .. 3)
	{
		for my $name (grep { $armed_at{$_} == $turn } @names)
		{
			my $file = $node->file_of($name);

			$switch{$name} = sprintf '%s/lose_%d_%d', $switches, (stat $file)[1], rand((-s $file) / Bgverify::PAGE);
			append_to_file($switch{$name}, '');
		}
		checkpoint_and_verify($node);
	}
	$load->kill_kill;
	my @dropped = grep { !unlink $switch{$_} } @names;

	# With no buffer left, a query sees what the disk has.
	$node->restart;
	$node->verify;
	my %found = map { $_ => 1 } $node->log_text =~ /bgverify finding \d+ opened .* in public\.(victim_${round}_\d+),/g;
	for my $name (@dropped)
	{
		my $first = ($name =~ /(\d+)$/)[0] * $rows;
		my $harmed = 't' ne $node->sql("SELECT count(*) = $rows AND sum(n) = "
			  . "(SELECT count(*) FROM done WHERE id BETWEEN $first AND $first + $rows - 1) FROM $name");
		my $found = delete $found{$name} // 0;

		$count->{dropped}++;
		$count->{found} += $found;
		$count->{harmful} += $harmed;
		$count->{harmful_found} += $harmed && $found;
	}
	$count->{false} += keys %found;
	return;
}

# Once with the tables in shared buffers, and once with each page evicted soon.
sub measure
{
	my ($rounds) = @_;
	local %ENV = %ENV;
	my $switches = Bgverify::use_odd_system();

	for my $buffers ('64MB', '4MB')
	{
		my $node = Bgverify->launch("lossy_$buffers", Variant::options(<<"CONF"));
shared_buffers = $buffers
bgverify.enabled = on
CONF
		my %count = map { $_ => 0 } qw(dropped found harmful harmful_found false);

		one_round($node, $switches, $_, \%count) for 1 .. $rounds;
		note "with $buffers of shared buffers: of $count{dropped} dropped writes, $count{found} were found; "
		  . "of the $count{harmful} that lost an update, $count{harmful_found} were";
		ok($count{found}, "dropped writes were found with $buffers");
		is($count{false}, 0, 'and no table was accused that lost none');
		$node->stop;
	}
	return;
}

1;
