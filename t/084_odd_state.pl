# No value in a state file whose CRC is right crashes a process.  BGV_SEED picks
# other values.
use strict;
use warnings;

use Bgverify;
use Receiver;
use Test::More;

my $seed = $ENV{BGV_SEED} // 1;
my $module = Bgverify::build_support();
my $receiver = Receiver->new;
my $node = Bgverify->launch('odd_state');
my $state = $node->data_dir . '/bgverify/state';
my $number = $node->create_table('t', 2000) =~ s{.*/}{}r;
my @formats = qw(json slack pagerduty alertmanager);

Receiver::set_webhooks($node, $receiver->endpoints(map { "e$_" } 0 .. $#formats)
	  . join('', map { "e$_.format = '$formats[$_]'\n" } 0 .. $#formats) . "e2.routing_key = 'key'\n");
$node->sql("CREATE FUNCTION odd_state_file(int, bigint, oid, text) RETURNS bytea AS '$module' LANGUAGE C");
$node->verify;
my $identity = unpack 'V', Bgverify::read_bytes($state, 8, 4);

sub start_with
{
	my ($case, $endpoint) = @_;
	my $bytes = pack 'H*', $node->sql("SELECT encode(odd_state_file($case, $identity, $number, '$endpoint'), 'hex')");

	return $node->while_stopped(sub { unlink $state; Bgverify::write_bytes($state, 0, $bytes) });
}

for my $case (map { 100 * $seed + $_ } 1 .. 4)
{
	start_with($case, '');
	cmp_ok($node->sql('SELECT findings_total FROM bgverify.metrics'), '>', 10, "case $case is loaded");

	# These may refuse, and the server's log tells whether one crashed.
	$node->psql('postgres', <<'SQL', on_error_stop => 0);
SET statement_timeout = '2s';
SELECT * FROM bgverify.status, bgverify.metrics, bgverify.findings, bgverify.endpoints;
SELECT * FROM bgverify.progress, bgverify.relations;
SELECT format('SELECT bgverify.%s(%s)', f, id)
FROM bgverify.findings, unnest('{affected_rows, evidence, repair, acknowledge}'::text[]) f \gexec
SELECT bgverify.verify_relation('t', false);
SQL
	like($node->verify, qr/^(clean|findings|incomplete)$/, 'and a pass ends');
}
ok($receiver->wait_for("e$_"), "its events go out as $formats[$_]") for 0 .. $#formats;
unlike($node->log_text, qr/could not load/, 'all those files were valid');

start_with(1, 'e0');
like($node->log_text, qr/could not load.*contents are invalid/, 'one that names an endpoint twice is set aside');
is($node->verify, 'clean', 'and verification starts afresh');
unlike($node->log_text, qr/terminated by signal|PANIC/, 'no process has crashed');

done_testing;
