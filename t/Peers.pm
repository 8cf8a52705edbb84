# A primary with standbys that know each other, and checks that they agree.
package Peers;

use strict;
use warnings;

use Bgverify;
use Test::More;

# Options are those of Bgverify->launch.  Returns the primary, then standbys.
sub launch
{
	my ($standbys, %options) = @_;
	my $primary = Bgverify->launch(
		'primary', %options,
		conf => "bgverify.node_name = primary\nbgverify.peer_timeout = 180\nbgwriter_lru_maxpages = 0\n"
		  . ($options{conf} // ''));

	$primary->sql('CREATE ROLE healer LOGIN REPLICATION; CREATE EXTENSION amcheck');
	return ($primary,
		map { $primary->launch_standby("standby$_", "bgverify.node_name = standby$_") } 1 .. $standbys);
}

sub conninfo
{
	my @nodes = @_;
	return 'host=' . $nodes[0]->host . ' user=healer port=' . join ',', map { $_->port } @nodes;
}

sub introduce
{
	my @nodes = @_;
	$_->configure('bgverify.peers' => conninfo(@nodes)) for @nodes;
	return;
}

# Has every change reach every node's files.
sub settle
{
	my ($primary, @standbys) = @_;

	$primary->sql('CHECKPOINT');
	for my $standby (@standbys)
	{
		$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
		$standby->sql('CHECKPOINT');
	}
	return;
}

# Repairs the open findings that meet the condition: a line for each.
sub repair
{
	my ($node, $condition, $source) = @_;
	return $node->sql('SELECT r.* FROM (SELECT id FROM bgverify.findings WHERE '
		  . ($condition // 'true')
		  . ' ORDER BY id) f, bgverify.repair(id, '
		  . (defined $source ? "'$source'" : 'NULL')
		  . ') r');
}

# A digest of all rows of these tables.
sub contents
{
	my ($node, $database, @tables) = @_;
	return $node->sql(
		join('', map { "SELECT count(*), md5(string_agg(t::text, '' ORDER BY t::text)) FROM $_ t;" } @tables),
		$database);
}

1;
