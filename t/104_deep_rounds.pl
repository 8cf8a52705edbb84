# Rounds of deep checks run unasked, beside the passes, and keep their manners.
use strict;
use warnings;

use Bgverify;
use Test::More;
use Time::HiRes qw(time);

my $node = Bgverify->launch('rounds');
my $rounds = 'SELECT deep_rounds_total FROM bgverify.metrics';

sub misorder
{
	return $node->sql("UPDATE pg_index SET indoption = '3' WHERE indexrelid = '$_[0]'::regclass");
}

sub wait_for_round
{
	my ($before) = @_;
	return $node->wait_for_sql("SELECT ($rounds) > $before");
}

$node->create_table('first', 10);
misorder('first_pkey');
is($node->sql('SHOW bgverify.deep_interval'), '7d', 'rounds are on by default');
$node->configure('bgverify.enabled' => 'on');
wait_for_round(0);
is($node->findings('kind, relation'), 'index|public.first_pkey', 'the first follows the first pass');
is( $node->sql(q{SELECT count(*) FROM bgverify.relations WHERE last_deep_checked IS NULL}),
	0, 'and checks every relation');
ok($node->sql('SELECT last_deep_round_timestamp_seconds > 0 FROM bgverify.metrics'), 'its end is a metric');

sub run_pass
{
	my $latest = $node->sql('SELECT max(pass_id) FROM bgverify.pass_history') || 0;

	$node->sql('SELECT bgverify.start_pass()');
	return Bgverify::wait_until('the pass',
		sub { $node->sql("SELECT deep FROM bgverify.pass_history WHERE pass_id > $latest") });
}
$node->wait_for_sql('SELECT count(*) FROM bgverify.pass_history', 1);
is(run_pass() . run_pass(), 'tf', 'the next pass tells the history of it');
$node->restart;
run_pass();
is($node->sql($rounds), 1, 'the second waits for deep_interval, over a restart too');
$node->sql('DROP TABLE first');

SKIP:
{
	skip 'this server has no collation with a version', 3
	  unless my $locale = $node->sql(q{SELECT min(collname) FROM pg_collation WHERE collname IN ('en-x-icu', 'en_US.utf8')});

	$node->sql(<<"SQL");
CREATE COLLATION ours FROM "$locale";
CREATE TABLE words AS SELECT unnest('{a,b,c}'::text[]) word;
CREATE INDEX words_ours ON words (word COLLATE ours);
CREATE INDEX words_other ON words (word);
SQL
	misorder($_) for qw(words_ours words_other);
	run_pass();
	is($node->findings, '', 'a collation that is as it was makes no index due');
	$node->sql(q{UPDATE pg_collation SET collversion = '0' WHERE collname = 'ours'});
	run_pass();
	ok($node->wait_for_sql('SELECT relation FROM bgverify.findings', 'public.words_ours'),
		'one that differs from its recorded version has its indexes checked at once');

	# As if the library had changed while the server was down, and the
	# version had been refreshed at once.
	$node->sql('REINDEX INDEX words_ours');
	run_pass();
	$node->sql(q{UPDATE pg_index SET indoption = '0' WHERE indexrelid = 'words_ours'::regclass; ALTER COLLATION ours REFRESH VERSION});
	$node->restart;
	ok($node->wait_for_sql(q{SELECT count(*) FROM bgverify.findings WHERE relation = 'public.words_ours'}, 1),
		'and so has one that differs from the last look, with no pass');

	# No recheck of its finding shall come between the measurements below.
	$node->sql('DROP TABLE words');
	run_pass();
}

# The last made is checked first.  The index of "large" has over 5,000 pages,
# so that it outlasts those measurements on a machine that stalls.
$node->sql(<<'SQL');
CREATE TABLE last (i int PRIMARY KEY);
CREATE TABLE large AS SELECT generate_series(1, 100000) i;
CREATE INDEX large_i ON large (i, i, i, i, i, i, i, i, i, i) WITH (fillfactor = 10);
CREATE TABLE early (i int PRIMARY KEY);
CHECKPOINT;
SQL
my $path = $node->sql(q{SELECT pg_relation_filepath('large_i')});
my $position = "SELECT blks_scanned FROM bgverify.progress WHERE phase = 'deep checks' AND path = '$path'";
my $checked = q{SELECT last_deep_checked FROM bgverify.relations WHERE relation = 'public.%s'};

sub wait_past
{
	my ($block) = @_;
	return Bgverify::wait_until('the index', sub { my $at = $node->sql($position) || 0; $at > $block ? $at : 0 });
}

sub is_held
{
	my ($what) = @_;

	$node->wait_for_sql(q{SELECT wait_event_type, backend_xmin, xact_start, (SELECT count(*) FROM bgverify.progress) }
		  . q{FROM pg_stat_activity WHERE backend_type = 'bgverify visitor'}, 'Extension|||0');
	return is($node->sql(sprintf $checked, 'large_i'), '', "$what holds a round inside an index");
}

my $before = $node->sql($rounds);
$node->configure('bgverify.exclude_databases' => 'template0, template1', 'bgverify.cost_delay' => '20ms',
	'bgverify.cost_limit' => 10, 'bgverify.deep_interval' => '1s');
my $block = wait_past(600);
$node->configure('bgverify.deep_interval' => '1d');
$node->sql('SELECT bgverify.pause()');
is_held('a pause');
$node->sql('SELECT bgverify.resume()');
cmp_ok(wait_past(0), '>=', $block, 'it goes on from there');
my $hour = $node->sql('SELECT (extract(hour FROM now())::int + 12) % 24');
$node->configure('bgverify.window' => "$hour:00-$hour:01");
is_held('the window');

# A busy machine only makes these slower.
sub rate
{
	my $from = wait_past(0);
	my $started = time;
	my $to = wait_past($from + 300);

	return ($to - $from) / (time - $started);
}
$node->configure('bgverify.window' => '');
cmp_ok(rate(), '<', 580, 'it obeys the throttle of 500 pages a second');
$node->sql('SELECT bgverify.start_pass()');
$node->wait_for_sql(q{SELECT count(*) FROM bgverify.progress WHERE phase = 'scanning'}, 1);
cmp_ok(rate(), '<', 290, 'and takes at most half of it beside a pass');

my $early = $node->sql(sprintf $checked, 'early');
$node->restart;
$node->configure('bgverify.cost_delay' => 0);
wait_for_round($before);
ok($early && $node->sql(sprintf $checked, 'early') eq $early, 'after a restart, it does not begin again');
ok($node->sql(sprintf $checked, $_), "but gets to $_") for qw(large_i last);

# 100,000 rows take 200 kB, and the last lacks its entry.
my $file = $node->file_of('large_i');
my $old = Bgverify::read_bytes($file, 0, -s $file);
my $check = q{SELECT detail FROM bgverify.verify_relation('large', false, deep => true)};
$node->configure('bgverify.enabled' => 'off', 'bgverify.deep_memory' => '210kB');
$node->sql('CREATE INDEX ON large ((-i)); CREATE INDEX ON large USING hash (i)');
is($node->sql_error($check), '', 'indexes that do not fit together take turns');
my $row = $node->sql('INSERT INTO large VALUES (0) RETURNING ctid');
$node->while_stopped(sub { unlink $file; Bgverify::write_bytes($file, 0, $old); unlink glob $node->data_dir . '/bgverify/{ledger,fingerprints.*}' });
$node->configure('bgverify.deep_memory' => '80kB');
like(join(',', map { $node->sql($check) } 1 .. 3), qr/^,,row \Q$row\E has no entry$/, 'a larger table is checked by shares');
like($node->sql(q{SELECT deep_missing FROM bgverify.relations WHERE relation = 'public.large'}), qr/only a share/, 'and says so');
like($node->sql($check), qr/has no entry/, 'another share does not close the finding');

done_testing();
