# Ways in which lost rows could pass for mended, and their opposites: findings
# that must close though the server has written their pages.
use strict;
use warnings;

use Bgverify;
use File::Copy qw(copy);
use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;

use constant PAGE => Bgverify::PAGE;

my $node = Bgverify->launch('closes', conf => <<'CONF');
bgwriter_lru_maxpages = 0
max_prepared_transactions = 1
allow_in_place_tablespaces = on
CONF
$node->sql(q{CREATE TABLESPACE other LOCATION ''});

sub zero { return Bgverify::write_page($_[0], $_[1], "\0" x PAGE) }

sub create
{
	my ($table, $kind) = @_;
	$node->sql(<<"SQL");
CREATE @{[ $kind // '' ]} TABLE $table (id int, name varchar(40));
INSERT INTO $table SELECT i, md5(i::text) FROM generate_series(1, 2000) i;
CHECKPOINT;
SQL
	return $node->file_of($table);
}

sub refill
{
	my ($table) = @_;
	return $node->sql("VACUUM (TRUNCATE off) $table; INSERT INTO $table SELECT -i, md5('') FROM generate_series(1, 300) i");
}

sub check
{
	my ($relation) = @_;
	return $node->sql("SELECT kind, detail ~ 'has since been' FROM bgverify.verify_relation('$relation', false)");
}

sub drop { return $node->sql("DROP TABLE $_[0]") }

# A bad page loses its good copy, and is then zeroed by hand.
for my $kind ('', 'UNLOGGED')
{
	my $file = create('by_hand', $kind);
	$node->restart;
	$node->sql('SELECT count(*) FROM by_hand');
	$node->restart;
	$node->sql('SELECT count(*) FROM by_hand; SELECT bgverify.pause()');
	Bgverify::flip_bit($file, 3);
	is(check('by_hand'), 'checksum|f', "$kind table: a bad page");
	$node->while_stopped(sub { zero($file, 3); unlink "${file}_fsm" });
	refill('by_hand');
	$node->restart;
	is(check('by_hand'), 'checksum|t', "$kind table: zeroing it and adding rows closes nothing");
	drop('by_hand');
}
$node->sql('SELECT bgverify.resume()');

my $file = create('older');
$node->verify;
my $old_page = Bgverify::read_page($file, 3);
$node->sql(q{DELETE FROM older WHERE ctid = '(3,1)'; CHECKPOINT});
my $new_page = Bgverify::read_page($file, 3);
$node->while_stopped(sub { Bgverify::flip_bit($file, 3) });
is(check('older'), 'checksum|f', 'a bad page that has changed since the last pass');
Bgverify::write_page($file, 3, $old_page);
is(check('older'), 'checksum|t', 'an older version closes nothing');
Bgverify::write_page($file, 3, $new_page);
is(check('older'), '', 'the right one does');

$file = create('twice');
$node->verify;
$node->while_stopped(sub { zero($file, 3); unlink "${file}_fsm" });
check('twice');
refill('twice');
$node->sql('CHECKPOINT');
is(check('twice'), 'zeroed_page|t', 'a zeroed page is written over');
my $refilled = Bgverify::read_page($file, 3);
zero($file, 3);
check('twice');
like($node->sql('SELECT r.* FROM bgverify.findings, bgverify.repair(id) r'), qr/^f\|.*written over/,
	'to repair a second fault does not undo the first');
Bgverify::write_page($file, 3, $refilled);
is(check('twice'), 'zeroed_page|t', 'nor does putting that page back by hand');
$node->while_stopped(sub { $node->set_standby_mode });
is(check('twice'), 'zeroed_page|t', 'on a node that has become a standby too');
$node->promote;
drop('twice');

create('indexed');
$node->sql('CREATE INDEX moved ON indexed (name); CHECKPOINT');
$file = $node->file_of('moved');
$node->verify;
$node->while_stopped(sub { zero($file, 3) });
check('moved');
$node->sql(<<'SQL');
ALTER INDEX moved SET TABLESPACE other;
BEGIN; TRUNCATE indexed; ROLLBACK;
BEGIN; ALTER INDEX moved SET TABLESPACE pg_default; ROLLBACK;
ALTER TABLE indexed ALTER name TYPE varchar(80);
SQL
$node->verify;
like($node->findings('kind, relation, path'), qr{^zeroed_page\|public.moved\|pg_tblspc/\S+$},
	'a finding follows its index through a move and a new OID');
$node->sql('TRUNCATE indexed');
$node->stop('immediate');
$node->start;
is($node->verify . $node->findings, 'clean', 'a truncation counts, with a crash just after it');

$node->sql('CREATE UNLOGGED TABLE reset (id int PRIMARY KEY); CREATE TABLE empty (id int); CHECKPOINT');
$file = $node->file_of('reset_pkey') . '_init';
$node->verify;
$node->while_stopped(sub { zero($file, 0) });
is(check('reset'), 'zeroed_page|f', 'the init fork of an index is no map');
drop('reset');
$file = $node->file_of('empty');
$node->while_stopped(sub { unlink $file });
$node->verify for 1, 2;
is($node->findings('kind'), 'missing_file', 'the file of an empty table');
append_to_file($file, '');
is($node->verify . $node->findings, 'clean', 'closes with an empty one');

# Damage to a page that was never used, and to one that has since been.
$file = create('padded');
$node->while_stopped(sub { zero($file, $_) for 17, 18; unlink "${file}_fsm" });
$node->verify;
Bgverify::flip_bit($file, 18);
is(check('padded'), 'checksum|f', 'a flipped bit in a page of zeros');
Bgverify::flip_bit($file, 18);
is(check('padded'), '', 'closes when it is zero again');
refill('padded');
$node->while_stopped(sub { Bgverify::flip_bit($file, 17) });
check('padded');
zero($file, 17);
isnt(check('padded'), '', 'a page that got rows after the last pass does not');
drop('padded');

# Lost writes that good buffers make up for.
$node->sql(q{CREATE SEQUENCE counter; SELECT nextval('counter'); CHECKPOINT});
$file = $node->file_of('counter');
$old_page = Bgverify::read_page($file, 0);
$node->sql(q{SELECT setval('counter', 1000); CHECKPOINT});
Bgverify::write_page($file, 0, $old_page);
is(check('counter'), 'lost_write|f', 'a sequence');
$node->sql(q{SELECT nextval('counter'); CHECKPOINT});
is(check('counter'), '', 'closes once it is written from its buffer');

$file = create('long');
my $old_pages = Bgverify::read_bytes($file, 0, -s $file);
$node->sql('DELETE FROM long WHERE id % 50 = 0; CHECKPOINT');
Bgverify::write_bytes($file, 0, $old_pages);
is(check('long'), 'lost_write|f', 'a long run of pages');
$node->sql('BEGIN; SELECT FROM long WHERE id % 50 = 1 FOR UPDATE; COMMIT; CHECKPOINT');
is(check('long'), '', 'likewise, though its deleted rows have been pruned');
$old_page = Bgverify::read_page($file, 3);
$node->sql(q{DELETE FROM long WHERE ctid = '(3,7)'; CHECKPOINT});
Bgverify::write_page($file, 3, $old_page);
check('long');
$node->restart;
$node->sql('UPDATE long SET name = NULL; VACUUM long; CHECKPOINT');
is(check('long'), 'lost_write|t', 'but not if a deleted row has come back, and moved');
drop('long');

$node->sql('DELETE FROM older WHERE id > 500; VACUUM (TRUNCATE off) older; CHECKPOINT; VACUUM older');
$node->sql(q{BEGIN; LOCK older; PREPARE TRANSACTION 'lock'});
is($node->verify, 'clean', 'a locked table that vacuum has just truncated');

# Files that a start needs.
$node->sql(q{SELECT pg_create_physical_replication_slot('kept'); CHECKPOINT});
$file = $node->data_dir . '/pg_replslot/kept/state';
Bgverify::write_bytes($file, 0, Bgverify::read_bytes($file, 0, 1) ^ "\x01");
$node->verify;
like($node->findings('detail'), qr/magic number/, "a slot's magic number, which its CRC leaves out");
remove_tree($node->data_dir . '/pg_replslot/kept');
$node->stop('immediate');
$node->start;
$node->verify for 1, 2;
like($node->findings('kind, advice'), qr/^cluster_file\|.*resolve/, 'a slot that a start has forgotten stays open');
$node->sql(q{SELECT bgverify.resolve(id) FROM bgverify.findings; ROLLBACK PREPARED 'lock'; CHECKPOINT});

$file = $node->data_dir . '/pg_xact/0000';
my $statuses = Bgverify::read_page($file, 0);
unlink $file;
$node->verify;
zero($file, 0);
$node->verify;
is($node->findings('kind'), 'commit_log', 'a commit log of zeros closes nothing');
Bgverify::write_page($file, 0, $statuses);
is($node->verify . $node->findings, 'clean', 'the real one does');

$node->sql('CREATE DATABASE unlisted');
Bgverify::flip_bit($node->create_table('t', 1000, 'unlisted'), 1);
$node->verify;
$node->sql(q{DELETE FROM pg_database WHERE datname = 'unlisted'});
$node->verify;
is($node->findings('kind'), 'checksum', 'a database that the catalog has lost is not dropped');
$node->stop;

# A segment that lacks just its last block.
$node = Bgverify->launch('segments', checksums => 0, conf => 'bgverify.read_mode = cached');
$file = create('large');
$node->while_stopped(
	sub {
		copy($file, "$file.1") or die "$file: $!";
		truncate $file, 2**30 - PAGE or die "$file: $!";
	});
is(check('large'), 'file_size|f', 'a segment that is one block short');
truncate $file, 2**30 or die "$file: $!";
is(check('large'), 'file_size|t', 'padding closes nothing');

done_testing();
