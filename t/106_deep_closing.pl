# A deep finding closes when it is mended, and not when it merely no longer shows.
use strict;
use warnings;

use Bgverify;
use Pages;
use Test::More;

my $node = Bgverify->launch('closing', checksums => 0, conf => "bgverify.follow_wal = off\nautovacuum = off");
$node->sql(<<'SQL');
CREATE EXTENSION pg_surgery;
CREATE TABLE dup (id int, v int);
CREATE INDEX dup_i ON dup (id);
INSERT INTO dup VALUES (1, 1), (1, 2), (2, 3);
UPDATE dup SET v = 0 WHERE v = 2;
UPDATE pg_index SET indisunique = true WHERE indexrelid = 'dup_i'::regclass;
CREATE TABLE chunk (body text);
ALTER TABLE chunk ALTER body SET STORAGE EXTERNAL;
INSERT INTO chunk VALUES (repeat('x', 9000));
SELECT heap_force_kill(reltoastrelid, ARRAY['(0,2)'::tid]) FROM pg_class WHERE relname = 'chunk';
CREATE TABLE vary (b bytea, n int);
CREATE INDEX vary_i ON vary (n, (b::text));
INSERT INTO vary VALUES (NULL, 5);
CREATE TABLE masked AS SELECT generate_series(1, 2) id;
CREATE INDEX masked_i ON masked (id);
CREATE TABLE wrong AS TABLE masked;
CREATE INDEX wrong_i ON wrong (id);
CREATE TABLE partial AS SELECT generate_series(1, 9) id;
CREATE INDEX partial_i ON partial (id) WHERE id < 5;
UPDATE partial SET id = 8 WHERE id = 2;
CREATE TABLE future (id int);
CREATE TABLE killed (id int);
CREATE TABLE zeroed (id int);
CREATE TABLE refilled (id int);
INSERT INTO future VALUES (1), (2);
INSERT INTO killed VALUES (1), (2);
INSERT INTO zeroed SELECT generate_series(1, 1000);
INSERT INTO refilled VALUES (1), (2);
CHECKPOINT;
SQL

my %file = map { $_ => $node->file_of($_) } qw(vary masked wrong partial future killed zeroed refilled);
my $good_page = Bgverify::read_page($file{zeroed}, 1);
my $soon = pack 'V', $node->sql('SELECT pg_current_xact_id()') + 100;
my $never = pack 'V', 0x7654_3210;
$node->while_stopped(
	sub {
		Pages::patch_tuple($file{$_}, 0, 1, 24, pack 'V', 7) for qw(vary masked wrong partial);
		Pages::patch_tuple($file{future}, 0, 1, 0, $soon);
		Pages::patch_tuple($file{$_}, 0, 1, 0, $never) for qw(killed refilled);
		Pages::patch_tuple($file{zeroed}, 1, 1, 0, $never);
	});

# Checks a relation, and returns what is then open for it.
sub open_after_check
{
	my ($relation, $column) = @_;

	$column //= 'detail';
	$node->sql("SELECT FROM bgverify.verify_relation('$relation', deep => true)");
	return $node->sql("SELECT $column FROM bgverify.findings WHERE relation = 'public.$relation'");
}

my %id = map { $_ => open_after_check($_, 'id') } qw(future killed dup_i chunk vary_i masked_i wrong_i zeroed refilled);
is(scalar(grep { /^\d+$/ } values %id), 9, 'each has a finding');

sub stays_open
{
	my ($relation, $name) = @_;
	return is(open_after_check($relation, 'id'), $id{$relation}, $name);
}

like(open_after_check('partial_i'), qr/row \(0,1\), which fails the index's predicate/, 'an entry too many is found');
$node->sql('DELETE FROM partial WHERE id = 7');
is(open_after_check('partial_i'), '', 'but not for rows that were deleted or updated');

my $session = $node->session;
$session->{run}->('BEGIN; DELETE FROM dup WHERE v = 0; DELETE FROM chunk; DELETE FROM wrong');
stays_open($_, "$_ stays open under an uncommitted DELETE") for qw(dup_i chunk wrong_i);
$session->{run}->('ROLLBACK; DELETE FROM dup WHERE v = 0; DELETE FROM chunk');
$session->{run}->('BEGIN; DELETE FROM dup WHERE id = 2');
is(open_after_check('dup_i'), '', 'a committed one closes duplicates, while another key is being deleted');
is(open_after_check('chunk'), '', 'and a bad value');
$session->{finish}->();

$node->sql(q{SET bytea_output = escape; INSERT INTO vary VALUES ('a', 1)});
stays_open('vary_i', 'a wrong key stays open when keys can no longer be compared');
$node->sql('REINDEX INDEX vary_i');
is(open_after_check('vary_i'), '', 'until REINDEX');

$node->sql('BEGIN; SELECT pg_current_xact_id(); ROLLBACK;' x 110);
stays_open('future', 'a future xmin stays open when its transaction has aborted');
$node->sql('VACUUM future');
like(open_after_check('future', 'advice'), qr/bgverify\.resolve\($id{future}\)/, 'and when its row is vacuumed away');
$node->sql("SELECT bgverify.resolve($id{future})");
is(open_after_check('future'), '', 'until it is resolved');
$node->sql(q{SELECT heap_force_kill('killed'::regclass, ARRAY['(0,1)'::tid])});
is(open_after_check('killed'), '', 'a row that is removed before its xmin comes up closes its finding');

$node->while_stopped(
	sub {
		Pages::patch_tuple($file{masked}, 0, 2, 0, $never);
		Bgverify::write_page($file{zeroed}, 1, "\0" x 8192);
		truncate $file{refilled}, 0;
	});
stays_open('masked_i', 'a wrong key stays open when its page of the table cannot be judged');
stays_open('zeroed', 'a bad row stays open when its page is zeroed');
stays_open('refilled', 'or cut off');
$node->sql('INSERT INTO refilled VALUES (3)');
stays_open('refilled', 'and then made anew');
$node->while_stopped(sub { Bgverify::write_page($file{zeroed}, 1, $good_page) });
is(open_after_check('zeroed'), '', 'but closes when the page is put back');

done_testing();
