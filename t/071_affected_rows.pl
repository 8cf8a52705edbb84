# affected_rows() gives the keys that were on the damaged pages, to those who
# may read them.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('rows');
$node->sql(<<'SQL');
CREATE TABLE composite (junk int, note text, "B b" text, a int, n name, d date,
	PRIMARY KEY (a, "B b", n, d) INCLUDE (note) DEFERRABLE);
ALTER TABLE composite DROP junk;
INSERT INTO composite SELECT 'secret', 'é"' || i, i % 7, 'n' || i, date '2020-01-01' + i
	FROM generate_series(1, 1000) i;

CREATE TABLE hot (id int PRIMARY KEY, n int) WITH (fillfactor = 20);
INSERT INTO hot SELECT i, 0 FROM generate_series(1, 300) i;
CREATE TABLE roots AS SELECT ctid AS root, id FROM hot;
UPDATE hot SET n = 1;
VACUUM hot;
UPDATE hot SET n = 2;

CREATE TABLE parent (id int, region text, note text, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE east PARTITION OF parent FOR VALUES IN ('east');
CREATE TABLE west (note text, region text NOT NULL, id int NOT NULL);
ALTER TABLE parent ATTACH PARTITION west FOR VALUES IN ('west');
INSERT INTO parent SELECT i, r, 'secret' FROM generate_series(1, 1000) i, unnest('{east,west}'::text[]) r;

CREATE TABLE wide (id int PRIMARY KEY, body text);
ALTER TABLE wide ALTER body SET STORAGE EXTERNAL;
INSERT INTO wide SELECT i, repeat(md5(i::text), 150) FROM generate_series(1, 20) i;

CREATE TABLE identified (code text NOT NULL, note text);
CREATE UNIQUE INDEX identity ON identified (code);
ALTER TABLE identified REPLICA IDENTITY USING INDEX identity;
INSERT INTO identified SELECT 'c' || i FROM generate_series(1, 1000) i;

CREATE TABLE keyless AS SELECT generate_series(1, 1000) AS id;
CREATE INDEX ON keyless (id);

CREATE TABLE dead (id int PRIMARY KEY);
INSERT INTO dead SELECT generate_series(1, 10);
DELETE FROM dead WHERE ctid = '(0,1)';
VACUUM (INDEX_CLEANUP ON) dead;
DELETE FROM dead WHERE ctid = '(0,2)';

CREATE FUNCTION unreadable() RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE i int;
BEGIN
	FOR i IN 1 .. 20 LOOP
		BEGIN PERFORM md5(body) FROM wide WHERE id = i;
		EXCEPTION WHEN data_corrupted THEN RETURN NEXT i; END;
	END LOOP;
END $$;
CREATE ROLE clerk;
CREATE DATABASE other;
SQL
$node->sql('CREATE EXTENSION bgverify', 'other');
my $toast = $node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'wide'});

# What blocks 1 and 2 hold, read before they are damaged.
sub keys_on_pages
{
	my ($table, $columns, $ctid) = @_;
	$ctid //= 'ctid';
	my $keys = $node->sql("SELECT $ctid, (SELECT to_jsonb(k) FROM (SELECT $columns) k) FROM $table "
		  . "WHERE $ctid >= '(1,0)' AND $ctid < '(3,0)' ORDER BY 1");
	return $keys || die "$table has no rows there";
}

my %expected = (
	composite => keys_on_pages('composite', 'a, "B b", n, d'),
	hot => keys_on_pages('roots', 'id', 'root'),
	west => keys_on_pages('west', 'region, id'),
	identified => keys_on_pages('identified', 'code'));
is($node->sql('SELECT count(*) FROM hot JOIN roots USING (id) '
		  . 'WHERE hot.ctid <> root AND (hot.ctid::text::point)[0] = (root::text::point)[0]'),
	300, 'each updated row has moved within its page');
is($node->sql('SELECT unreadable()'), '', 'each wide value can be read');

my @files = map { $node->file_of($_) } keys %expected, 'keyless', 'keyless_id_idx', $toast;
my $dead = $node->file_of('dead');
$node->while_stopped(
	sub {
		Bgverify::flip_bit($_, 1, 2) for @files;
		Bgverify::flip_bit($dead, 0);
	});
$node->verify;
my %id = map { split /\|/ } split /\n/, $node->findings(q{replace(relation, 'public.', ''), id});

sub query { return "SELECT * FROM bgverify.affected_rows($id{$_[0]}) ORDER BY 1" }

for my $table (sort keys %expected)
{
	is($node->sql(query($table)), $expected{$table}, "the keys of $table");
}
unlike($node->log_text, qr/invalid page|verification failed/, 'no damaged page was read');
is($node->sql("SELECT key->'id' FROM bgverify.affected_rows($id{dead})"),
	join("\n", 2 .. 10), 'a deleted row shows until it is vacuumed');

my $unreadable = $node->sql('SELECT unreadable()');
like($unreadable, qr/^\d+\n\d+/, 'some wide values are lost');
is($node->sql("SELECT key->'id' FROM bgverify.affected_rows($id{$toast}) ORDER BY 1"),
	$unreadable, 'a TOAST page gives the rows that own them');

like($node->sql_error(query('keyless')), qr/no index can tell/, 'a table with no key');
like($node->sql_error(query('keyless_id_idx')), qr/not about the rows of a table/, 'an index');
like($node->sql_error(query('hot'), 'other'), qr/in another database/, 'another database');
like($node->sql_error('SELECT bgverify.affected_rows(999)'), qr/no open finding/, 'an unknown id');
like($node->sql_error('SELECT bgverify.affected_rows(NULL)'), qr/must not be null/, 'no id');

# The output or the error that the clerk gets, after these statements.
sub as_clerk
{
	my ($table, $statements) = @_;
	my (undef, $out, $error) = $node->psql('postgres', "$statements; SET ROLE clerk; " . query($table));
	return $out . $error;
}

like(as_clerk('west', ''), qr/^[^\n]*permission denied for function/, 'the function must be granted');
like(as_clerk('west', 'GRANT EXECUTE ON FUNCTION bgverify.affected_rows TO clerk'),
	qr/permission denied for table west/, 'and so must the table');
like(as_clerk($toast, ''), qr/permission denied for table wide/, 'also for its TOAST');
like(as_clerk('west', 'GRANT SELECT (id, note) ON parent TO clerk'),
	qr/permission denied for table west/, 'part of the key is not enough');
is(as_clerk('west', 'GRANT SELECT (region) ON parent TO clerk'),
	$expected{west}, 'the key columns of the parent are');
like(as_clerk('west', 'ALTER TABLE parent ENABLE ROW LEVEL SECURITY'),
	qr/row security/, 'unless the parent has row security');
is(as_clerk('hot', 'GRANT SELECT ON hot TO clerk'), $expected{hot}, 'a grant on the table');
like(as_clerk('hot', 'ALTER TABLE hot ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON hot USING (id < 50)'),
	qr/^[^\n]*row security/, 'a policy hides all keys');
is(as_clerk('hot', 'ALTER TABLE hot OWNER TO clerk'), $expected{hot}, 'but not from the owner');
like(as_clerk('hot', 'ALTER TABLE hot FORCE ROW LEVEL SECURITY'), qr/row security/, 'unless it is forced');
is(as_clerk('hot', 'ALTER ROLE clerk BYPASSRLS'), $expected{hot}, 'nor from a role that bypasses it');
unlike($node->findings('findings') . $node->log_text, qr/secret/, 'findings and the log hold no row data');

$node->sql('TRUNCATE identified');
like($node->sql_error(query('identified')), qr/dropped or rewritten|no open finding/, 'a rewritten table');

done_testing();
