# repair() refuses a copy that may be the damage itself, and an error at any of
# its steps leaves the page no worse.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('refusals', conf => "bgwriter_lru_maxpages = 0\nlogging_collector = on");
$node->sql('CREATE EXTENSION pageinspect');
my $file;

sub find
{
	return $node->sql(q{SELECT id FROM bgverify.verify_relation('t', false)}) || die 'no finding';
}

# A new table whose block 0 is damaged, and in no buffer.  The statement runs
# last, so its rows have no hint bits.
sub damage_cold
{
	my ($statement) = @_;
	$node->sql('DROP TABLE IF EXISTS t');
	$file = $node->create_table('t', 500);
	$node->sql($statement // '');
	$node->while_stopped(sub { Bgverify::flip_bit($file, 0) });
	return find();
}

# The same, with a good page in its buffer.
sub damage_warm
{
	$node->sql('DROP TABLE IF EXISTS t');
	$file = $node->create_table('t', 500);
	Bgverify::flip_bit($file, 0);
	return find();
}

sub refuses
{
	my ($name, $id, $reason) = @_;
	my $page = Bgverify::read_page($file, 0);

	like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^f\|.*$reason/, "$name: refused");
	ok(Bgverify::read_page($file, 0) eq $page, "$name: the page is as it was");
	is(find(), $id, "$name: the finding stays");
	return;
}

sub distrusts
{
	my ($name, $id, $reason) = @_;
	refuses($name, $id, $reason);
	is($node->sql("SELECT repairable FROM bgverify.findings WHERE id = $id"), 'f', "$name: not repairable");
	return;
}

sub repairs
{
	my ($name, $id) = @_;
	like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^t\|/, "$name: repaired");
	is($node->sql(q{SELECT kind FROM bgverify.verify_relation('t', false)}), '', "$name: the disk is good");
	return;
}

my $read = 'SELECT count(*) FROM t';
my $ignore = 'SET ignore_checksum_failure = on';
my $line_pointers = q{SELECT count(*) FILTER (WHERE lp_flags = 1), count(*) FILTER (WHERE t_infomask & 1024 > 0)
	FROM heap_page_items(get_raw_page('t', 0))};

my $id = damage_cold();
distrusts('no copy', $id, 'neither shared buffers nor the OS cache');
like($node->sql("$ignore; SET zero_damaged_pages = on; SELECT * FROM bgverify.repair($id)"),
	qr/^f\|.*neither/, 'the settings of the caller make no copy');
$node->sql("$ignore; $read");
distrusts('an ignored checksum', $id, 'same bytes');

$node->restart;
$node->sql("SET zero_damaged_pages = on; $read");
distrusts('a zeroed buffer', $id, 'page of zeros');
$node->sql('VACUUM (DISABLE_PAGE_SKIPPING) t');
is($node->sql(q{INSERT INTO t SELECT -i, md5('') FROM generate_series(1, 200) i;
	SELECT count(*) > 0 FROM t WHERE ctid < '(1,0)'}), 't', 'the zeroed buffer takes new rows');
distrusts('a zeroed buffer in use', $id, 'may stem from the damaged page');

$id = damage_cold('BEGIN; DELETE FROM t WHERE id = 5; COMMIT');
$node->sql("$ignore; SELECT get_raw_page('t', 0)");
like($node->sql($line_pointers), qr/^120\|0$/, 'the page has no hint of the deletion');
$node->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; SELECT * FROM t WHERE ctid = \'(0,5)\'; COMMIT');
is($node->sql($line_pointers), '120|1', 'a reader sets it');
distrusts('hint bits', $id, 'may stem from the damaged page');
$node->sql('VACUUM t');
is($node->sql($line_pointers), '119|0', 'vacuum prunes the page');
distrusts('a pruned page', $id, 'may stem from the damaged page');

# However the setting was on, and though it is off again.
for my $apply (qw(reload restart))
{
	$id = damage_cold();
	$node->configure(ignore_checksum_failure => 'on');
	$node->restart if $apply eq 'restart';
	$node->sql('UPDATE t SET payload = NULL WHERE id = 1');
	$node->configure(ignore_checksum_failure => 'off');
	distrusts("a setting from a $apply", $id, 'may stem from the damaged page');
}
unlike($node->sql(q{SELECT pg_read_file('log/' || name) FROM pg_ls_logdir()}), qr/terminated by signal/,
	'the logger survives the reload');
repairs('an unchanged good buffer, after all that', damage_warm());
$node->restart;

$id = damage_warm();
Bgverify::flip_bit($file, 0);
like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^f\|.*no longer read as damaged/,
	'a page that is good again is left alone');

$id = damage_warm();
chmod 0400, $file;
refuses('a read-only file', $id, 'cannot write to file');
chmod 0, $file;
like($node->sql("SELECT * FROM bgverify.repair($id)"), qr/^f\|.*Permission denied/, 'an unreadable file: refused');
is($node->sql_error('CHECKPOINT'), '', 'checkpoints still work');
chmod 0600, $file;
is(find(), $id, 'and find nothing to write');

my $session = $node->session;
$session->{run}->('BEGIN; LOCK t IN SHARE MODE');
like($node->sql_error("SET lock_timeout = '50ms'; SELECT bgverify.repair($id)"), qr/lock timeout/,
	'a lock: the repair times out');
$session->{run}->('COMMIT');
$session->{finish}->();
is(find(), $id, 'a lock: the finding stays');

my $directory = $node->data_dir . '/bgverify/evidence';
chmod 0, $directory;
repairs('no place for evidence', $id);
chmod 0700, $directory;

# The checkpointer has yet to open this other table's file.
$node->sql('CREATE TABLE unwritable AS SELECT 1 AS id');
$node->restart;
$id = damage_warm();
my $unwritable = $node->file_of('unwritable');
$node->sql('UPDATE unwritable SET id = 2');
chmod 0400, $unwritable;
like($node->sql_error("SELECT bgverify.repair($id)"), qr/checkpoint request failed/, 'a failing checkpoint is an error');
is($node->sql("SELECT id FROM bgverify.findings WHERE id = $id"), $id, 'and closes no finding');
chmod 0600, $unwritable;
$node->sql('CHECKPOINT');
is($node->verify . $node->findings, 'clean', 'the next checkpoint mends the page');

# Holds the checkpointer, cancels the repair that waits for it, and crashes.
$id = damage_warm();
my $contents = $node->sql('TABLE t');
my $checkpointer = $node->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'});
my $waiting = q{FROM pg_stat_activity WHERE wait_event = 'CheckpointStart'};
$session = $node->session;
kill 'STOP', $checkpointer;
$session->{send}->("SELECT bgverify.repair($id)");
$node->wait_for_sql("SELECT count(*) = 1 $waiting");
is($node->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass}), 0, 'no lock is held meanwhile');
$node->sql("SELECT pg_cancel_backend(pid) $waiting");
like($session->{run}->(''), qr/canceling statement/, 'a repair can be cancelled');
$session->{finish}->();
is(find(), $id, 'which closes no finding');
$node->sql('UPDATE unwritable SET id = 3');
kill 'KILL', $checkpointer;
$node->wait_for_sql("SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'checkpointer' AND pid <> $checkpointer");
is($node->sql('TABLE t'), $contents, 'after a crash, the logged page brings the rows back');
is($node->verify . $node->findings, 'clean', 'and the disk is good');

# Without checksums the server reads a page of bad structure, whatever is set.
$node->while_stopped(
	sub { PostgreSQL::Test::Utils::system_or_bail('pg_checksums', '-N', '--disable', $node->data_dir) });
my $past_the_page = pack 'L', 8100 | 1 << 15 | 4000 << 17;
$node->sql($read);
Bgverify::write_bytes($file, 24, $past_the_page);
repairs('bad structure under a good buffer', find());
$node->while_stopped(sub { Bgverify::write_bytes($file, 24, $past_the_page) });
$node->sql(q{SELECT get_raw_page('t', 0)});
distrusts('a buffer of bad structure', find(), 'fails the structure checks');

done_testing();
