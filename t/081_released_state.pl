# The state file of each release opens, with its finding, pause and alert.
#
# BGV_NEW_FIXTURE=PATH writes a file of the current format there instead.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver qw(of_type);
use Test::More;

sub contents
{
	my ($path) = @_;
	return Bgverify::read_bytes($path, 0, -s $path);
}

sub crc32c
{
	my ($bytes) = @_;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = ($crc >> 1) ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

# The first table of template1 has the same path on every major.  It is filled
# without WAL, so that its pages are older than a finding from another cluster.
sub damaged_cluster
{
	my ($name, $receiver) = @_;
	my $node = Bgverify->launch($name, extension => 0, conf => <<'CONF');
bgverify.overdue_after = 0
bgverify.remind_after = 0
wal_level = minimal
max_wal_senders = 0
wal_skip_threshold = 0
CONF
	$node->sql('CREATE TABLE orders AS SELECT generate_series(1, 2000) id', 'template1');
	my $table = $node->file_of('orders', 'template1');

	$node->sql('CREATE EXTENSION bgverify');
	Receiver::set_webhooks($node, $receiver->endpoints('ops'));
	$node->stop;
	Bgverify::flip_bit($table, 3);
	return ($node, $table, $node->data_dir . '/bgverify/state');
}

if ($ENV{BGV_NEW_FIXTURE})
{
	my $receiver = Receiver->new;
	my ($node, undef, $state) = damaged_cluster('maker', $receiver);

	$receiver->answer('ops', 503);
	$node->start;
	$node->verify;
	ok($receiver->wait_for('ops'), 'the alert is refused');
	$node->sql('SELECT bgverify.pause()');
	$node->stop;
	unlink $ENV{BGV_NEW_FIXTURE};
	Bgverify::write_bytes($ENV{BGV_NEW_FIXTURE}, 0, contents($state));
	chmod 0644, $ENV{BGV_NEW_FIXTURE};
	done_testing;
	exit;
}

for my $released (map { /(\d+)$/ } glob 't/fixtures/state-format-*')
{
	my $receiver = Receiver->new;
	my ($node, $table, $state) = damaged_cluster("format$released", $receiver);
	my $bytes = substr contents("t/fixtures/state-format-$released"), 0, -4;

	# Without this directory's identity, the file would be taken for a copy.
	substr $bytes, 8, 4, Bgverify::read_bytes($state, 8, 4);
	unlink $state;
	Bgverify::write_bytes($state, 0, $bytes . pack 'V', crc32c($bytes));
	$node->start;

	is($node->findings('id, kind, datname, relation, first_block'),
		'1|checksum|template1|public.orders|3', "format $released: the finding is open");
	ok($node->wait_for_sql('SELECT state FROM bgverify.status', 'paused'),
		"format $released: the pause holds");
	is( $receiver->wait_for('ops', of_type('finding.opened'))
		  ->{json}{data}{findings}[0]{id},
		1, "format $released: the pending alert is delivered");

	Bgverify::flip_bit($table, 3);
	is($node->verify('pass_id, outcome') . $node->findings,
		'2|clean', "format $released: the next pass closes the finding");
	$node->stop;
}

done_testing;
