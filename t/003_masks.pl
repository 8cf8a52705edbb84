# A page's masked image changes with its WAL and with damage, and at no other
# time.  The functions are in t/support/masks.c; BGV_SEED picks other damage.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $seed = $ENV{BGV_SEED} // 1;
my $module = Bgverify::build_support();

# Without full-page images, redo has to arrive at each page by itself.
my $node = Bgverify->launch('primary', checksums => 0, extension => 0,
	conf => "shared_preload_libraries = ''\nfull_page_writes = off\nshared_buffers = 64MB");

$node->sql(<<"SQL");
CREATE FUNCTION masked_image(bytea, int, "char", oid) RETURNS bytea AS '$module' LANGUAGE C STRICT;
CREATE FUNCTION flip_bits(bytea, int, "char", oid, int, int) RETURNS int[] AS '$module' LANGUAGE C STRICT;
CREATE FUNCTION garble(bytea, int, "char", oid, int, int) RETURNS int AS '$module' LANGUAGE C STRICT;
CREATE VIEW pages AS
SELECT relname, relkind, relam, coalesce(amname, 'sequence') AS method, block,
       pg_read_binary_file(pg_relation_filepath(c.oid), block * 8192::bigint, 8192) AS page
FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam,
     generate_series(0, (pg_relation_size(c.oid) / 8192)::int - 1) block
WHERE relnamespace = 'public'::regnamespace;
SQL
my $standby = $node->launch_standby('standby');

$node->sql(<<'SQL');
CREATE TABLE t (id serial PRIMARY KEY, n int, a int[], p point, q point, word text, note text) WITH (fillfactor = 80);
CREATE INDEX ON t (n);
CREATE INDEX ON t USING hash (n);
CREATE INDEX ON t USING hash (word);
CREATE INDEX ON t USING gin (a) WITH (gin_pending_list_limit = 64);
CREATE INDEX ON t USING gist (q);
CREATE INDEX ON t USING spgist (p);
CREATE INDEX ON t USING spgist (word);
CREATE INDEX ON t USING brin (id, word) WITH (pages_per_range = 1);
CREATE PROCEDURE add(low int, high int) LANGUAGE sql AS $$
  INSERT INTO t (n, a, p, q, word)
  SELECT i % 7, ARRAY[0, i % 500], point(i, i % 100), point(i, i % 100), nullif(left(md5(i::text), i % 20), '')
  FROM generate_series(low, high) i $$;
CREATE TABLE frozen (id int);
SQL

# Scans set hints in rows and in index entries.
my $read = <<'SQL';
SELECT count(*) FROM t;
SELECT count(*) FROM frozen;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT count(note) FROM t WHERE id > 0;
SELECT count(note) FROM t WHERE n = 3;
SELECT count(note) FROM t WHERE q <@ box '(0, 0), (99999, 99)';
SQL

my @rounds = (
	'growth' => 'CALL add(1, 20000); SELECT brin_summarize_new_values($$t_id_word_idx$$)',
	'updates and locks' => <<'SQL',
UPDATE t SET note = 'x' WHERE id % 9 = 0;
SELECT count(*) FROM (SELECT FROM t WHERE id % 11 = 0 FOR KEY SHARE) s;
BEGIN; SELECT FROM t WHERE id < 99 FOR SHARE; SAVEPOINT s; UPDATE t SET note = 'y' WHERE id < 50; COMMIT;
BEGIN; CALL add(1, 300); DELETE FROM t WHERE id % 13 = 0; ROLLBACK;
INSERT INTO t (id) SELECT generate_series(19990, 20010) ON CONFLICT (id) DO UPDATE SET note = 'z';
BEGIN; INSERT INTO frozen VALUES (1); SAVEPOINT s; DELETE FROM frozen; ROLLBACK TO s; COMMIT;
VACUUM (FREEZE) frozen;
SELECT FROM frozen FOR UPDATE;
DELETE FROM t WHERE id BETWEEN 2000 AND 16000;
SQL
	'insertions among dead entries' => 'CALL add(2000, 7000)',
	'vacuum' => 'DELETE FROM t WHERE id > 21000; VACUUM t; VACUUM (FREEZE) t',
	'reuse' => 'SELECT txid_current(); VACUUM t; CALL add(30000, 33000)');

# For each page that has a fingerprint: its LSN, its bytes and its masked image.
sub snapshot
{
	my ($server) = @_;
	$server->sql('CHECKPOINT');
	return { map { /^(\S+) (.*)/ ? ($1 => [ split / /, $2 ]) : () } split /\n/, $server->sql(<<'SQL') };
SELECT concat_ws(' ', relname || ':' || block, encode(substr(page, 1, 8), 'hex'), md5(page), md5(image))
FROM (SELECT * FROM pages OFFSET 0) p, masked_image(page, block, relkind, relam) image WHERE image IS NOT NULL
SQL
}

sub differing
{
	my ($one, $other, $field) = @_;
	return grep { $other->{$_} && $one->{$_}[$field] ne $other->{$_}[$field] } sort keys %$one;
}

sub same_images
{
	my ($one, $other, $name) = @_;
	my $common = grep { $other->{$_} } keys %$one;
	return is($common > 100 ? join(' ', differing($one, $other, 2)) : 'too few pages', '', $name);
}

my $hinted = 0;
while (my ($name, $sql) = splice @rounds, 0, 2)
{
	$node->sql($sql);
	my $before = snapshot($node);
	$node->wait_for_catchup($standby);
	my $replayed = snapshot($standby);
	cmp_ok(scalar differing($before, $replayed, 1), '>', 0, "$name: the standby's bytes differ");
	same_images($before, $replayed, "$name: its masked images do not");

	$node->sql($read);
	my $after = snapshot($node);
	delete @$after{ differing($before, $after, 0) };
	$hinted += differing($before, $after, 1);
	same_images($before, $after, "$name: nor does reading change them");
}
cmp_ok($hinted, '>', 50, 'though it changed the bytes');

my $method_count = $node->sql('SELECT count(DISTINCT method) FROM pages');
is($method_count, 8, 'every layout is tried');
my $sample = q{(SELECT * FROM pages WHERE block < 4 OR block % 5 = 0 OFFSET 0) p};
my $not_zero = q{substr(page, 15, 2) <> '\x0000'};
for (split /\n/, $node->sql(<<"SQL"))
SELECT method, sum(n[1]), sum(n[2]), sum(n[3]), sum(n[4]), sum(n[5])
FROM (SELECT method, flip_bits(page, block, relkind, relam, $seed, CASE relkind WHEN 'S' THEN 20000 ELSE 1000 END) n
      FROM $sample WHERE $not_zero OFFSET 0) s
GROUP BY 1 ORDER BY 1
SQL
{
	my ($method, $flips, $found, $in_use, $found_in_use, $by_rules) = split /\|/;

	note sprintf '%-8s %6d flips: %.1f%% found, %.1f%% by the rules alone; %.1f%% outside free space',
	  $method, $flips, 100 * $found / $flips, 100 * $by_rules / $flips, 100 * $found_in_use / $in_use;
	cmp_ok($found_in_use / $in_use, '>', 0.75, "$method: flipped bits are found");
}
is( $node->sql(<<"SQL"), $method_count, 'garbled pages are masked safely, or refused');
SELECT count(*) FROM (
  SELECT avg(garble(page, block, relkind, relam, $seed, 500)) / 500 AS share
  FROM $sample WHERE $not_zero GROUP BY method) s
WHERE share BETWEEN 0.01 AND 0.99
SQL

# No checkpoint comes between these changes and the crash.
$node->sql("CALL add(40000, 42000); DELETE FROM t WHERE id % 5 = 0; $read VACUUM t; SELECT pg_switch_wal()");
$node->stop('immediate');
$node->start;
my $recovered = snapshot($node);
$node->wait_for_catchup($standby);
same_images($recovered, snapshot($standby), 'crash recovery arrives at the same images');

done_testing();
