# The webhook file: harmless differences change nothing, and a fault is named
# by line and cause, quotes no secret, and leaves the last endpoints in force.
use strict;
use warnings;

use Bgverify;
use Encode qw(encode);
use Receiver;
use Test::More;

my $receiver = Receiver->new;
my $node = Bgverify->launch('file', conf => 'log_min_messages = debug5');
my $url = $receiver->url('ops/hush');
my $good = "ops.url = '$url'\nops.format = 'json'\n";
my $path = Receiver::set_webhooks($node, $good);
my $messages = '';

# test_alert() reads the file again.  Returns its rows and the file's fault.
sub try_file
{
	my ($text, $mode) = @_;

	unlink $path;
	Bgverify::write_bytes($path, 0, $text) if defined $text;
	chmod $mode // oct(600), $path;
	my (undef, $output, $warnings) = $node->psql('postgres',
		'SELECT * FROM bgverify.test_alert(); SELECT webhook_error FROM bgverify.status');
	$messages .= $output . $warnings;
	return $output;
}

my %same = (
	'CRLF' => $good =~ s/\n/\r\n/gr,
	'CR' => "# comment\n$good" =~ s/\n/\r/gr,
	'a byte-order mark' => "\xEF\xBB\xBF$good",
	'blank lines and comments' => "\n \t\n# caf\xE9\n$good\n\n",
	'letter case' => "OPS.Url = '$url'\nOps.FORMAT = JSON\n",
	'no last newline' => $good =~ s/\n\z//r);
like(try_file($same{$_}), qr/\Aops\|t\|delivered\n?\z/, "$_ changes nothing") for sort keys %same;

for my $case (
	[ "b.url = $url?a=b", 'line 3: syntax error' ],
	[ "b.url = '$url", 'line 3: syntax error' ],
	[ "b.url = \"$url\"", 'line 3: syntax error' ],
	[ $url, 'line 3: syntax error' ],
	[ "b.url = 'file:///hush'", 'line 3: url must be' ],
	[ "b.url = 'hush.invalid/hook'", 'line 3: url must be' ],
	[ "hush = 'hush'", 'line 3: the key lacks' ],
	[ "ops.hush = 'hush'", 'line 3: unknown key' ],
	[ "ops.format = 'hush'", 'line 3: format must be' ],
	[ "ops.min_severity = 'hush'", 'line 3: min_severity must be' ],
	[ "ops.secret = 'whsec_hush!'", 'line 3: secret must be' ],
	[ "ops.header = 'Bearer hush'", 'line 3: header must' ],
	[ "ops.header = 'A: hush\\r\\nB: c'", 'line 3: the value has a control character' ],
	[ "b.secret = 'whsec_hush'", 'line 3: the endpoint has no url' ],
	[ 'ops.format = pagerduty', 'line 1: a pagerduty endpoint needs a routing_key' ],
	[ "include 'hush'", 'line 3: include is not supported' ],
	[ "Include_If_Exists = 'hush'", 'line 3: include is not supported' ],
	[ join('', map { "e$_.url = '$url'\n" } 1 .. 16), 'line 18: there are more than 16' ])
{
	my ($line, $fault) = @$case;
	like(try_file($good . $line), qr/\Aops\|t\|delivered\n\Q$fault/, $fault);
}
like(try_file($good, oct 640), qr/delivered\nit has group or world access/, 'readable by others');
like(try_file($good, oct 200), qr/delivered\nthe server may not read it; make .* its owner/, 'not readable by the server');
like(try_file(encode('UTF-16', $good)), qr/delivered\n.*save it as UTF-8/, 'UTF-16');
like(try_file(undef), qr/delivered\ncould not open it \(No such file/, 'missing');
like($node->sql('SELECT health, reason FROM bgverify.status'),
	qr/^warning\|The webhook file was refused/, 'status shows the fault');

$node->restart;
like(try_file(undef), qr/\Aops\|f\|the webhook file was refused/,
	'after a restart, an endpoint waits for a good file');
$receiver->answer(ops => 503);
like(try_file($good), qr/\Aops\|f\|HTTP status 503\n?\z/, 'a failed test says why');
is(try_file("# none\n"), '', 'an endpoint can be removed');
like($node->log_text, qr/no longer sends alerts to endpoint "ops"/, 'which is logged');

unlike($messages . $node->log_text, qr/hush/, 'no secret in a message or the log');

done_testing();
