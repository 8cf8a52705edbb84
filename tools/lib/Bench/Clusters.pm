# The clusters that the benchmarks share, and ways to prepare and drive them.
package Bench::Clusters;

use strict;
use warnings;

use Bgverify;
use Carp qw(croak);
use Exporter qw(import);
use IO::Socket::INET;
use List::Util qw(sum);
use Measure qw(output report scaled);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

our @EXPORT_OK = qw(
  build_library hanging_endpoint large_cluster make_cold make_warm medium_cluster new_cluster
  own_pids pgbench pgbench_cluster relation_directories report_witness_size run_back_to_back
  script use_library);

sub new_cluster
{
	my ($name, $conf, @options) = @_;
	return Bgverify->launch($name, @options, conf => <<"CONF");
shared_buffers = 128MB
max_wal_size = 8GB
wal_level = minimal
max_wal_senders = 0
wal_keep_size = 0
@{[ $conf // '' ]}
CONF
}

sub pgbench
{
	my ($node, @arguments) = @_;
	return ('pgbench', @arguments, $node->connstr('postgres'));
}

# The arguments that make pgbench run this SQL.
sub script
{
	my ($node, $sql) = @_;
	my $path = $node->basedir . '/script' . unpack '%32C*', $sql;
	append_to_file($path, "$sql;\n") unless -e $path;
	return ('-f', $path);
}

sub pgbench_cluster
{
	my ($name, $scale, $conf, @options) = @_;
	my $node = new_cluster($name, $conf, @options);

	output(pgbench($node, '-iq', '-I', 'dtGvp', '-s', scaled($scale)));
	$node->sql('CREATE EXTENSION pg_buffercache; CHECKPOINT');
	$node->verify;
	return $node;
}

my ($large, $medium);

# 3.2 GB.
sub large_cluster
{
	return $large //= pgbench_cluster('large', 200);
}

# One table of about 500 MB, and 16 MB of shared buffers.
sub medium_cluster
{
	return $medium //= pgbench_cluster('medium', 38,
		"shared_buffers = 16MB\nsynchronize_seqscans = off\nmax_parallel_workers_per_gather = 0");
}

sub relation_directories
{
	my ($node) = @_;
	return map { $node->data_dir . "/$_" } 'base', 'global';
}

sub report_witness_size
{
	my ($node) = @_;
	my $data = $node->sql('SELECT pages_verified FROM bgverify.pass_history ORDER BY pass_id DESC LIMIT 1') * 8192;
	my @bytes = map { sum(map { -s } glob $node->data_dir . "/bgverify/$_") } 'fingerprints.*', 'ledger';

	return report('fingerprints and ledger', '%.1f and %.1f MB; %.4f%% of the data',
		(map { $_ / 1e6 } @bytes), 100 * sum(@bytes) / $data);
}

sub make_cold
{
	my ($node) = @_;
	output('sync', '--file-system', $node->data_dir);
	return output('vmtouch', '-qe', relation_directories($node));
}

sub make_warm
{
	my ($node) = @_;
	output('sync', '--file-system', $node->data_dir);
	return output('vmtouch', '-qt', relation_directories($node));
}

# The postmaster, the sweeper and the reporter.
sub own_pids
{
	my ($node) = @_;
	return (slurp_file($node->data_dir . '/postmaster.pid') =~ /(\d+)/)[0],
	  map { $node->worker_pid($_) } 'sweeper', 'reporter';
}

sub run_back_to_back
{
	my ($node, $delay) = @_;
	return $node->configure(
		'bgverify.enabled' => 'on',
		'bgverify.pass_interval' => 0,
		'bgverify.cost_delay' => $delay,
		'bgverify.read_mode' => 'direct',
		'bgverify.workers' => 1);
}

my $listener;

# A webhook file whose endpoint hears of each pass, and never answers.
sub hanging_endpoint
{
	my ($node) = @_;
	my $file = $node->basedir . '/webhooks.conf';

	$listener //= IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1000) // croak "listen: $!";
	append_to_file($file, "a.url = 'http://127.0.0.1:" . $listener->sockport . "/'\na.pass_finished = on\n");
	chmod 0600, $file;
	return $file;
}

# Builds bgverify.so with further flags and source files, and returns its path.
sub build_library
{
	my ($flags, @sources) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir();

	output('cp', '-r', qw(Makefile bgverify.control src), $directory);
	output('cp', $_, "$directory/src") for @sources;
	output('make', '-B', '-j2', '-C', $directory, "PROFILE=-g0 $flags");
	return "$directory/bgverify.so";
}

# Restarts a node with that library, or with the usual one.
sub use_library
{
	my ($node, $library) = @_;
	my $directory = output('pg_config', '--pkglibdir') =~ s/\n//r;
	return $node->while_stopped(sub { output('install', $library // 'bgverify.so', $directory) });
}

1;
