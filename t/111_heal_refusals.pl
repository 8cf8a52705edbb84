# No wrong page gets in: each unfit source, and each page that the server has
# changed since its damage, is refused with the reason and nothing written.
use strict;
use warnings;

use Bgverify;
use Peers;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my ($primary, $standby, $sibling) = Peers::launch(2);
my $stranger = Bgverify->launch('stranger');
my $file = $primary->create_table('t', 2000);
my $zeroed = $primary->create_table('zeroed', 2000);
my $cut = $primary->create_table('cut', 2000);
my $source = Peers::conninfo($standby);
my $in_t = q{relation = 'public.t'};

$stranger->sql('CREATE ROLE healer LOGIN REPLICATION');
Peers::settle($primary, $standby, $sibling);
my $good = Bgverify::read_page($file, 3);

sub refuses
{
	my ($name, $from, $reason) = @_;
	my $before = Bgverify::read_bytes($file, 0, -s $file);

	like(Peers::repair($primary, $in_t, $from), qr/^f\|.*$reason/, "$name: refused");
	$primary->sql('CHECKPOINT');
	ok(Bgverify::read_bytes($file, 0, -s $file) eq $before, "$name: nothing is changed");
	return;
}

# The standby misses a change to the page, and the sibling leaves for good.
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_for_sql('SELECT pg_get_wal_replay_pause_state()', 'paused');
$sibling->promote;
$primary->sql(q{DELETE FROM t WHERE ctid = '(3,1)'});
my $contents = Peers::contents($primary, undef, 't');
$primary->verify;
$primary->while_stopped(sub { Bgverify::flip_bit($file, 3) });
$primary->verify;

refuses('no peers', undef, 'set bgverify.peers');
refuses('another cluster', Peers::conninfo($stranger), 'belongs to another cluster');
$stranger->stop;
refuses('a dead node', Peers::conninfo($stranger), 'connection to server');
refuses('a promoted copy', Peers::conninfo($sibling), 'is not a standby');
$sibling->stop;
$sibling->set_standby_mode;
$sibling->append_conf('postgresql.conf', "primary_conninfo = ''");
$sibling->start;
$primary->sql('CREATE ROLE plain LOGIN');
$primary->configure('bgverify.peer_timeout' => 1);
refuses('a lagging standby', $source, '(must reach|did not answer)');
$primary->configure('bgverify.peer_timeout' => 180);

# The sibling gets ahead of the finding, on its own timeline.
$sibling->promote;
$sibling->sql('CREATE TABLE ahead (); SELECT pg_switch_wal(); DROP TABLE ahead');
$sibling->stop;
$sibling->set_standby_mode;
$sibling->start;
refuses('a standby of another history', Peers::conninfo($sibling), 'branched off');
$sibling->stop;

# The repair waits for the standby, and can be cancelled meanwhile.
my $session = $primary->session;
my $call = "SELECT r.* FROM bgverify.findings, bgverify.repair(id, '$source') r";
my $asked = q{SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'healing' AND query ~ 'get_pages'};
my $pid = $session->{run}->('SELECT pg_backend_pid()');
$call =~ s/user=/application_name=healing user=/;
$session->{send}->($call);
$standby->wait_for_sql($asked);
is($primary->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass}), 0, 'no lock is held while it waits');
$primary->sql("SELECT pg_cancel_backend($pid)");
like($session->{run}->(''), qr/canceling statement/, 'a waiting repair can be cancelled');
$standby->wait_for_sql($asked, 'f');
$session->{send}->($call);
$standby->wait_for_sql($asked);
$standby->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'healing'});
like($session->{run}->(''), qr/^f\|.*could not help/, 'a cut connection is a refusal');

$standby->sql('SELECT pg_wal_replay_resume()');
Peers::settle($primary, $standby);
$standby->restart;
my $copy = $standby->file_of('t');
my $current = Bgverify::read_page($copy, 3);
Bgverify::flip_bit($copy, 3);
refuses('a bad page on the peer', $source, 'block 3 is damaged');
Bgverify::write_page($copy, 3, "\0" x PAGE);
refuses('a zeroed page on the peer', $source, 'block 3 is (missing|blank)');
Bgverify::write_page($copy, 3, $good);
refuses('an old page on the peer', $source, 'is older than the damaged page');
Bgverify::write_page($copy, 3, $current);
refuses('a role without rights', $source =~ s/healer/plain/r, 'permission denied');

like($primary->sql("SELECT * FROM bgverify.resend(pg_relation_filepath('t'))"), qr/^16\|1\|block 3 is damaged/,
	'resend() keeps a bad page to itself');
like($primary->sql_error("SELECT bgverify.resend($_->[0])"), qr/$_->[1]/, "resend($_->[0])")
  for [ q{'../base/5/1259'}, 'not the path' ], [ q{'base/1/999999'}, 'no relation' ], [ 'NULL', 'must not be null' ],
  [ q{pg_relation_filepath('t') || '_vm'}, 'main fork' ], [ q{pg_relation_filepath('t'), 5, 4}, 'not after' ],
  [ q{pg_relation_filepath('t'), -1}, 'out of range' ];
like($primary->sql_error("SET ROLE plain; SELECT bgverify.resend('$file')"), qr/permission denied/, 'resend() needs rights');
like($standby->sql_error("SELECT bgverify.resend('$file')"), qr/on the primary/, 'and a primary');
like($primary->sql_error("GRANT EXECUTE ON FUNCTION bgverify.repair TO plain; SET ROLE plain; SELECT bgverify.repair(1, '$source')"),
	qr/Only a superuser/, 'only a superuser chooses the source');

# It need not be up to date, as long as WAL has not touched the page since.
Peers::settle($primary, $standby);
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_for_sql('SELECT pg_get_wal_replay_pause_state()', 'paused');
$primary->sql('CREATE TABLE later AS SELECT 1 AS id');
like(Peers::repair($primary, $in_t, Peers::conninfo($stranger, $primary, $standby)),
	qr/^t\|Wrote 1 page from node "standby1"/, 'a fit peer among others gives the page');
is(Peers::contents($primary, undef, 't'), $contents, 'with its last change');

# The paused standby has passed the finding, but not the page's later change.
Bgverify::flip_bit($file, 5);
$primary->verify;
$standby->sql('SELECT pg_wal_replay_resume()');
Peers::settle($primary, $standby);
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_for_sql('SELECT pg_get_wal_replay_pause_state()', 'paused');
$primary->sql(q{DELETE FROM t WHERE ctid = '(5,1)'});
$primary->configure('bgverify.peer_timeout' => 2);
$primary->while_stopped(sub { Bgverify::flip_bit($file, 5) });
refuses('a peer that lacks a later change', $source, '(yet to replay|did not answer)');
$primary->configure('bgverify.peer_timeout' => 180);
$standby->sql('SELECT pg_wal_replay_resume()');
like(Peers::repair($primary, $in_t, $source), qr/^t\|/, 'until it has caught up');
is($primary->sql('SELECT count(*) FROM t'), 1998, 'and no deleted row is back');

# The server takes a zeroed page, and the place of a lost one, for new rows.
$primary->while_stopped(
	sub {
		Bgverify::write_page($zeroed, 16, "\0" x PAGE);
		truncate $cut, 16 * PAGE or die "truncate: $!";
		unlink "${cut}_fsm", "${zeroed}_fsm";
	});
$primary->verify;
$primary->sql(q{INSERT INTO zeroed VALUES (-1, 'new'); INSERT INTO cut VALUES (-1, 'new')});
for my $when ('in its buffer', 'on disk')
{
	like(Peers::repair($primary, 'true', $source), qr/\A(f\|Block 16 .*changed it since the damage.*backup.*\n?){2}\z/,
		"a page that has changed $when: refused");
	$primary->sql('CHECKPOINT');
}
is($primary->sql('SELECT payload FROM zeroed WHERE id < 0 UNION ALL SELECT payload FROM cut WHERE id < 0'),
	"new\nnew", 'the new rows stay');

my $secret = 'host=db1 password=swordfish';
for my $sql ("ALTER SYSTEM SET bgverify.peers = '$secret'", "ALTER SYSTEM SET bgverify.peers = 'postgresql://u:swordfish\@db1'",
	"SELECT bgverify.repair(1, '$secret')", "SELECT bgverify.repair(1, 'swordfish')")
{
	like($primary->sql_error($sql), qr/\A(?!.*swordfish).*(holds a password|not a connection string)/s, 'a password is refused');
}
unlike($primary->log_text, qr/swordfish/, 'and not logged');

done_testing();
