# What pg_upgrade brings from PostgreSQL 11 is healthy: B-trees that do not order
# by row, deleted pages in the old form, and old multixacts.
use strict;
use warnings;

use Bgverify;
use PostgreSQL::Test::Utils;
use Test::More;

my $old_bindir = $ENV{BGV_11_BINDIR} or plan skip_all => 'BGV_11_BINDIR does not name an installation of PostgreSQL 11';
my ($new_bindir) = grep { -x "$_/postgres" } split /:/, $ENV{PATH};
my $node = Bgverify->launch('upgraded', extension => 0, checksums => 0);
my $old = $node->basedir . '/old';

$node->stop;
chdir $node->basedir or die "chdir: $!";
system_or_bail("$old_bindir/initdb", '-N', '--encoding=UTF8', '--locale=C', $old);
system_or_bail("$old_bindir/pg_ctl", '-D', $old, '-l', "$old.log", '-o',
	'-F -c listen_addresses= -p ' . $node->port . ' -k ' . $node->host, 'start');

my $churn = <<'SQL';
INSERT INTO t SELECT i, i % 3, repeat(md5(i::text), 1 + i % 5), i / 7.0, point(i, i % 50), ARRAY[i % 900, 0],
	CASE WHEN i % 500 = 0 THEN (SELECT string_agg(repeat(md5(n::text), 2), '') FROM generate_series(1, 200) n) END
FROM generate_series(1, 30000) i ON CONFLICT DO NOTHING;
UPDATE t SET body = id WHERE id % 17 = 0;
DELETE FROM t WHERE id BETWEEN 1 AND 9000 OR id BETWEEN 20000 AND 24000;
VACUUM t;
BEGIN; SELECT FROM t WHERE id % 9 = 0 FOR KEY SHARE; SAVEPOINT s; UPDATE t SET body = 'x' WHERE id % 18 = 0; COMMIT;
BEGIN; SELECT FROM t WHERE id % 11 = 0 FOR SHARE; SAVEPOINT s; SELECT FROM t WHERE id % 11 = 0 FOR UPDATE; COMMIT;
BEGIN; DELETE FROM t WHERE id % 13 = 0; ROLLBACK;
SQL
$node->sql(<<"SQL");
CREATE TABLE t (id int PRIMARY KEY, few int, word text, price numeric, p point, a int[], body text);
CREATE INDEX ON t (few);
CREATE INDEX ON t (word DESC, price) INCLUDE (few);
CREATE UNIQUE INDEX ON t (upper(word)) WHERE few > 0;
CREATE INDEX ON t USING hash (few);
CREATE INDEX ON t USING gist (p);
CREATE INDEX ON t USING spgist (word);
CREATE INDEX ON t USING gin (a);
CREATE INDEX ON t USING brin (id);
$churn
ALTER TABLE t ADD later numeric DEFAULT 1.50;
CREATE INDEX ON t (later, few);
SELECT lo_from_bytea(0, repeat('x', 99999)::bytea);
SQL
system_or_bail("$old_bindir/pg_ctl", '-D', $old, 'stop');
system_or_bail('pg_upgrade', '-N', '-b', $old_bindir, '-B', $new_bindir, '-d', $old, '-D', $node->data_dir, '-s', $node->host,
	'-p', $node->port, '-P', $node->port);
$node->start;
$node->sql('CREATE EXTENSION bgverify; CREATE EXTENSION pageinspect');

my $pass = 'SELECT outcome, deep_skipped FROM bgverify.verify_cluster(false, deep => true)';
is($node->sql(q{SELECT version FROM bt_metap('t_pkey')}), 3, 'the B-trees have the old format');
is($node->sql($pass) . $node->findings('relation, detail'), 'clean|0', 'the upgraded cluster is clean');
$node->sql($churn);
is($node->sql($pass) . $node->findings('relation, detail'), 'clean|0', 'and stays so when it is changed');

$node->sql(<<'SQL');
UPDATE pg_index SET indisready = false WHERE indexrelid = 't_few_idx'::regclass;
UPDATE pg_index SET indisunique = false WHERE indexrelid = 't_pkey'::regclass;
\c
INSERT INTO t (id, few) VALUES (15001, 1);
UPDATE pg_index SET indisready = true WHERE indexrelid = 't_few_idx'::regclass;
UPDATE pg_index SET indisunique = true WHERE indexrelid = 't_pkey'::regclass;
SQL
$node->sql($pass);
like($node->findings('relation, detail'), qr/^public.t_few_idx\|row .* has no entry\npublic.t_pkey\|uniqueness is violated.*$/,
	'faults in old B-trees are found');

done_testing();
