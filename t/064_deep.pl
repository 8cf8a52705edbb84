# Deep checks find damage inside pages that are sound, through amcheck and
# pg_visibility.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('deep');
my $missing = 'SELECT deep_missing FROM bgverify.status';

sub deep_pass
{
	my ($server, $columns) = @_;
	return $server->sql('SELECT ' . ($columns // 'outcome') . ' FROM bgverify.verify_cluster(false, deep => true)');
}

sub deep_check
{
	return $node->sql('SELECT severity, kind, relation '
		  . "FROM bgverify.verify_relation('$_[0]', false, deep => true) ORDER BY relation");
}

sub contents { return Bgverify::read_bytes($_[0], 0, -s $_[0]) }

is(deep_pass($node, 'outcome, deep'), 'clean|t', 'a deep pass without the extensions');
like($node->sql($missing), qr/postgres \(amcheck, pg_visibility\)/, 'status says what is missing');
like($node->sql_error(q{SELECT bgverify.verify_relation('pg_am', deep => true)}),
	qr/WARNING: .* lacks: amcheck, pg_visibility/, 'and so does verify_relation');
is($node->sql(q{SELECT count(*) FROM pg_extension WHERE extname NOT IN ('plpgsql', 'bgverify')}),
	0, 'nothing was installed');
$node->sql('CREATE EXTENSION amcheck');
deep_pass($node);
like($node->sql($missing), qr/postgres \(pg_visibility\)/, 'one is missing');
$node->sql('CREATE SCHEMA other; CREATE EXTENSION pg_visibility SCHEMA other; CREATE EXTENSION pg_surgery');

$node->create_table('stale', 2000);
my $stale = $node->file_of('stale_pkey');
my $map = $node->create_table('mapped', 2000) . '_vm';
$node->sql(<<'SQL');
CREATE TABLE toasted (id int, body text);
ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL, SET (fillfactor = 10);
INSERT INTO toasted SELECT i, repeat('x', 500) FROM generate_series(1, 300) i;
INSERT INTO toasted VALUES (0, repeat('x', 10000));
CREATE TABLE parted (id int PRIMARY KEY, a int[]) PARTITION BY HASH (id);
CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX ON parted USING gin (a);
CREATE INDEX ON parted USING hash (id);
INSERT INTO parted SELECT i, ARRAY[i] FROM generate_series(1, 1000) i;
CREATE UNLOGGED TABLE unlogged (id serial PRIMARY KEY);
CREATE MATERIALIZED VIEW viewed AS SELECT 1;
SQL
my $toast = $node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'toasted'});
my $block = $node->sql('SELECT (ctid::text::point)[0] FROM toasted WHERE id = 0');
is(deep_pass($node, 'outcome, deep_skipped'), 'clean|0', 'healthy relations');
unlike($node->sql($missing), qr/postgres/, 'nothing is missing here');
is(deep_check('parted'), '', 'a healthy partitioned table');
my $standby = $node->launch_standby('standby');
is(deep_pass($standby, 'outcome, deep_skipped'), 'clean|0', 'a healthy standby');

my %old = map { $_ => contents($_) } $stale, $map;
$node->sql(<<"SQL");
INSERT INTO stale VALUES (0);
DELETE FROM mapped WHERE id = 5;
SELECT heap_force_kill('$toast'::regclass, ARRAY['(0,2)'::tid]);
SQL
$node->while_stopped(sub { Bgverify::write_bytes($_, 0, $old{$_}) for keys %old });
is($node->verify('outcome, deep'), 'clean|f', 'a plain pass sees none of the faults');
is(deep_check('stale'), 'error|index|public.stale_pkey', 'an older index file');
deep_pass($node);
my $columns = 'severity, kind, relation, fork, first_block';
my $expected = join "\n", 'error|visibility_map|public.mapped|vm|',
  'error|index|public.stale_pkey|main|', "error|heap|public.toasted|main|$block";
is($node->findings($columns), $expected, 'an older visibility map, and a lost TOAST chunk');
my $ids = $node->findings('id');
$node->verify;
is($node->findings('id'), $ids, 'they stay open over a plain pass');
deep_pass($node);
is($node->findings('id'), $ids, 'and over a deep one');
$node->wait_for_catchup($standby);
deep_pass($standby);
is($standby->findings('kind, relation'), 'heap|public.toasted', 'the standby has only the logged fault');
$standby->stop;
$node->sql(<<'SQL');
REINDEX INDEX stale_pkey;
SELECT other.pg_truncate_visibility_map('mapped');
DELETE FROM toasted WHERE id = 0;
VACUUM toasted;
SQL
is(deep_pass($node) . $node->findings, 'clean', 'they close once mended');

# A changed sort order, as a new version of a collation brings it.
$node->sql(<<'SQL');
CREATE FUNCTION compare(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT btint4cmp(a, b)';
CREATE OPERATOR CLASS fickle FOR TYPE int USING btree AS
  OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare(int, int);
CREATE TABLE sorted AS SELECT generate_series(1, 100) i;
CREATE UNIQUE INDEX sorted_i ON sorted (i fickle);
SQL

sub compare_by
{
	return $node->sql('CREATE OR REPLACE FUNCTION compare(a int, b int) RETURNS int '
		  . "IMMUTABLE LANGUAGE sql AS 'SELECT btint4cmp($_[0])'");
}
is(deep_check('sorted'), '', 'an index in order');
compare_by('b, a');
is(deep_check('sorted'), 'error|index|public.sorted_i', 'an index whose order changed');
compare_by('a, b');
is(deep_check('sorted'), '', 'it closes when the order is back');

SKIP:
{
	skip 'amcheck checks uniqueness from PostgreSQL 17 on', 1 if $node->major < 17;
	compare_by('a / 2, b / 2');
	deep_check('sorted');
	like($node->findings('kind, detail'), qr/^index\|.*uniqueness is violated/, 'duplicates in a unique index');
}
$node->sql('DROP TABLE sorted');

SKIP:
{
	skip 'amcheck checks GIN from PostgreSQL 18 on', 2 if $node->major < 18;
	$node->sql(<<'SQL');
CREATE TABLE tagged AS SELECT ARRAY[i] a FROM generate_series(1, 100) i;
CREATE OPERATOR CLASS fickle FOR TYPE int[] USING gin AS OPERATOR 1 && (anyarray, anyarray),
  FUNCTION 1 compare(int, int), FUNCTION 2 ginarrayextract(anyarray, internal, internal),
  FUNCTION 3 ginqueryarrayextract(anyarray, internal, int2, internal, internal, internal, internal),
  FUNCTION 4 ginarrayconsistent(internal, int2, anyarray, int, internal, internal, internal, internal),
  STORAGE int;
SQL
	compare_by('a, b');
	$node->sql('CREATE INDEX tagged_a ON tagged USING gin (a fickle)');
	is(deep_check('tagged'), '', 'a GIN index in order');
	compare_by('b, a');
	is(deep_check('tagged'), 'error|index|public.tagged_a', 'a GIN index out of order');
	$node->sql('DROP TABLE tagged');
}

SKIP:
{
	skip 'this server has no ICU', 2
	  unless $node->sql(q{SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'});
	$node->sql(<<'SQL');
CREATE TABLE words AS SELECT unnest('{a,B,c,D}'::text[]) COLLATE "C" AS word;
CREATE INDEX words_word ON words (word);
UPDATE pg_index SET indcollation = (SELECT oid::text::oidvector FROM pg_collation WHERE collname = 'en-x-icu')
  WHERE indexrelid = 'words_word'::regclass;
SQL
	is(deep_check('words'), 'error|index|public.words_word', 'an index whose collation changed');

	# Findings are numbered as they are found, and relations are taken by OID.
	$node->sql(<<'SQL');
CREATE COLLATION outdated (provider = icu, locale = 'en', version = '0');
CREATE INDEX words_first ON words (word);
CREATE INDEX words_outdated ON words (word);
DROP INDEX words_word;
UPDATE pg_index SET indcollation = c.oid::text::oidvector FROM pg_collation c
  WHERE (indexrelid::regclass::text, collname) IN (('words_first', 'en-x-icu'), ('words_outdated', 'outdated'));
SQL
	deep_pass($node);
	is($node->sql('SELECT relation FROM bgverify.findings ORDER BY id'),
		"public.words_outdated\npublic.words_first", 'a changed collation version goes first');
	$node->sql('DROP TABLE words');
}

# Scheduled passes
sub scheduled_pass
{
	my $latest = $node->verify('pass_id');
	my $sql = "SELECT deep FROM bgverify.pass_history WHERE pass_id > $latest";

	$node->sql('SELECT bgverify.start_pass()');
	return Bgverify::wait_until('the pass', sub { $node->sql($sql) });
}
is(scheduled_pass(), 'f', 'deep checks are off by default');
$node->configure('bgverify.deep_interval' => '1d');
is(scheduled_pass(), 'f', 'they wait for deep_interval');
$node->sql('CHECKPOINT');
$stale = $node->file_of('stale_pkey');
$old{$stale} = contents($stale);
$node->sql('INSERT INTO stale VALUES (-1)');
$node->while_stopped(sub { Bgverify::write_bytes($stale, 0, $old{$stale}) });
$node->configure('bgverify.deep_interval' => '1s', 'bgverify.pass_interval' => '1s', 'bgverify.enabled' => 'on');
ok($node->wait_for_sql('SELECT kind, relation FROM bgverify.findings', 'index|public.stale_pkey'),
	'and then run unasked');

done_testing();
