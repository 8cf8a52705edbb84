# repair() changes nothing that the server cannot write, logs nothing whose WAL
# differs from its page, and claims only what it has read back.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

use constant PAGE => Bgverify::PAGE;
use constant SEGMENT => 2**30;

my $module = Bgverify::build_support();
my $node = Bgverify->launch('primary', conf => "bgwriter_lru_maxpages = 0\nbgverify.read_mode = cached");

sub find
{
	my ($relation, $kind) = @_;
	return $node->sql("SELECT max(id) FROM bgverify.verify_relation('$relation', false) WHERE kind = '$kind'")
	  || die "no $kind finding in $relation";
}

sub repair
{
	my ($id) = @_;
	return $node->sql("SELECT * FROM bgverify.repair($id)");
}

# Stops the checkpointer and starts a repair.  Returns the repair's session and
# process, once it has dirtied its buffers, and the checkpointer.
sub start_repair
{
	my ($id) = @_;
	my $checkpointer = $node->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'});
	my $session = $node->session;
	my $pid = $session->{run}->('SELECT pg_backend_pid()');

	kill 'STOP', $checkpointer;
	$session->{send}->("SELECT * FROM bgverify.repair($id)");
	$node->wait_for_sql("SELECT wait_event = 'CheckpointStart' FROM pg_stat_activity WHERE pid = $pid");
	return ($session, $pid, $checkpointer);
}

# Values are drawn between a sequence's repair and its checkpoint.
my $standby = $node->launch_standby('standby');
$node->sql(q{CREATE SEQUENCE s; SELECT nextval('s'); CHECKPOINT; CREATE TABLE drawn (n bigint)});
Bgverify::flip_bit($node->file_of('s'), 0);
my ($session, $pid, $checkpointer) = start_repair(find('s', 'checksum'));
$node->sql(q{INSERT INTO drawn SELECT nextval('s') FROM generate_series(1, 10)});
kill 'CONT', $checkpointer;
like($session->{run}->(''), qr/^t\|Wrote/, 'a sequence is repaired');
$session->{finish}->();
is($node->verify . $node->findings, 'clean', 'and the disk is good');
$node->wait_for_catchup($standby);
$standby->promote;
is($standby->sql(q{SELECT nextval('s') > (SELECT max(n) FROM drawn)}), 't', 'a promoted standby repeats no value');
$standby->stop;

# A session loses one of bgverify's hooks, and then reads past a bad checksum.
$node->sql('CREATE EXTENSION pageinspect');
$node->sql("CREATE FUNCTION remove_hook(text, text) RETURNS void AS '$module' LANGUAGE C");
my $file = $node->create_table('t', 500);
my $change = q{SELECT FROM t WHERE ctid = '(0,1)' FOR UPDATE};
for my $hook (qw(assign check))
{
	my $remove = "SELECT remove_hook('ignore_checksum_failure', '$hook')";

	$node->while_stopped(sub { Bgverify::flip_bit($file, 0) });
	my $id = find('t', 'checksum');
	$node->sql("$remove; SET ignore_checksum_failure = on; $change");
	like(repair($id), qr/^f\|.*may stem from the damaged page/, "a lenient read is noticed without the $hook hook");
}

# Here the buffer is good, but only strict reads prove it.
for my $hook (qw(assign check), undef)
{
	$node->sql('DROP TABLE t');
	$file = $node->create_table('t', 500);
	$node->restart;
	$node->sql(q{SELECT get_raw_page('t', 0)});
	Bgverify::flip_bit($file, 0);
	my $id = find('t', 'checksum');
	my $remove = $hook ? "SELECT remove_hook('zero_damaged_pages', '$hook');" : '';

	$node->sql($change);
	like($node->sql("$remove SELECT * FROM bgverify.repair($id)"),
		$hook ? qr/^f\|.*may stem from the damaged page/m : qr/^t\|/,
		$hook ? "the proof lapses without the $hook hook" : 'it holds with both');
}

# So many findings are open that two zeroed pages, far apart, become one.
$node->sql('CREATE TABLE noise ()');
my $noise = $node->file_of('noise');
$file = $node->create_table('zeroed', 2000);
Bgverify::write_page($noise, 200 * $_, pack('a16384', 'bad') x 100) for 0 .. 100;
$node->verify;
Bgverify::write_page($file, $_, "\0" x PAGE) for 2, 9;
my $id = find('zeroed', 'zeroed_page');
is($node->sql("SELECT first_block, last_block FROM bgverify.findings WHERE id = $id"), '2|9', 'a merged finding');

# The storage drops one of the repair's writes.
($session, $pid, $checkpointer) = start_repair($id);
kill 'STOP', $pid;
kill 'CONT', $checkpointer;
$node->sql('CHECKPOINT');
Bgverify::write_page($file, 9, "\0" x PAGE);
kill 'CONT', $pid;
like($session->{run}->(''), qr/^f\|Block 9 .*still reads as damaged/, 'its pages are read again');
$session->{finish}->();
like(repair($id), qr/^t\|Wrote 1 page/, 'and it is repaired once they stay');
$node->sql('DROP TABLE noise');
$node->verify;

# Two segments, sparse.  Pages hold the same bytes in both, so checksums are off.
$node->sql('CREATE TABLE large AS SELECT 1 AS id; CREATE SEQUENCE ahead');
$file = $node->file_of('large');
my $sequence = $node->file_of('ahead');
$node->while_stopped(
	sub {
		system_or_bail(qw(pg_checksums -N --disable), $node->data_dir);
		copy($file, "$file.1") or die "$file: $!";
		truncate $file, SEGMENT or die "$file: $!";
		Bgverify::write_bytes($sequence, 0, pack 'L', 99);
	});
$node->sql(q{SELECT get_raw_page('large', 131072), get_raw_page('ahead', 0)});
Bgverify::write_bytes($_, 12, pack 'S', 9000) for "$file.1", $sequence;
$id = find('large', 'header');

sub refuses
{
	my ($name, $finding, $reason) = @_;
	like(repair($finding), qr/^f\|.*$reason/, "$name: refused");
	is($node->sql_error('CHECKPOINT'), '', "$name: checkpoints still work");
	return;
}

for my $size (SEGMENT - PAGE, SEGMENT + PAGE)
{
	truncate $file, $size or die "$file: $!";
	refuses("an earlier segment of $size bytes", $id, 'is not exactly full');
}
truncate $file, SEGMENT or die "$file: $!";
chmod 0400, $file;
refuses('a read-only earlier segment', $id, 'cannot write to file');
chmod 0600, $file;
rename $file, "$file.away" or die "$file: $!";
refuses('a missing earlier segment', $id, 'cannot write to file');
rename "$file.away", $file or die "$file: $!";
like(repair($id), qr/^t\|Wrote/, 'with a whole earlier segment, the page is repaired');
refuses('a buffer that is ahead of WAL', find('ahead', 'header'), 'past the end of WAL');

done_testing();
