# Alerts that involve time: outages, restarts, reminders, a storm and health.
# One node's sweeper is held still meanwhile, as it takes 30 s to count as stopped.
use strict;
use warnings;

use Bgverify;
use List::Util qw(max sum uniq);
use PostgreSQL::Test::Utils;
use Receiver qw(of_type);
use Test::More;
use Time::HiRes qw(time);

my $receiver = Receiver->new;

sub settle
{
	my ($node) = @_;
	return $node->wait_for_sql('SELECT sum(pending) FROM bgverify.endpoints', 0);
}

my $stalled = Bgverify->launch('stalled');
my $stalled_table = $stalled->create_table('t', 500);
$stalled->while_stopped(sub { Bgverify::flip_bit($stalled_table, 1) });
Receiver::set_webhooks($stalled, $receiver->endpoints(qw(stall am)) . 'am.format = alertmanager');
$stalled->verify;
my $held_pid = $stalled->worker_pid('sweeper');
kill 'STOP', $held_pid;
END { kill 'CONT', $held_pid if $held_pid }

my $node = Bgverify->launch('delivery', conf => 'log_min_messages = debug1');
my $table = $node->create_table('t', 2000);
$node->while_stopped(sub { Bgverify::flip_bit($table, 1) });

subtest 'receivers that fail lose no alert' => sub {
	my $closed = Receiver->new(refuse => 1);
	my $tls = Receiver->new(tls => 'IP:127.0.0.1');
	my $misnamed = Receiver->new(tls => 'DNS:other.invalid');
	my %faults = (
		hang => [ qr/Timeout/, 'hang' ],
		reset => [ qr/Failure when receiving/, 'reset' ],
		endless => [ qr/longer than 1 MB/, 'endless' ],
		moved => [ qr/302; redirects are not followed/, 302, 'Location: ' . $receiver->url('lure') ],
		busy => [ qr/status 429/, 429, 'Retry-After: 4' ],
		broken => [ qr/status 500/, 500 ],
		invalid => [ qr/status 400/, 400 ]);
	my $file = $receiver->endpoints('good', 'pd', keys %faults)
	  . $closed->endpoints('refused', 'proxied')
	  . $tls->endpoints('trusted', 'untrusted')
	  . $misnamed->endpoints('misnamed') . <<"CONF";
good.secret = 'whsec_hushhush'
good.header = 'X-Token: hush'
pd.format = pagerduty
pd.routing_key = 'hush_wrong'
proxied.proxy = '@{[ $receiver->url =~ s{//}{//user:hush@}r ]}'
trusted.ca_file = '@{[ $tls->certificate ]}'
misnamed.ca_file = '@{[ $misnamed->certificate ]}'
CONF
	my $error_of = sub {
		my ($name) = @_;
		Bgverify::wait_until("$name to fail",
			sub { $node->sql("SELECT last_error FROM bgverify.endpoints WHERE name = '$name'") });
	};

	$receiver->answer($_, @{ $faults{$_} }[ 1 .. $#{ $faults{$_} } ]) for keys %faults;
	$receiver->answer(pd => 400);
	Receiver::set_webhooks($node, $file);
	is($node->verify, 'findings', 'the pass ends');
	my $id = $receiver->wait_for('good')->{json}{id};
	is($tls->wait_for('trusted')->{json}{id}, $id, 'TLS with ca_file');
	is($receiver->wait_for('proxied')->{target}, $closed->url('proxied/hush'), 'a proxy');
	is($node->sql(q{SELECT last_error FROM bgverify.endpoints WHERE name = 'hang'}),
		'', 'none of them waited for the receiver that hangs');

	like($error_of->($_), $faults{$_}[0], "$_: shown") for sort keys %faults;
	like($error_of->('refused'), qr/connect/, 'refused: shown');
	like($error_of->($_), qr/certificate/, "$_: shown") for qw(untrusted misnamed);
	is($tls->requests('untrusted') + $misnamed->requests('misnamed'),
		0, 'nothing is sent past a bad certificate');
	is(scalar $receiver->requests('lure'), 0, 'the redirect is not followed');
	cmp_ok($receiver->wait_for('busy', undef, 2)->{time} - $receiver->wait_for('busy')->{time},
		'>=', 4, 'Retry-After is honoured');
	cmp_ok($receiver->wait_for('broken', undef, 4)->{time} - $receiver->wait_for('broken', undef, 3)->{time},
		'>=', 2, 'retries back off');
	is(scalar $receiver->requests('pd'), 1, 'PagerDuty gets no retry after 400');
	is($node->sql('SELECT alerts_pending, alerts_failing FROM bgverify.metrics'), '1|1', 'metrics');
	is(scalar(() = $node->log_text =~ /could not deliver an alert to endpoint "broken"/g),
		1, 'an outage is logged once');
	my $views = $node->sql('TABLE bgverify.endpoints; TABLE bgverify.status; TABLE pg_settings');

	$receiver->answer(pd => 202);
	$file =~ s/hush_wrong/hush_right/;
	Receiver::set_webhooks($node, $file);
	is($receiver->wait_for('pd', sub { $_->{json}{routing_key} eq 'hush_right' })->{json}{event_action},
		'trigger', 'PagerDuty is told once its key is corrected');

	$receiver->wait_for('hang', undef, 2);
	my $started = time;
	$node->stop;
	cmp_ok(time - $started, '<', 7, 'shutdown does not wait for a request to time out');
	$node->start;
	$receiver->wait_for('hang', undef, 3);
	$node->stop('immediate');
	$node->start;

	$receiver->answer(hang => 204);
	my $sweeper = $node->worker_pid('sweeper');
	kill 'KILL', $node->worker_pid('reporter');
	Bgverify::wait_until('the restart', sub { $node->worker_pid('sweeper') != $sweeper });
	$receiver->answer($_, 204) for keys %faults;
	$closed->start;
	Receiver::set_webhooks($node, $file . $tls->endpoints('misnamed')
		  . join '', map { "$_.ca_file = '" . $tls->certificate . "'\n" } qw(untrusted misnamed));
	settle($node);

	for my $name (sort keys %faults)
	{
		my @requests = $receiver->requests($name);
		is_deeply([ $requests[-1]{answer}, uniq map { $_->{headers}{'webhook-id'} } @requests ],
			[ 204, $id ], "$name: delivered after a restart and two crashes, with one id");
	}
	is($closed->wait_for('refused')->{json}{id}, $id, 'refused: delivered');
	is($tls->wait_for($_)->{json}{id}, $id, "$_: delivered") for qw(untrusted misnamed);
	is(scalar $receiver->requests('good'), 1, 'what was delivered is not sent again');
	is($node->sql('SELECT alerts_failing FROM bgverify.metrics'), 0, 'nothing fails any more');

	my $secret = qr/hush|127\.0\.0\.1:\d/;
	unlike($views, $secret, 'no secret in a view');
	unlike($node->log_text, $secret, 'no secret in the log');
	my ($state_file) = glob $node->data_dir . '/*bgverify/state';
	unlike(slurp_file($state_file), $secret, 'no secret in the state file');
};

subtest 'reminders go on until acknowledged' => sub {
	my $acknowledged = $node->findings('id');

	Receiver::set_webhooks($node, $receiver->endpoints('ops'));
	is($receiver->wait_for('ops')->{json}{data}{findings}[0]{id},
		$acknowledged, 'a new endpoint is told what is open');
	$node->sql("SELECT bgverify.acknowledge($acknowledged, 'ticket 7')");
	like($node->sql_error('SELECT bgverify.acknowledge(999)'), qr/ERROR: .*999/, 'an unknown id');
	$node->while_stopped(sub { Bgverify::flip_bit($table, 5) });
	$node->configure('bgverify.remind_after' => '1s');
	$node->verify;
	is($node->findings('acknowledged_at IS NOT NULL, note'), "t|ticket 7\nf|",
		'an acknowledged finding stays open');

	my $is_reminder = sub { $_->{json}{data}{reminder} };
	$receiver->wait_for('ops', $is_reminder);
	$node->configure('bgverify.remind_after' => '1d');
	settle($node);
	is_deeply([ uniq map { $_->{json}{data}{findings}[0]{first_block} } $receiver->requests('ops', $is_reminder) ],
		[5], 'only the other is repeated');
	Bgverify::flip_bit($table, 2);
	$node->verify;
	is($node->findings('last_block, acknowledged_at IS NOT NULL, note'), "2|f|ticket 7\n5|f|",
		'damage that spreads ends the acknowledgement');
	Bgverify::flip_bit($table, 1, 2, 5);
	is($node->verify, 'clean', 'both close');
};

subtest 'health.changed' => sub {
	my $count = 0;
	my $next = sub { $receiver->wait_for('ops', of_type('health.changed'), ++$count)->{json}{data} };
	my $directory = $node->data_dir . '/base/1';

	is(scalar $receiver->requests('ops', of_type('health.changed')), 0, 'not for damage');
	$node->configure('bgverify.overdue_after' => '1s');
	like("@{ $next->() }{qw(health reason)}", qr/^warning A pass is overdue/, 'overdue');
	$node->configure('bgverify.overdue_after' => '7d');
	is($next->()->{health}, 'ok', 'overdue no more');

	chmod 0, $directory;
	$node->verify;
	chmod 0700, $directory;
	like($next->()->{reason}, qr/last pass was incomplete/, 'incomplete');
	$node->verify;
	like($next->()->{reason}, qr/running normally/, 'complete again');
};

subtest 'a storm of 10,000 findings' => sub {
	# An empty page is valid, and keeps the damaged ones on either side apart.
	my $pair = "\0" x 8191 . "\1" . "\0" x 8192;

	$node->sql('CREATE TABLE wide (); CHECKPOINT');
	my $wide = $node->file_of('wide');
	$node->while_stopped(sub { append_to_file($wide, $pair x 500) for 1 .. 20 });
	Receiver::set_webhooks($node, $receiver->endpoints(qw(storm pager))
		  . "pager.format = pagerduty\npager.routing_key = key");
	is($node->verify('errors'), 10_000, 'all are found');

	my $total = sub { sum 0, map { $_->{json}{data}{total} } $receiver->requests('storm', of_type(@_)) };
	Bgverify::wait_until('the summaries', sub { $total->('finding.opened') == 10_000 });
	cmp_ok(($receiver->requests('storm'))[-1]{time}
		  - $node->sql('SELECT extract(epoch FROM last_pass_finished) FROM bgverify.status'),
		'<', 20, 'the last summary follows the end of the pass');
	$node->sql('DROP TABLE wide; CHECKPOINT');
	$node->verify;
	Bgverify::wait_until('the closing', sub { $total->('finding.closed') == 10_000 });
	settle($node);
	cmp_ok(scalar $receiver->requests('storm'), '<=', 25, 'few messages');
	cmp_ok(max(map { length $_->{body} } $receiver->requests('storm')), '<', 64_000, 'of bounded size');
	my %last_action = map { @{ $_->{json} }{qw(dedup_key event_action)} } $receiver->requests('pager');
	cmp_ok(scalar keys %last_action, '<=', 6, 'few incidents');
	is_deeply([ uniq values %last_action ], ['resolve'], 'all of which are resolved');
};

subtest 'a sweep that has stopped' => sub {
	my $labelled = sub {
		my ($name) = @_;
		return sub { $_->{json}[0]{labels}{alertname} eq $name };
	};

	like($receiver->wait_for('stall', of_type('health.changed'))->{json}{data}{reason},
		qr/has stopped/, 'is announced');
	is($stalled->sql('SELECT up FROM bgverify.metrics'), 0, 'and shows in the metrics');
	my ($first, $again) =
	  map { $receiver->wait_for('am', $labelled->('BgverifyFinding'), $_)->{json}[0] } 1, 2;
	is_deeply($again->{labels}, $first->{labels}, 'Alertmanager is told again of what still fires');
	cmp_ok($again->{endsAt}, 'gt', $first->{endsAt}, 'with a later end');

	kill 'CONT', $held_pid;
	undef $held_pid;
	like($receiver->wait_for('stall', of_type('health.changed'), 2)->{json}{data}{reason},
		qr/running normally/, 'so is its return');
};

done_testing();
