# A finding closes by itself only on proof that nothing is lost.  Damage that
# was written over, or copied into a new file, waits for resolve().
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my $node = Bgverify->launch('closing', conf => <<'CONF');
bgwriter_lru_maxpages = 0
max_prepared_transactions = 1
CONF
$node->sql(q{SET allow_in_place_tablespaces = on; CREATE TABLESPACE other LOCATION ''});

sub zero { return Bgverify::write_page($_[0], $_[1], "\0" x PAGE) }

sub create
{
	my ($table) = @_;
	$node->sql(<<"SQL");
CREATE TABLE $table (id int PRIMARY KEY, name varchar(40)) WITH (fillfactor = 80);
INSERT INTO $table SELECT i, md5(i::text) FROM generate_series(1, 2000) i;
CREATE INDEX ${table}_name ON $table (name);
CHECKPOINT;
SQL
	return $node->file_of($table);
}

# Runs a pass, and returns the id of the relation's one finding.
sub find
{
	my ($relation, $kind) = @_;
	$node->verify;
	my ($id, $found) = split /\|/,
	  $node->sql("SELECT id, kind FROM bgverify.findings WHERE relation = 'public.$relation'");
	is($found, $kind, "$relation: found");
	return $id;
}

# Damages a relation that a pass has seen, and that no buffer holds.
sub damage_cold
{
	my ($relation, $kind, $damage) = @_;
	my $file = $node->file_of($relation);
	$node->verify;
	$node->while_stopped(sub { $damage->($file) });
	return find($relation, $kind);
}

sub zero_cold { return damage_cold($_[0], 'zeroed_page', sub { zero($_[0], 3) }) }
sub flip_cold { return damage_cold($_[0], 'checksum', sub { Bgverify::flip_bit($_[0], 3) }) }

sub closes
{
	my ($name, $id, $reason) = @_;
	$node->verify;
	return is($node->sql("SELECT closed_reason FROM bgverify.finding_history WHERE id = $id"),
		$reason, "$name: $reason");
}

sub stays_on_disk
{
	my ($name, $id) = @_;
	$node->verify for 1, 2;
	return like($node->sql_error("SELECT bgverify.resolve($id)"),
		qr/damage of finding $id is still on disk/, "$name: stays open, and cannot be resolved");
}

sub waits_for_resolve
{
	my ($name, $id, $what_happened) = @_;
	$node->verify for 1, 2;
	my ($detail, $advice) =
	  split /\|/, $node->sql("SELECT detail, advice FROM bgverify.findings WHERE id = $id");
	like($detail, qr/has since been $what_happened/, "$name: stays open, and says why");
	my ($command) = ($advice // '') =~ /Compare .* run: (.*)/;
	$node->sql($command // 'SELECT');
	closes($name, $id, 'resolved');
	return is($node->findings, '', "$name: and is not found again");
}

# The server writes to block 3 of a table that has lost it.
sub refill
{
	my ($table) = @_;
	my $map = $node->file_of($table) . '_fsm';
	$node->while_stopped(sub { unlink $map });
	return $node->sql("VACUUM (DISABLE_PAGE_SKIPPING, TRUNCATE off) $table; "
		  . "INSERT INTO $table SELECT -i, md5('') FROM generate_series(1, 300) i");
}

# The user gives up the rows, or has them computed again.
create($_) for qw(dropped truncated prepared rolled_back indexed);
$node->sql('CREATE MATERIALIZED VIEW computed AS SELECT id FROM indexed; CHECKPOINT');
my $id = zero_cold('dropped');
$node->sql(q{BEGIN; DROP TABLE dropped; SELECT bgverify.verify_cluster(false); ROLLBACK});
stays_on_disk('a drop that is rolled back', $id);
$node->sql('DROP TABLE dropped');
closes('a drop', $id, 'dropped');

$id = zero_cold('truncated');
$node->sql(q{BEGIN; TRUNCATE truncated; SELECT bgverify.verify_relation('truncated', false); ROLLBACK});
stays_on_disk('a truncation that is rolled back', $id);
$node->sql('TRUNCATE truncated; INSERT INTO truncated VALUES (1)');
$node->restart;
closes('a truncation', $id, 'dropped');

$id = zero_cold('prepared');
$node->sql(q{BEGIN; TRUNCATE prepared; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'});
closes('a truncation in two phases', $id, 'dropped');

$id = zero_cold('rolled_back');
$node->sql('BEGIN; SAVEPOINT s; TRUNCATE rolled_back; ROLLBACK TO s; CLUSTER rolled_back USING rolled_back_pkey; COMMIT');
waits_for_resolve('a rewrite after a truncation that did not count', $id, 'rewritten');

$id = zero_cold('computed');
$node->sql('VACUUM FULL computed');
closes('a copied materialized view', $id, '');
$node->sql('REFRESH MATERIALIZED VIEW computed');
closes('a refresh', $id, 'dropped');

$id = zero_cold('indexed_name');
$node->sql('ALTER TABLE indexed ALTER name TYPE varchar(80)');
stays_on_disk('an index whose file passes to another', $id);
$node->sql('ALTER INDEX indexed_name SET TABLESPACE other');
closes('a moved index', $id, '');
$node->sql('REINDEX (TABLESPACE pg_default) INDEX indexed_name');
closes('a rebuilt index', $id, 'dropped');

# The loss is copied into a new file.
create($_) for qw(discarded moved);
$id = flip_cold('discarded');
$node->sql('SET zero_damaged_pages = on; VACUUM FULL discarded');
cmp_ok($node->sql('SELECT count(*) FROM discarded'), '<', 2000, 'rows are gone');
$node->restart;
waits_for_resolve('zero_damaged_pages and a rewrite', $id, 'rewritten');

$id = zero_cold('moved');
$node->sql('ALTER TABLE moved SET TABLESPACE other');
stays_on_disk('a moved table', $id);
$node->sql('VACUUM FULL moved');
like($node->sql_error("SELECT bgverify.resolve($id, repeat('x', 300))"), qr/note is longer/, 'a note has a limit');
$node->sql("SELECT bgverify.resolve($id, 'the rows were ''old''')");
is($node->sql("SELECT closed_reason, note FROM bgverify.finding_history WHERE id = $id"),
	"resolved|the rows were 'old'", 'history keeps the note');
like($node->sql_error("SELECT bgverify.resolve($id)"), qr/no open finding/, 'once is enough');
like($node->sql_error('CREATE ROLE watcher IN ROLE pg_monitor; SET ROLE watcher; SELECT bgverify.resolve(1)'),
	qr/permission denied/, 'a monitor may not resolve');

$node->sql(q{CREATE TABLE toasted (id int, body text); ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL;
	INSERT INTO toasted SELECT i, repeat('x', 9000) FROM generate_series(1, 20) i; CHECKPOINT});
my $file = $node->file_of($node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'toasted'}));
$node->verify;
$node->while_stopped(sub { zero($file, 3) });
$node->verify;
$id = $node->findings('id');
$node->sql('ALTER TABLE toasted ALTER body TYPE text USING NULL');
waits_for_resolve('a replaced TOAST table', $id, 'rewritten');

# The server writes over the damage.
create($_) for qw(ignored hinted unchecked reused early by_hand);
$id = flip_cold('ignored');
$node->sql(q{SET ignore_checksum_failure = on; DELETE FROM ignored WHERE ctid = '(3,9)'; CHECKPOINT});
$node->restart;
waits_for_resolve('ignore_checksum_failure and a change', $id, 'written over');

# Within one checkpoint cycle, a hint leaves the page's LSN as it is.
$file = $node->file_of('hinted');
$node->sql(q{BEGIN; DELETE FROM hinted WHERE ctid = '(3,9)'; ROLLBACK;
	CREATE TABLE filler AS SELECT generate_series(1, 600000)});
$node->sql('CREATE EXTENSION pg_prewarm; SELECT pg_prewarm(\'filler\') FROM generate_series(1, 8)');
Bgverify::flip_bit($file, 3);
$id = find('hinted', 'checksum');
my $lsn = Bgverify::read_bytes($file, 3 * PAGE, 8);
$node->sql('SET ignore_checksum_failure = on; SELECT count(*) FROM hinted; CHECKPOINT');
ok(Bgverify::read_bytes($file, 3 * PAGE, 8) eq $lsn, 'the page keeps its LSN');
waits_for_resolve('ignore_checksum_failure and a hint', $id, 'written over');

$id = flip_cold('unchecked');
$node->while_stopped(sub { system_or_bail(qw(pg_checksums -N --disable), $node->data_dir) });
stays_on_disk('checksums are turned off', $id);
$node->sql('DROP TABLE unchecked');
$node->while_stopped(sub { system_or_bail(qw(pg_checksums -N --enable), $node->data_dir) });

$id = zero_cold('reused');
refill('reused');
$node->sql('CHECKPOINT');
waits_for_resolve('new rows in a zeroed page', $id, 'written over');

$file = $node->file_of('early');
$node->while_stopped(sub { zero($file, 3) });
refill('early');
$id = find('early', 'zeroed_page');
$node->sql('CHECKPOINT');
waits_for_resolve('new rows before the first look', $id, 'written over');

$id = flip_cold('by_hand');
$file = $node->file_of('by_hand');
$node->while_stopped(sub { zero($file, 3) });
closes('a bad page that is zeroed', $id, 'merged');
is($node->findings, 'error|zeroed_page|public.by_hand|3|3', 'its loss has a finding');
$node->sql('DROP TABLE by_hand');

# A file is cut while its last page is dirty.
$file = create('cut');
$node->verify;
my $whole = Bgverify::read_bytes($file, 0, -s $file);
$node->sql('INSERT INTO cut VALUES (0)');
truncate $file, 5 * PAGE or die "$file: $!";
$id = find('cut', 'file_size');
$node->sql('CHECKPOINT');
is(-s $file, length $whole, 'the checkpoint restores its size');
stays_on_disk('a hole in place of the tail', $id);
$node->while_stopped(sub { Bgverify::write_bytes($file, 0, substr $whole, 0, -PAGE) });
closes('the hole is filled from a copy', $id, 'verified');

# Damage under a good buffer, which is either written or evicted first.
my %faults = (
	zeroed_page => sub { zero($_[0], 3) },
	lost_write => sub {
		my $old = Bgverify::read_page($_[0], 3);
		$node->sql("DELETE FROM $_[1] WHERE ctid = '(3,5)'; CHECKPOINT");
		Bgverify::write_page($_[0], 3, $old);
	},
	checksum => sub { Bgverify::flip_bit($_[0], 3) });
for my $kind (sort keys %faults)
{
	my $table = "good_$kind";
	$faults{$kind}->(create($table), $table);
	$id = find($table, $kind);
	$node->sql("UPDATE $table SET name = 'x' WHERE ctid = '(3,9)'");
	$node->restart;
	closes("$kind, written from a good buffer", $id, 'verified');
	next if $kind eq 'checksum';

	# No recheck sees the moment between the eviction and the write.
	$table = "evicted_$kind";
	$faults{$kind}->(create($table), $table);
	$id = find($table, $kind);
	$node->sql('SELECT bgverify.pause()');
	refill($table);
	$node->sql("UPDATE $table SET name = 'x' WHERE ctid = '(3,9)'; CHECKPOINT; SELECT bgverify.resume()");
	waits_for_resolve("$kind, written after its eviction", $id, 'written over');
}
Bgverify::flip_bit(create('rescued'), 3);
$id = find('rescued', 'checksum');
$node->sql('VACUUM FULL rescued');
closes('a rewrite from a good buffer', $id, 'dropped');

# A finding follows its database to another tablespace.
$node->sql('CREATE DATABASE app');
$file = $node->create_table('t', 2000, 'app');
$node->while_stopped(sub { zero($file, 3) });
$id = find('t', 'zeroed_page');
$node->sql('ALTER DATABASE app SET TABLESPACE other');
stays_on_disk('a moved database', $id);
like($node->findings('id, path'), qr{^$id\|pg_tblspc/\S+$}, 'the finding has the new path');
$node->sql('VACUUM FULL t', 'app');
waits_for_resolve('a finding in another database', $id, 'rewritten');

done_testing();
