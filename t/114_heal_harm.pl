# Healing harms nothing where processes still have a lost file or its buffers,
# where a node dies on the way, and where no checksum vouches for a page.
use strict;
use warnings;

use Bgverify;
use Peers;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my ($primary, $standby) = Peers::launch(1, checksums => 0);
my $can_close_files = $primary->major >= 15;
my $file = $primary->create_table('t', 5000);
my $copy = $file =~ s/^\Q@{[ $primary->data_dir ]}/$standby->data_dir/er;
my $contents = Peers::contents($primary, undef, 't');

Peers::introduce($primary, $standby);
Peers::settle($primary, $standby);

sub holds
{
	my ($name) = @_;

	Peers::settle($primary, $standby);
	is($_->verify . Peers::contents($_, undef, 't'), "clean$contents", "$name: " . $_->name . ' is whole')
	  for $primary, $standby;
	return;
}

sub crash
{
	my ($node) = @_;

	$node->stop('immediate');
	$node->start;
	return;
}

# No pass has run anywhere, so a page that has rotted would look the same.
$primary->while_stopped(sub { Bgverify::write_page($file, 2, "\0" x PAGE) });
$primary->verify;
like(Peers::repair($primary), qr/^f\|.*block 2 is unproven/, 'a page with no checksum and no fingerprint is refused');
$standby->verify;
like(Peers::repair($primary), qr/^t\|/, 'and taken once it has one');
holds('a zeroed page');

# The server reads the rot, so its buffer must be replaced too.
$primary->while_stopped(sub { Bgverify::flip_bit($file, 4) });
isnt(Peers::contents($primary, undef, 't'), $contents, 'a rotten page is read');
$primary->verify;
my $session = $primary->session;
$session->{run}->(q{BEGIN; DECLARE c CURSOR FOR SELECT id FROM t WHERE ctid = '(4,1)'; FETCH c});
like(Peers::repair($primary), qr/^f\|.*keeps its buffer in use/, 'a pinned buffer is not replaced');
$session->{run}->('COMMIT');
$session->{finish}->();
like(Peers::repair($primary), qr/^t\|/, 'a free one is');
holds('a rotten page');

# The primary dies between logging the page and writing it.
$primary->while_stopped(sub { truncate $file, 30 * PAGE or die "truncate: $!"; Bgverify::flip_bit($file, 6) });
$primary->verify;
for my $kind (qw(file_size fingerprint))
{
	my $checkpointer = $primary->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'});
	my $waiting = q{FROM pg_stat_activity WHERE wait_event = 'CheckpointStart'};

	$session = $primary->session;
	kill 'STOP', $checkpointer;
	$session->{send}->("SELECT bgverify.repair(id) FROM bgverify.findings WHERE kind = '$kind'");
	$primary->wait_for_sql("SELECT count(*) = 1 $waiting");
	kill 'KILL', $checkpointer;
	$primary->wait_for_sql("SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'checkpointer' AND pid <> $checkpointer");
	$session->{finish}->();
}
holds('a crash before the checkpoint');

# The standby dies between asking and replaying.
$standby->while_stopped(sub { Bgverify::flip_bit($copy, 8) });
$standby->verify;
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_for_sql('SELECT pg_get_wal_replay_pause_state()', 'paused');
like($standby->sql_error(q{SET statement_timeout = '500ms'; SELECT bgverify.repair(id) FROM bgverify.findings}),
	qr/statement timeout/, 'a standby that does not replay claims nothing');
crash($standby);
Peers::repair($standby);
holds('a crash before replay');

# Replay has not seen the file since the restart, and buffers outlast its tail.
$standby->restart;
Peers::contents($standby, undef, 't');
truncate $copy, 10 * PAGE or die "truncate: $!";
$standby->verify;
if (!$can_close_files && Peers::repair($standby) =~ /^f\|.*still has the file open/)
{
	$standby->restart;
}
Peers::repair($standby);
holds('a tail that is lost beneath its buffers');

# Replay changes a rotten page.  The image mends it, but only a user may say so.
Peers::settle($primary, $standby);
$standby->verify;
$standby->while_stopped(sub { Bgverify::flip_bit($copy, 9) });
$standby->verify;
$primary->sql(q{UPDATE t SET id = id WHERE ctid > '(9,0)' AND ctid < '(10,0)'; VACUUM (FREEZE) t});
Peers::settle($primary, $standby);
$_->verify for $primary, $standby;
like(Peers::repair($standby), qr/^f\|The finding stays open/, 'a finding that was written over is not closed');
$standby->sql('SELECT bgverify.resolve(id) FROM bgverify.findings');
holds('a page that replay has changed');

# A session that has the file open goes on writing after the repair.
for my $lose (sub { unlink $file }, sub { rename $file, "$file.away" })
{
	$primary->restart;
	$primary->verify;
	$session = $primary->session;
	$session->{run}->(q{SELECT FROM t WHERE ctid = '(0,1)'});
	$lose->() or die "$file: $!";
	$primary->verify;
	if (!$can_close_files)
	{
		like(Peers::repair($primary), qr/^f\|.*still has the file open/, 'a lost file that is open: refused');
		ok(!-e $file, 'and not made');
		$session->{finish}->();
		$primary->restart;
		$session = $primary->session;
	}
	like(Peers::repair($primary), qr/^t\|/, 'a lost file is made again');
	is($session->{run}->(q{INSERT INTO t SELECT i, 'new' FROM generate_series(5001, 6000) i; SELECT count(*) FROM t}), 6000, 'and used');
	is($session->{run}->(q{SELECT pg_relation_size('t')}), -s $file, 'in place of the old one');
	$session->{run}->('DELETE FROM t WHERE id > 5000; VACUUM t');
	$session->{finish}->();
	unlink "$file.away";
	holds('a lost file');
}

done_testing();
