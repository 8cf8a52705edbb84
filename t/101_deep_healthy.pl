# Deep checks find nothing in what is odd but healthy, at rest, in mid-change,
# after a crash, and on a standby.
use strict;
use warnings;

use Bgverify;
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = Bgverify->launch('healthy', conf => "max_prepared_transactions = 2\nshared_buffers = 2MB");
my $standby = $node->launch_standby('standby', 'max_standby_streaming_delay = 50ms');

sub is_clean
{
	my ($what) = @_;

	$node->sql('SELECT pg_current_xact_id()');
	$node->wait_for_catchup($standby);
	for my $server ($node, $standby)
	{
		is( $server->sql('SELECT outcome, deep_skipped, detail FROM bgverify.verify_cluster(false, deep => true)')
			  . $server->sql(q{SELECT relation, detail FROM bgverify.findings WHERE kind <> 'orphan_file'}),
			'clean|0|', $server->name . ": $what");
	}
	return;
}

$node->sql(<<'SQL');
CREATE FUNCTION noise(n int) RETURNS text LANGUAGE sql AS $$SELECT string_agg(md5(random()::text), '') FROM generate_series(1, n)$$;
CREATE TYPE mood AS ENUM ('low', 'high');
ALTER TYPE mood ADD VALUE 'even' BEFORE 'high';
CREATE TYPE pair AS (n int, t text);
CREATE DOMAIN digits AS numeric[];

CREATE TABLE kinds AS SELECT i, i::int2 small, -i::int8 big, (4000000000 + i)::oid o, i / 7.0 n, (i / 3.0)::float4 f,
	('n' || i)::name nm, ('c' || i % 5 || repeat(' ', i % 3))::bpchar padded, (enum_range(NULL::mood))[i % 3 + 1] m,
	(i, 't')::pair p, ARRAY[i, NULL] a, ARRAY[[i::text, NULL], ['', repeat('x', i % 200)]] grid, '{1.5,NaN}'::digits d,
	jsonb_build_object('k', i, 'l', jsonb_build_array(i / 3.0, NULL, 'x', '{}'::jsonb)) j, int4range(i, i + 3) r,
	point(i % 50, i) pt, ('10.0.0.' || i % 250)::inet ip, md5(i::text)::uuid u, to_tsvector('simple', 'w' || i % 40) v,
	CASE WHEN i % 4 > 0 THEN i % 9 END holes, (i % 2) * interval '24h' + (1 - i % 2) * interval '1 day' span
FROM generate_series(1, 3000) i;
SELECT format('CREATE INDEX ON kinds (%I)', attname) FROM pg_attribute
WHERE attrelid = 'kinds'::regclass AND attnum > 0 AND attname <> 'pt' \gexec
CREATE INDEX ON kinds (holes DESC NULLS LAST, nm NULLS FIRST, big DESC);
CREATE UNIQUE INDEX ON kinds (i) INCLUDE (pt, nm, holes);
CREATE UNIQUE INDEX ON kinds (holes) WHERE i < 9 OR holes IS NULL;
CREATE INDEX ON kinds (upper(nm), (a || i), (nm::text::name), (-small), ((4000000000 + i)::oid)) WHERE i % 2 = 0;
CREATE INDEX ON kinds ((nm::text) text_pattern_ops) WHERE false;
CREATE INDEX ON kinds USING gin (a, j, v);
CREATE INDEX ON kinds USING gin (grid) WITH (fastupdate = off);
CREATE INDEX ON kinds USING gist (pt, r);
CREATE INDEX ON kinds USING spgist (pt);
CREATE INDEX ON kinds USING spgist (ip);
CREATE INDEX ON kinds USING hash (holes);
CREATE INDEX ON kinds USING brin (i, n) WITH (pages_per_range = 1);
INSERT INTO kinds (i) SELECT generate_series(5001, 6000);

CREATE TABLE altered (a int, gone text, b text);
INSERT INTO altered SELECT i, noise(200), 'b' FROM generate_series(1, 30) i;
ALTER TABLE altered DROP gone, ADD c text DEFAULT 'first', ADD d int;
CREATE INDEX ON altered (c, d, (c || a::text));
CREATE TABLE whole AS TABLE altered;
ALTER TABLE whole DROP a;
CREATE FUNCTION md5_of(whole) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN md5($1.b || $1.c); END';
CREATE INDEX ON whole (md5_of(whole));
BEGIN; ALTER TABLE altered ADD e int; INSERT INTO altered (e) VALUES (1); ROLLBACK;

CREATE TABLE packed (k text, body text, j jsonb);
CREATE INDEX ON packed (k);
CREATE INDEX ON packed (md5(body));
INSERT INTO packed SELECT repeat('k' || i, 900), repeat(noise(100), 9), to_jsonb(ARRAY[noise(300)]) FROM generate_series(1, 30) i;
ALTER TABLE packed ALTER k SET STORAGE EXTERNAL, SET (toast_tuple_target = 128);
INSERT INTO packed SELECT noise(70), noise(40000);
INSERT INTO packed SELECT 'large', repeat('0123456789', 1000000);
ALTER TABLE packed ALTER k SET STORAGE PLAIN;
INSERT INTO packed VALUES ('short');

CREATE TABLE chained (id int PRIMARY KEY DEFERRABLE, n int) WITH (fillfactor = 30);
INSERT INTO chained SELECT i, 0 FROM generate_series(1, 500) i;
CREATE TABLE upserted (id int PRIMARY KEY, n int);
INSERT INTO upserted SELECT i % 50, 0 FROM generate_series(1, 500) i ON CONFLICT DO NOTHING;
CREATE TABLE invalid AS SELECT 1 AS i FROM generate_series(1, 2);
CREATE UNLOGGED TABLE unlogged AS SELECT generate_series(1, 500) i;
CREATE INDEX ON unlogged (i);
CREATE MATERIALIZED VIEW viewed AS SELECT 1 AS i;
CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS i WITH NO DATA;
CREATE TABLE bare ();
INSERT INTO bare DEFAULT VALUES;
SELECT lo_from_bytea(0, noise(1000)::bytea);
ANALYZE;
SQL
$node->sql_error('CREATE UNIQUE INDEX CONCURRENTLY ON invalid (i)');
$node->sql('CREATE UNIQUE INDEX ON kinds (holes, i) NULLS NOT DISTINCT') if $node->major >= 15;
is_clean('types, packed values, and every kind of index');

# An old snapshot keeps the versions of a chain that is older than an index.
my $old = $node->session;
$old->{run}->('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$node->sql(<<'SQL');
UPDATE chained SET n = id;
UPDATE chained SET n = n + 1000;
CREATE UNIQUE INDEX ON chained (n);
BEGIN; UPDATE upserted SET n = 1; ROLLBACK;
BEGIN; SELECT FROM upserted FOR KEY SHARE; SAVEPOINT s; UPDATE upserted SET n = 2 WHERE id < 9; PREPARE TRANSACTION 'p';
BEGIN; SELECT FROM upserted WHERE id > 20 FOR SHARE; COMMIT;
SQL
my $open = $node->session;
$open->{run}->('BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO chained VALUES (1, -1); DELETE FROM packed; '
	  . 'CREATE TEMP TABLE mine AS SELECT 1; ALTER TABLE altered ADD f int; INSERT INTO altered (f) VALUES (1); TRUNCATE bare');
is_clean('broken chains, multixacts, and open transactions with their locks');
$_->{finish}->() for $old, $open;
$node->sql(q{COMMIT PREPARED 'p'; CREATE DATABASE other});

# The dead rows stay, for a transaction elsewhere, while their values go.
$old = $node->session('other');
$old->{run}->('BEGIN; SELECT pg_current_xact_id()');
my $toast = $node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'packed'});
$node->sql("DELETE FROM packed WHERE k LIKE 'k1%'; VACUUM $toast; DELETE FROM kinds WHERE i < 2500; VACUUM FREEZE kinds");
is_clean('a TOAST table that was vacuumed first, and deleted index pages');
$old->{finish}->();

$node->sql(<<'SQL');
CREATE TABLE busy (id int PRIMARY KEY, n int, k text, body text, p point, a int[]);
CREATE INDEX ON busy (n);
CREATE UNIQUE INDEX ON busy (k, (id + 1)) WHERE n <> 1;
CREATE INDEX ON busy USING gist (p);
CREATE INDEX ON busy USING spgist (p);
CREATE INDEX ON busy USING gin (a) WITH (gin_pending_list_limit = 64);
CREATE INDEX ON busy USING hash (n);
CREATE INDEX ON busy USING brin (id) WITH (pages_per_range = 1);
SQL
my %scripts = (
	'insert@9' => 'INSERT INTO busy SELECT i, i % 3, repeat(md5(i::text), 9), CASE WHEN i % 50 = 0 THEN noise(200) END, '
	  . 'point(i, i % 9), ARRAY[i, 0] FROM generate_series(:i, :i + 200) i ON CONFLICT DO NOTHING',
	'update@3' => 'UPDATE busy SET body = body || 1 WHERE id IN (SELECT id FROM busy WHERE id BETWEEN :i AND :i + 90 FOR UPDATE SKIP LOCKED)',
	'undo@2' => 'BEGIN; UPDATE busy SET n = n + 1 WHERE id = :i; ROLLBACK',
	'delete@3' => 'DELETE FROM busy WHERE id IN (SELECT id FROM busy WHERE id BETWEEN :i AND :i + 1500 FOR UPDATE SKIP LOCKED)',
	'vacuum@2' => 'VACUUM (SKIP_LOCKED, FREEZE) busy',
	'rewrite@1' => 'VACUUM FULL chained; ALTER TABLE upserted ALTER n TYPE numeric; ALTER TABLE upserted ALTER n TYPE int');
my @files;
for my $name (sort keys %scripts)
{
	my $file = $node->basedir . '/' . ($name =~ s/@.*//r);

	append_to_file($file, "\\set i random(1, 5000)\n$scripts{$name};\n");
	push @files, '-f', $node->basedir . "/$name";
}

my $rounds = 'SELECT deep_rounds_total FROM bgverify.metrics';
my $wanted = $ENV{BGV_BUSY_ROUNDS} // 4;
$node->sql('DROP DATABASE other');
for my $server ($node, $standby)
{
	$server->configure('bgverify.enabled' => 'on', 'bgverify.deep_interval' => '1s',
		'bgverify.exclude_databases' => 'template0, template1');
}
my $output = '';
my $load = IPC::Run::start([ 'pgbench', '-n', '-c', 3, '-T', 100_000, @files, $node->connstr('postgres') ], '>&', \$output);
for my $server ($node, $standby)
{
	my $before = $server->sql($rounds);

	$server->wait_for_sql("SELECT ($rounds) >= $before + $_") for 1 .. $wanted / 2;
}
ok($load->pumpable, 'rounds ran beside splits, deletions and rewrites') or diag $output;
$node->stop('immediate');
$load->finish;
$node->start;
is_clean('after a crash in the middle of that');
unlike($_->log_text, qr/finding \d+ opened \((?!info)|terminated by signal/, $_->name . ': nothing was ever found') for $node, $standby;

done_testing();
