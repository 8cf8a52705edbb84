# Benchmarks of repairs from another node.
package Bench::Heal;

use strict;
use warnings;

use Bench::Clusters qw(pgbench);
use Bgverify;
use Carp qw(croak);
use File::Path qw(remove_tree);
use Measure qw(output ratios report scaled seconds spread);
use Peers;

sub timed_repair
{
	my ($node) = @_;
	my $result;

	$node->sql(q{SELECT bgverify.verify_relation('pgbench_accounts', false)});
	my $seconds = seconds(sub { $result = Peers::repair($node) });
	croak "not repaired: $result" if $result !~ /^t\|Wrote .* from node/;
	return $seconds;
}

# The table's first segment is lost.  Everything is synced, as in production.
sub from_a_peer
{
	my ($primary) = Peers::launch(0, conf => "shared_buffers = 128MB\nmax_wal_size = 8GB\nwal_keep_size = 2GB");
	my $backup = $primary->basedir . '/timed';
	my %seconds;

	output(pgbench($primary, '-iq', '-I', 'dtGv', '-s', scaled(81)));
	my $standby = $primary->launch_standby('standby');
	my @nodes = ($primary, $standby);
	my $segment = -s $primary->file_of('pgbench_accounts');

	remove_tree($primary->backup_dir . '/standby');
	$_->configure(fsync => 'on') for @nodes;
	Peers::introduce(@nodes);
	output('sync', '--file-system', $primary->data_dir);
	for my $round (1 .. scaled(2))
	{
		for my $node (@nodes)
		{
			my $file = $node->file_of('pgbench_accounts');

			Peers::settle(@nodes);
			$node->while_stopped(sub { Bgverify::flip_bit($file, $round) });
			Peers::settle(@nodes);
			push @{ $seconds{ $node->name }{page} }, timed_repair($node);
			Peers::settle(@nodes);
			$node->while_stopped(sub { unlink $file or croak "$file: $!" });
			Peers::settle(@nodes);
			push @{ $seconds{ $node->name }{segment} }, timed_repair($node);
		}
		Peers::settle(@nodes);
		my $seconds = seconds(sub { output(qw(pg_basebackup --checkpoint=fast -D), $backup, '-d', $primary->connstr) });
		my ($bytes) = output('du', '-sb', '--exclude=pg_wal', $backup) =~ /(\d+)/;

		push @{ $seconds{backup} }, $seconds * $segment / $bytes;
		remove_tree($backup);
	}
	report(sprintf('pg_basebackup, for %d MB', $segment / 2**20), '%s s', spread(@{ $seconds{backup} }));
	for my $name (map { $_->name } @nodes)
	{
		report("one page on the $name", '%s ms', spread(map { 1000 * $_ } @{ $seconds{$name}{page} }));
		report("a lost segment on the $name", '%s s; %s times as long as pg_basebackup',
			spread(@{ $seconds{$name}{segment} }), spread(ratios($seconds{$name}{segment}, $seconds{backup})));
	}
	$_->stop('immediate') for @nodes;
	remove_tree($_->data_dir) for @nodes;
	return;
}

1;
