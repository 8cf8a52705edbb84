# With the data directory on a full disk, damage is still found and alerted.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Receiver qw(of_type);
use Test::More;

my $mount = $ENV{BGV_MOUNT_TMPFS} or plan skip_all => 'needs root, to mount a small filesystem';
my $node = Bgverify->launch('full');
my $receiver = Receiver->new;
my $table = $node->create_table('t');

Receiver::set_webhooks($node, $receiver->endpoints('ops'));

# The server stops by itself when WAL has no room, so that stays where it is.
$node->while_stopped(
	sub {
		my ($data, $wal) = ($node->data_dir, $node->basedir . '/wal');

		system_or_bail('mv', "$data/pg_wal", $wal);
		system_or_bail('ln', '-s', $wal, "$data/pg_wal");
		system_or_bail('mv', $data, "$mount/data");
		system_or_bail('ln', '-s', "$mount/data", $data);
	});
my $sweeper = $node->worker_pid('sweeper');
is($node->verify, 'clean', 'with room');

# A file that is being replaced meanwhile gives its room back.
Bgverify::wait_until(
	'a full disk',
	sub {
		run_log([ 'dd', 'if=/dev/zero', "of=$mount/filler", qw(bs=4k oflag=append conv=notrunc) ]);
		$node->sql('SELECT bgverify.resume()');
		return $node->log_text =~ /state file.*No space left/;
	});
is($node->verify, 'clean', 'a full disk is no finding');
like($node->sql('SELECT health, reason FROM bgverify.status'), qr/^warning\|.*state file.*No space left/, 'but a warning');
like($node->log_text, qr/could not write file "bgverify.ledger": No space left/, 'the ledger is reported too');

Bgverify::flip_bit($table, 7);
$node->verify;
is($node->findings, 'error|checksum|public.t|7|7', 'damage is found');
is($receiver->wait_for('ops', of_type('finding.opened'))->{json}{data}{findings}[0]{relation},
	'public.t', 'and alerted');
like($node->sql('SELECT history_error FROM bgverify.status'), qr/No space left/, 'history waits');
is($node->worker_pid('sweeper'), $sweeper, 'nothing has restarted');

unlink "$mount/filler";
$node->verify;
is($node->sql('SELECT relation FROM bgverify.finding_history'), 'public.t', 'with room again, history catches up');
my $finding = $node->findings('id, first_seen');
$node->stop('immediate');
$node->start;
is($node->findings('id, first_seen'), $finding, 'and the finding is saved');
$node->stop;

done_testing();
