# A finding opens and closes an alert in each format, whatever its names hold.
use strict;
use warnings;

use Bgverify;
use Digest::SHA qw(hmac_sha256);
use Encode qw(encode_utf8);
use MIME::Base64 qw(encode_base64);
use Receiver qw(of_type);
use Test::More;

my $key = Bgverify::noise(32);
my $routing_key = 'R' x 32;
my $rfc3339 = qr/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z$/;
my $receiver = Receiver->new;
my $node = Bgverify->launch('formats',
	conf => "bgverify.node_name = 'db1'");

like($node->sql_error('SELECT bgverify.test_alert()'),
	qr/no endpoints to test/, 'a test without endpoints says so');

my @names = qw(am beat chat errors ops pd);
Receiver::set_webhooks($node, $receiver->endpoints(@names) . <<"CONF");
ops.secret = 'whsec_@{[ encode_base64($key, '') ]}'
ops.header = 'Authorization: Bearer token'
chat.format = slack
pd.format = pagerduty
pd.routing_key = '$routing_key'
am.format = alertmanager
errors.min_severity = error
beat.pass_finished = on
CONF

sub settle
{
	return $node->wait_for_sql('SELECT sum(pending) FROM bgverify.endpoints', 0);
}

# test_alert()

is($node->sql('SELECT * FROM bgverify.test_alert() ORDER BY name'),
	join("\n", map { "$_|t|delivered" } @names), 'a test reaches every endpoint');
is($receiver->wait_for('ops')->{json}{type}, 'test', 'as a test event');
is($receiver->wait_for('pd', undef, 2)->{json}{event_action},
	'resolve', 'and leaves no incident open');
settle();
is( $node->sql(<<'SQL'), "am|alertmanager|0|t|\nchat|slack|0|t|", 'the endpoints view');
SELECT name, format, pending, last_success IS NOT NULL, last_error
FROM bgverify.endpoints WHERE name IN ('am', 'chat') ORDER BY name
SQL

# A healthy pass

my $name = qq{"<!channel> & ""q"" \\ \t\x{2603}"};
my $table = $node->create_table(encode_utf8($name), 2000);
my $pass = $node->verify('pass_id');
is_deeply(
	[ @{ $receiver->wait_for('beat', of_type('pass.finished'))->{json}{data} }{qw(node pass_id outcome)} ],
	[ 'db1', $pass, 'clean' ], 'pass.finished goes to the endpoint that asks');
settle();
is(scalar $receiver->requests('ops'), 1, 'the others hear nothing of a clean pass');

# One finding

$node->while_stopped(sub { Bgverify::flip_bit($table, 3) });
$node->verify;
my $id = $node->findings('id');
my $opened = $receiver->wait_for('ops', of_type('finding.opened'));
my %headers = %{ $opened->{headers} };
my $finding = $opened->{json}{data}{findings}[0];

cmp_ok($opened->{time} - $node->findings('extract(epoch FROM first_seen)'),
	'<', 15, 'json: sent at once');
is_deeply([ @$finding{qw(id severity kind datname relation first_block)} ],
	[ $id, 'error', 'checksum', 'postgres', "public.$name", 3 ], 'json: the finding');
is( join(',', sort keys %$finding),
	$node->sql(<<'SQL'), 'json: the columns of the view');
SELECT string_agg(attname, ',' ORDER BY attname) FROM pg_attribute
WHERE attrelid = 'bgverify.findings'::regclass
SQL
like($opened->{json}{timestamp}, $rfc3339, 'json: the time');
is($opened->{json}{data}{node}, 'db1', 'json: the node');
is($headers{'webhook-id'}, $opened->{json}{id}, 'json: the id');
cmp_ok(abs($headers{'webhook-timestamp'} - $opened->{time}), '<', 60, 'json: Unix time');
is( $headers{'webhook-signature'},
	'v1,' . encode_base64(hmac_sha256(
		"$headers{'webhook-id'}.$headers{'webhook-timestamp'}.$opened->{body}", $key), ''),
	'json: the signature');
is("@headers{qw(content-type authorization)}", 'application/json Bearer token', 'json: headers');
is_deeply(
	[ @{ $receiver->wait_for('errors', of_type('finding.opened'))->{headers} }{qw(webhook-signature authorization)} ],
	[ undef, undef ], 'another endpoint gets neither signature nor token');

my $slack = $receiver->wait_for('chat', sub { $_->{body} =~ /error/ })->{json};
like($slack->{text}, qr/^bgverify error on db1: .*"&lt;!channel&gt; &amp; /, 'slack: escaped');
unlike($slack->{text}, qr/[<>]/, 'slack: no markup is left');

my $trigger = $receiver->wait_for('pd', sub { $_->{body} =~ /checksum/ })->{json};
is_deeply(
	[ @$trigger{qw(routing_key event_action)}, @{ $trigger->{payload} }{qw(source severity)} ],
	[ $routing_key, 'trigger', 'db1', 'critical' ], 'pagerduty: the trigger');
like($trigger->{payload}{summary}, qr/\Q$name/, 'pagerduty: names the relation');
like($trigger->{dedup_key}, qr/^.{1,255}$/, 'pagerduty: the key fits');

my $is_finding = sub { $_->{json}[0]{labels}{alertname} eq 'BgverifyFinding' };
my $firing = $receiver->wait_for('am', $is_finding)->{json}[0];
like($firing->{$_}, $rfc3339, "alertmanager: $_") for qw(startsAt endsAt);
is($node->sql("SELECT '$firing->{endsAt}' > now() + '5 min'"), 't', 'alertmanager: firing');

my $failures = q{SELECT checksum_failures FROM pg_stat_database WHERE datname = 'postgres'};
$node->wait_for_sql("SELECT ($failures) > 0");
$node->verify;
settle();
is(scalar $receiver->requests('ops', of_type('finding.opened')), 1, 'seen again, it pages nobody');

Bgverify::flip_bit($table, 3);
$node->verify;
is_deeply(
	[ @{ $receiver->wait_for('ops', of_type('finding.closed'))->{json}{data}{findings}[0] }{qw(id closed_reason)} ],
	[ $id, 'verified' ], 'json: closed');
like($receiver->wait_for('chat', sub { $_->{body} =~ /closed/ })->{json}{text},
	qr/Finding $id: verified/, 'slack: closed');
settle();
is_deeply(($receiver->requests('pd'))[-1]{json},
	{ %$trigger{qw(routing_key dedup_key)}, event_action => 'resolve' }, 'pagerduty: resolved');
my $resolved = ($receiver->requests('am', $is_finding))[-1]{json}[0];
is_deeply([ @$resolved{qw(labels startsAt)} ], [ @$firing{qw(labels startsAt)} ],
	'alertmanager: the same alert');
is($node->sql("SELECT '$resolved->{endsAt}' <= now()"), 't', 'alertmanager: has ended');
is($node->sql($failures), 1, 'the finding counts as one checksum failure');

# Other encodings, a warning, and a name that is too long for PagerDuty

my %files;
for my $encoding (qw(LATIN1 SQL_ASCII))
{
	$node->sql(qq{CREATE DATABASE "$encoding" ENCODING '$encoding' LOCALE 'C' TEMPLATE template0});
	$files{$encoding} = $node->create_table(qq{"caf\xE9"}, 500, $encoding);
}
$node->append_conf('postgresql.conf', "bgverify.node_name = '" . "\xE2\x98\x83" x 400 . "'");
$node->while_stopped(sub { Bgverify::flip_bit($_, 0) for values %files, "${table}_vm" });
my $slack_before = $receiver->requests('chat');
$node->verify;
$receiver->wait_for('ops', of_type('finding.opened'), 4);
settle();

sub relations_told
{
	my ($path) = @_;
	my (undef, @events) = $receiver->requests($path, of_type('finding.opened'));
	return [ sort map { "$_->{datname} $_->{relation}" } map { @{ $_->{json}{data}{findings} } } @events ];
}
my @errors = (qq{LATIN1 public."caf\x{E9}"}, 'SQL_ASCII public."caf?"');
is_deeply(relations_told('ops'), [ @errors, "postgres public.$name" ], 'names arrive as UTF-8');
is_deeply(relations_told('errors'), \@errors, 'min_severity leaves the warning out');
like(encode_utf8(($receiver->requests('pd'))[-1]{json}{payload}{summary}),
	qr/^.{1000,1024}$/s, 'pagerduty: the summary is cut to fit');
my @times = map { $_->{time} } $receiver->requests('chat');
cmp_ok($times[-1] - $times[$slack_before], '>=', 2, 'slack: one message a second');

done_testing();
