# Deep checks and the functions that they call: none gets a value that could
# crash it, none can stall a check, and an odd one raises no false alarm.
use strict;
use warnings;

use Bgverify;
use Pages;
use Test::More;

my $node = Bgverify->launch('functions', checksums => 0);

# The findings, and then what was left out.
sub check
{
	my ($table) = @_;

	return $node->sql(<<"SQL");
SET statement_timeout = '100s';
SELECT detail FROM bgverify.verify_relation('$table', false, deep => true);
SELECT '|' || deep_missing FROM bgverify.relations WHERE relation ~ '^public.$table(_|\$)' AND deep_missing IS NOT NULL;
SQL
}

$node->sql(<<'SQL');
CREATE FUNCTION digits(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT regexp_replace($1, '\D', '', 'g')$$;
CREATE FUNCTION try_int(text) RETURNS int IMMUTABLE LANGUAGE plpgsql
	AS 'BEGIN RETURN digits($1)::int; EXCEPTION WHEN others THEN RETURN NULL; END';
CREATE TABLE catching (s text);
CREATE INDEX ON catching (try_int(s));
INSERT INTO catching VALUES ('n1');

CREATE FUNCTION concat(text, text) RETURNS text IMMUTABLE LANGUAGE sql RETURN $1 || ' ' || $2;
CREATE FUNCTION joined(text, text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN concat($1, $2); END';
CREATE TABLE overloaded (a text, b text);
CREATE INDEX ON overloaded (joined(a, b));
INSERT INTO overloaded VALUES ('a', 'b');

CREATE FUNCTION salt() RETURNS text IMMUTABLE LANGUAGE sql BEGIN ATOMIC SELECT current_setting('app.salt', true); END;
CREATE FUNCTION salted(text) RETURNS text IMMUTABLE LANGUAGE plpgsql SET search_path = '' AS 'BEGIN RETURN md5($1); END';
CREATE FUNCTION hashed(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN salted($1 || salt());
CREATE TABLE bound (s text);
CREATE INDEX ON bound (hashed(s));
SET app.salt = 'x';
INSERT INTO bound VALUES ('a');

CREATE FUNCTION is_recent(timestamptz) RETURNS bool IMMUTABLE LANGUAGE sql RETURN $1 >= now();
CREATE TABLE aging (at timestamptz);
CREATE INDEX ON aging (at) WHERE is_recent(at);
INSERT INTO aging VALUES (now());

CREATE TABLE guarded (j jsonb);
CREATE INDEX ON guarded ((j ->> 'v')) WHERE j ->> 't' = 'int' AND (j ->> 'v')::int > 0;
INSERT INTO guarded VALUES ('{"t": "int", "v": "1"}'), ('{"v": "abc"}');

CREATE TYPE pair AS (n int, t text);
CREATE TABLE nested (p pair);
CREATE INDEX ON nested (md5((p).t));
INSERT INTO nested VALUES (ROW(1, repeat('x', 200)));
CREATE TABLE ranged AS SELECT numrange(i, i + 1) r FROM generate_series(1, 9) i;
CREATE INDEX ranged_r ON ranged (r);
CREATE TABLE listed AS SELECT '{1, 2}'::int[] a;

-- Equal keys of another spelling raise doubts, and then comparing fails.
CREATE FUNCTION scaled(int) RETURNS numeric IMMUTABLE LANGUAGE sql RETURN $1 * 1.0;
CREATE FUNCTION compare(int, int) RETURNS int IMMUTABLE LANGUAGE sql RETURN btint4cmp($1, $2);
CREATE OPERATOR CLASS own_ops FOR TYPE int USING btree AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 compare(int, int);
CREATE TABLE failing AS SELECT generate_series(1, 40) n;
CREATE INDEX ON failing (n own_ops, scaled(n));
CREATE OR REPLACE FUNCTION scaled(int) RETURNS numeric IMMUTABLE LANGUAGE sql RETURN $1 * 1.00;
CREATE OR REPLACE FUNCTION compare(int, int) RETURNS int IMMUTABLE LANGUAGE sql RETURN btint4cmp($1, $2) / ($1 <> 5 OR $2 <> 6)::int;
SQL

like(check($_), qr/^\|its keys depend on settings[^|]*$/, "$_: another result under pinned settings is no finding")
  for qw(catching overloaded bound aging);
is(check('guarded'), '', 'a predicate ends at its first null');
like(check('failing'), qr/^\|its check raised an error$/, 'dismissed doubts do not keep a failing step going');
is(check('listed'), '', 'a healthy array');

my %file = map { $_ => $node->file_of($_) } qw(nested ranged_r listed);
my $huge_length = pack 'V', 0x3000_0000 << 2;
$node->while_stopped(
	sub {
		Pages::patch_tuple($file{nested}, 0, 1, 24 + 28, $huge_length);
		Pages::patch_tuple($file{ranged_r}, 1, 5, 8 + 5, $huge_length);
		Pages::patch_tuple($file{listed}, 0, 1, 24 + 9, pack 'V', 25);
	});
like(check($_), qr/^\|without data checksums/, "$_: a damaged length inside a value reaches no function") for qw(nested ranged);
like(check('listed'), qr/is no valid array/, 'an array of another type is found');

# A scan of the TOAST table kills over a thousand leaves of entries.
my @columns = map { "c$_" } 1 .. 100;
$node->sql('CREATE UNLOGGED TABLE emptied (' . join(', ', map { "$_ text" } @columns) . ') WITH (autovacuum_enabled = off);'
	  . 'ALTER TABLE emptied SET (toast_tuple_target = 128), ' . join(', ', map { "ALTER $_ SET STORAGE EXTERNAL" } @columns) . ';'
	  . 'INSERT INTO emptied SELECT ' . join(', ', (q{repeat('x', 30)}) x @columns) . ' FROM generate_series(1, 4200);'
	  . q{DELETE FROM emptied WHERE ctid <> '(0,1)'});
my $toast = $node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'emptied'});
$node->sql("SET enable_seqscan = off; SET enable_bitmapscan = off; SELECT count(*) FROM $toast WHERE chunk_id > 0");
is(check('emptied'), '', 'dead entries after the last chunk of a value');

done_testing();
