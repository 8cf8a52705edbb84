# auto_repair mends both nodes unasked, but hides nothing, and the primary shows
# and stores what its standbys find.  A dead peer delays none of it.
use strict;
use warnings;

use Bgverify;
use Peers;
use Receiver;
use Test::More;

my ($primary, $standby, $frozen) = Peers::launch(2);
my $receiver = Receiver->new;
my $checkpoints = sub { scalar(() = $primary->log_text =~ /checkpoint starting/g) };
my $nodes = 'SELECT node, role, health, open_errors, last_pass_finished IS NULL FROM bgverify.nodes';

$primary->create_table('t', 5000);
$primary->configure(log_checkpoints => 'on');
Peers::settle($primary, $standby);
is($primary->sql($nodes), 'primary|primary|unknown|0|t', 'with no peers, a node shows itself');
$_->configure('bgverify.peers' => Peers::conninfo($frozen, $primary, $standby)) for $primary, $standby;
$_->while_stopped(sub { Bgverify::flip_bit($_->data_dir . '/' . $frozen->sql(q{SELECT pg_relation_filepath('t')}), $_ == $primary ? (1, 3, 5) : 7) })
  for $primary, $standby;
$standby->verify;
is( $primary->sql("CREATE ROLE watcher IN ROLE pg_monitor; SET ROLE watcher; $nodes"),
	"primary|primary|unknown|0|t\nstandby2|standby|unknown|0|t\nstandby1|standby|corrupt|1|f",
	'a monitor sees every node once');

# It accepts connections, and never answers.
my ($postmaster) = Bgverify::read_bytes($frozen->data_dir . '/postmaster.pid', 0, 20) =~ /^(\d+)/;
kill 'STOP', $postmaster;
END { kill 'CONT', $postmaster if $postmaster }

Receiver::set_webhooks($primary, $receiver->endpoints('ops'));
my $before = $checkpoints->();
$primary->configure('bgverify.auto_repair' => 'on');
$primary->verify;
ok( $primary->wait_for_sql(q{SELECT count(*) FROM bgverify.finding_history WHERE closed_reason = 'repaired'}, 3),
	'the primary repairs itself');
ok($receiver->wait_for('ops', sub { $_->{json}{type} eq 'finding.opened' }), 'the alert is still sent');
is($primary->sql(q{SELECT count(*) FROM bgverify.finding_history, bgverify.evidence(id) WHERE node = 'primary'}),
	3, 'and the evidence kept');
$standby->configure('bgverify.auto_repair' => 'on');
ok($standby->wait_for_sql('SELECT count(*) FROM bgverify.findings', 0), 'so does the standby');
is($checkpoints->(), $before, 'with no checkpoint');
is($_->verify . $_->sql('SELECT count(*) FROM t'), 'clean5000', $_->name . ' is clean') for $primary, $standby;

my $file = $primary->file_of('t');
Bgverify::flip_bit($file, 3);
$primary->verify;
Bgverify::wait_until('the warning', sub { $primary->log_text =~ /leaves finding \d+ open/ });
is($primary->findings('first_block'), 3, 'a block that goes bad again stays open');
like(Peers::repair($primary), qr/^t\|/, 'until someone asks');

$primary->configure('bgverify.peer_timeout' => 1);
like($primary->sql(q{SELECT health, error FROM bgverify.nodes WHERE role IS NULL AND node ~ ':} . $frozen->port . q{$'}),
	qr/^unknown\|it did not answer/, 'a node that hangs is shown as such');
kill 'CONT', $postmaster;
$primary->configure('bgverify.peer_timeout' => 180);
ok( $primary->wait_for_sql(
		q{SELECT kind, relation, first_block, closed_reason FROM bgverify.finding_history WHERE node = 'standby1'},
		'checksum|public.t|7|repaired'),
	q{the primary stores its standby's findings});
ok( $primary->wait_for_sql(
		q{SELECT string_agg(outcome, ' ' ORDER BY pass_id) FROM bgverify.pass_history WHERE node = 'standby1'},
		'findings clean'),
	'and passes, once each');

$primary->configure('bgverify.auto_repair' => 'off', 'bgverify.peers' => '');
ok($primary->wait_for_sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'bgverify healer'}, 0),
	'the healer leaves when it is not needed');

done_testing();
