# After a checkpoint, the pages that the WAL names are there, and no older.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('fresh', conf => "wal_keep_size = 0\nbgverify.pass_interval = 1d");

sub metric
{
	my ($column) = @_;
	return $node->sql("SELECT $column FROM bgverify.metrics");
}

# Drops a table, and sees that its findings go with it.
sub drop
{
	my ($table) = @_;
	$node->sql("DROP TABLE $table");
	is($node->verify, 'clean', "clean again without $table");
	return;
}

# Lets a checkpoint write what the statement changes, and takes the write back.
sub lose_write
{
	my ($file, $block, $sql, $stop_mode) = @_;
	my $old = Bgverify::read_page($file, $block);

	$node->sql($sql);
	$node->stop($stop_mode // 'fast');
	Bgverify::write_page($file, $block, $old);
	$node->start;
	return;
}

my $file = $node->create_table('updated');
is($node->verify, 'clean', 'a new table is clean');
cmp_ok(metric('fresh_pages_verified_total'), '>', (-s $file) / 8192,
	'a caller catches up while passes are off');
is(metric('wal_verified_ratio, fresh_pages_verified_ratio'), '1|1', 'nothing was skipped');

$node->sql(q{UPDATE updated SET payload = 'kept' WHERE ctid = '(2,1)'});
$node->restart;
is($node->verify, 'clean', 'a write that arrives is no finding');

lose_write($file, 3, q{DELETE FROM updated WHERE ctid = '(3,1)'});
$node->verify;
is($node->findings, 'error|lost_write|public.updated|3|3', 'a lost write is found after a restart');
drop('updated');

$file = $node->create_table('grown');
$node->verify;
my $blocks = (-s $file) / 8192;
$node->sql(q{INSERT INTO grown SELECT i, 'new' FROM generate_series(20001, 25000) i});
my $last = $node->sql('SELECT max((ctid::text::point)[0]) FROM grown');
$node->while_stopped(sub { truncate $file, $blocks * 8192 or die $! });
$node->verify;
is($node->findings, "error|file_size|public.grown|$blocks|$last", 'lost growth is found');
like($node->findings('detail'), qr/the WAL shows/, 'with the WAL as its proof');
$node->verify;
unlike($node->findings('detail'), qr/written over/, 'which holds while the file is short');
drop('grown');

$node->sql('CREATE TABLE unseen AS SELECT generate_series(1, 5000) i');
$file = $node->file_of('unseen');
$node->while_stopped(sub { Bgverify::write_page($file, $_, "\0" x 8192) for 4, 5 });
$node->verify;
is($node->findings, 'error|zeroed_page|public.unseen|4|5', 'zeros where no pass has been');
drop('unseen');

$file = $node->create_table('crashed');
lose_write($file, 3, q{DELETE FROM crashed WHERE ctid = '(3,1)'; CHECKPOINT}, 'immediate');
$node->verify;
is($node->findings, 'error|lost_write|public.crashed|3|3', 'a lost write is found after a crash');
drop('crashed');

$file = $node->create_table('recycled');
$node->verify;
lose_write($file, 3, q{DELETE FROM recycled WHERE ctid = '(3,1)'; SELECT pg_switch_wal()});
$node->verify;
is($node->findings, 'error|lost_write|public.recycled|3|3', 'and when its segment was recycled');
drop('recycled');

# Changed again since the checkpoint, so its newest record proves nothing yet.
$file = $node->create_table('busy');
my $old = Bgverify::read_page($file, 3);
$node->sql(q{DELETE FROM busy WHERE ctid = '(3,1)'; CHECKPOINT; DELETE FROM busy WHERE ctid = '(3,2)'});
Bgverify::write_page($file, 3, $old);
$node->verify;
is($node->findings, 'error|lost_write|public.busy|3|3', 'a busy page is held to its earlier record');
drop('busy');

my %indexes = (
	btree => 'i', hash => 'i', gist => 'p', spgist => 'p', brin => 'i', gin => 'a');
for my $method (sort keys %indexes)
{
	my $rows = 'SELECT i, point(i, i) p, ARRAY[i] a FROM generate_series';

	$node->sql("CREATE TABLE indexed AS $rows(1, 50) i;"
		  . "CREATE INDEX idx ON indexed USING $method ($indexes{$method}); CHECKPOINT");
	$file = $node->file_of('idx');
	my $before = Bgverify::read_bytes($file, 0, -s $file);
	$node->sql("INSERT INTO indexed $rows(51, 60) i");
	$node->while_stopped(sub { Bgverify::write_bytes($file, 0, $before) });
	$node->verify;
	is($node->findings('kind, relation') =~ s/\n.*//sr, 'lost_write|public.idx', "in a $method index");
	drop('indexed');
}

# The rest runs in the background, with no pass.
$node->configure('bgverify.enabled' => 'on', 'bgverify.cost_delay' => '50ms');
$file = $node->create_table('watched', 2000);
$node->wait_for_sql('SELECT wal_lag_bytes = 0 AND fresh_pages_verified_total > 0 FROM bgverify.metrics');
my $passes = metric('passes_total');

$node->sql('SELECT bgverify.pause()');
$node->sql(q{DELETE FROM watched WHERE ctid IN ('(3,1)', '(7,1)'); CHECKPOINT});
Bgverify::flip_bit($file, 7);
$node->sql('SELECT bgverify.resume()');
$node->wait_for_sql('SELECT count(*) > 0 FROM bgverify.findings');
is($node->findings, 'error|checksum|public.watched|7|7', 'a bad write is found after its checkpoint');
is(metric('passes_total'), $passes, 'without a pass');
Bgverify::flip_bit($file, 7);
is($node->verify, 'clean', 'and closes when it is mended');

# Idle, it reads nothing.
$node->sql('CHECKPOINT');
$node->wait_for_sql('SELECT wal_lag_bytes + fresh_pages_pending = 0 FROM bgverify.metrics');
my $sweeper = $node->worker_pid('sweeper');
my $reads = sub { join ' ', PostgreSQL::Test::Utils::slurp_file("/proc/$sweeper/io") =~ /^(?:rchar|read_bytes): (\d+)/mg };
my $beat = sub {
	my $since = $node->sql('SELECT now()');
	$node->wait_for_sql("SELECT now() - make_interval(secs => heartbeat_age_seconds) > '$since'::timestamptz + '1s' FROM bgverify.metrics");
};
$beat->();
my $read = $reads->();
$beat->();
is($reads->(), $read, 'an idle server causes no reads');

$node->configure('bgverify.enabled' => 'off', 'bgverify.cost_delay' => 0,
	'bgverify.exclude_databases' => 'postgres');
lose_write($file, 4, q{DELETE FROM watched WHERE ctid = '(4,1)'});
is($node->verify, 'clean', 'an excluded database is left out');

$node->configure('bgverify.exclude_databases' => '', 'bgverify.follow_wal' => 'off');
$node->sql('DROP TABLE watched');
$file = $node->create_table('unfollowed');
lose_write($file, 3, q{DELETE FROM unfollowed WHERE ctid = '(3,1)'});
is($node->verify, 'clean', 'with follow_wal off, nothing can tell');
is(metric('wal_verified_bytes_total, wal_lag_bytes'), '0|0', 'and no WAL is followed');

done_testing();
