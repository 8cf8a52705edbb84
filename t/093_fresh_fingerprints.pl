# Fresh pages get their fingerprints after a checkpoint, with no pass.
use strict;
use warnings;

use Bgverify;
use Test::More;
use Time::HiRes ();

my $switches = Bgverify::use_odd_system();
my $node = Bgverify->launch('renewal', checksums => 0, conf => 'bgverify.pass_interval = 1d');
my $ledger = $node->data_dir . '/bgverify/ledger';

# Runs the statements and a checkpoint, and waits for the ledger that follows.
sub write_and_renew
{
	my ($sql) = @_;

	$node->sql('SELECT bgverify.pause()');
	$node->sql("$sql; CHECKPOINT");
	my $saved = join ' ', (Time::HiRes::stat($ledger))[ 1, 9 ];
	my $verified = $node->sql('SELECT fresh_pages_verified_total FROM bgverify.metrics');
	$node->sql('SELECT bgverify.resume()');
	$node->wait_for_sql("SELECT fresh_pages_verified_total > $verified FROM bgverify.metrics");
	return Bgverify::wait_until('a new ledger', sub { $saved ne join ' ', (Time::HiRes::stat($ledger))[ 1, 9 ] });
}

my %file = map { $_ => $node->create_table($_) } qw(updated grown untouched);
is($node->verify, 'clean', 'a first pass');
$node->configure('bgverify.enabled' => 'on');
my $passes = $node->sql('SELECT passes_total FROM bgverify.metrics');
write_and_renew(<<'SQL');
DELETE FROM updated WHERE ctid = '(130,5)';
INSERT INTO grown SELECT i, md5(i::text) FROM generate_series(20001, 50000) i;
CREATE TABLE created AS SELECT i, md5(i::text) FROM generate_series(1, 20000) i
SQL
is($node->sql('SELECT passes_total FROM bgverify.metrics'), $passes, 'no pass has run since');
is($node->sql(q{SELECT last_verified FROM bgverify.relations WHERE relation = 'public.created'}),
	'', 'so the new table does not count as verified');
$file{created} = $node->file_of('created');

my %block = (updated => 130, grown => 300, created => 7, untouched => 9);
$node->append_conf('postgresql.conf', 'bgverify.enabled = off');
$node->while_stopped(sub { Bgverify::flip_bit($file{$_}, $block{$_}) for keys %block });
$node->verify;
is( $node->findings('kind, relation, first_block'),
	join("\n", map { "fingerprint|public.$_|$block{$_}" } sort keys %block),
	'a flipped bit is found in changed, added and new pages, and old ones keep their witnesses');
Bgverify::flip_bit($file{$_}, $block{$_}) for keys %block;
is($node->verify, 'clean', 'and the right pages agree with them');

# A pass that would take minutes.
$node->configure('bgverify.enabled' => 'on', 'bgverify.cost_delay' => '20ms', 'bgverify.cost_limit' => 8);
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql('SELECT blks_scanned > 0 FROM bgverify.progress');
my $pass = $node->sql('SELECT pass_id FROM bgverify.progress');
$node->sql('CREATE TABLE meanwhile AS SELECT i, md5(i::text) FROM generate_series(1, 500) i');
PostgreSQL::Test::Utils::append_to_file(sprintf('%s/lose_%d_3', $switches, (stat $file{untouched})[1]), '');
$node->sql(q{DELETE FROM untouched WHERE ctid = '(3,1)'; CHECKPOINT});
$node->wait_for_sql('SELECT count(*) > 0 FROM bgverify.findings');
is($node->findings('kind, relation, first_block, repairable'), 'lost_write|public.untouched|3|t',
	'beside a pass, a dropped write is found while memory has the page');
$node->sql('SELECT bgverify.repair(id) FROM bgverify.findings');
is($node->findings, '', 'and is repaired');

my $number = pack 'L', $node->sql(q{SELECT pg_relation_filenode('meanwhile')});
Bgverify::wait_until('its record', sub { index(PostgreSQL::Test::Utils::slurp_file($ledger), $number) >= 0 });
ok($node->wait_for_sql("SELECT pass_id = $pass FROM bgverify.progress"), 'the pass takes a break for new data, and goes on');
my $meanwhile = $node->file_of('meanwhile');
$node->append_conf('postgresql.conf', 'bgverify.cost_delay = 0');
$node->sql('SELECT bgverify.pause()');
$node->while_stopped(sub { Bgverify::flip_bit($meanwhile, 1) });
$node->verify;
is($node->findings('kind, relation'), 'fingerprint|public.meanwhile', 'which is then covered');

done_testing();
