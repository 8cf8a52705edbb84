# The part of the soak in which three nodes are damaged, and mend each other.
package Healing;

use strict;
use warnings;

use Bgverify;
use IPC::Run;
use List::Util qw(shuffle);
use Peers;
use Test::More;
use Time::HiRes qw(sleep time);
use Variant;

use constant PAGE => Bgverify::PAGE;
use constant COLD_TABLES => 12;

my $deep_kinds = q{('heap', 'index', 'visibility_map')};
my $conf = <<'CONF';
shared_buffers = 2MB
wal_retrieve_retry_interval = 200ms
bgverify.pass_interval = 1s
bgverify.peer_timeout = 10
bgverify.auto_repair = on
CONF

# Each damages a file at a block.  The last two come with a crash.
my %faults = (
	bit => sub { Bgverify::flip_bit(@_) },
	noise => sub { Bgverify::write_page(@_, Bgverify::noise(PAGE, int rand 2**31)) },
	zeros => sub { Bgverify::write_page(@_, "\0" x PAGE) },
	tail => sub { truncate $_[0], $_[1] * PAGE or die "$_[0]: $!" },
	file => sub { unlink $_[0] or die "$_[0]: $!" });

sub start_load
{
	my ($primary) = @_;
	return IPC::Run::start([ qw(pgbench -n -c 2 -R 100 -T 100000), $primary->connstr('postgres') ], '>&', '/dev/null');
}

# Each fault has a relation to itself, so that another node has a good copy and
# no block goes bad twice.  Nodes crash at random, and so in mid-repair.
sub run
{
	my ($seconds) = @_;
	my @nodes = Peers::launch(2, Variant::options($conf));
	my ($primary) = @nodes;
	my @cold = map { "cold$_" } 1 .. COLD_TABLES + $seconds / 4;
	my %count;

	PostgreSQL::Test::Utils::system_or_bail(qw(pgbench -iq), $primary->connstr('postgres'));
	$primary->create_table($_, 5000) for @cold;
	my %paths = map { $_ => $primary->sql("SELECT pg_relation_filepath('$_')") } map { ($_, "${_}_pkey") } @cold;
	my $contents = Peers::contents($primary, undef, @cold);
	Peers::introduce(@nodes);
	Peers::settle(@nodes);
	$_->verify for @nodes;
	$_->configure('bgverify.enabled' => 'on') for @nodes;

	my $load = start_load($primary);
	my $end = time + $seconds;
	my @targets = shuffle sort keys %paths;
	while (time < $end && @targets)
	{
		my $node = $nodes[ $count{faults}++ % @nodes ];
		my $kind = (sort keys %faults)[ rand keys %faults ];
		my $target = shift @targets;
		my $file = $node->data_dir . "/$paths{$target}";

		# Other damage to a primary's index may be for REINDEX.
		$kind = 'file' if $node == $primary && $target =~ /_pkey/ && $kind ne 'noise';
		my $crashes = $kind =~ /tail|file/ || rand() < 0.2;

		$load->kill_kill if $crashes && $node == $primary;
		$node->stop('immediate') if $crashes;
		$faults{$kind}->($file, 1 + int rand((-s $file) / PAGE - 2));
		$node->start if $crashes;
		$load = start_load($primary) if $crashes && $node == $primary;
		$count{$kind}++;
		$count{crashes} += $crashes;
		sleep rand 4;
	}
	$load->kill_kill;

	Peers::settle(@nodes);
	my $busy = Peers::contents($primary, undef, map { "pgbench_$_" } qw(accounts branches tellers history));
	for my $node (@nodes)
	{
		my $name = $node->name;

		$node->verify;
		eval { $node->wait_for_sql("SELECT count(*) FROM bgverify.findings WHERE kind NOT IN $deep_kinds", 0) }
		  or diag $node->findings('kind, relation, detail');

		# A deep check that met the damage first has a finding that only it can close.
		$node->sql('SELECT bgverify.verify_relation(coalesce(table_name, relation)::regclass, false, true) '
			  . "FROM bgverify.findings WHERE kind IN $deep_kinds");
		$count{repairs} += () = $node->log_text =~ /bgverify repaired finding/g;
		is($node->verify, 'clean', "healing: $name has no open finding");
		is(Peers::contents($node, undef, @cold, map { "pgbench_$_" } qw(accounts branches tellers history)),
			"$contents\n$busy", "healing: $name has every row");
		ok(PostgreSQL::Test::Utils::run_log([ qw(pg_amcheck --heapallindexed), $node->connstr('postgres') ]),
			"healing: pg_amcheck finds $name clean");
		unlike($node->log_text, qr/PANIC:|terminated by signal/, "healing: $name never failed");
	}
	note 'healing: ', join ', ', map { "$_: $count{$_}" } sort keys %count;
	$_->stop for reverse @nodes;
	return;
}

1;
