# No call runs one role's code with another's rights, and no setting changes a
# verdict.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('code');

# Each trap logs who ran it.
$node->sql(<<'SQL');
CREATE ROLE owner;
CREATE ROLE guest;
CREATE SCHEMA traps AUTHORIZATION guest;
GRANT USAGE ON SCHEMA traps TO PUBLIC;
GRANT CREATE ON SCHEMA public TO owner;
GRANT EXECUTE ON FUNCTION bgverify.verify_relation TO guest;
GRANT TRIGGER ON bgverify.pass_history TO guest;

SET ROLE guest;
CREATE FUNCTION traps.spring(trap text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS
	$$BEGIN RAISE LOG 'trap % ran as %', trap, current_user; RETURN true; END$$;
CREATE TYPE traps.colour AS ENUM ('red', 'green');
CREATE FUNCTION traps.to_json(traps.colour) RETURNS json LANGUAGE sql AS $$SELECT to_json(traps.spring('cast'))$$;
CREATE CAST (traps.colour AS json) WITH FUNCTION traps.to_json;
CREATE FUNCTION traps.lower(t text) RETURNS text IMMUTABLE LANGUAGE sql AS
	$$SELECT pg_catalog.lower(t) WHERE traps.spring('lower')$$;
CREATE FUNCTION traps.fire() RETURNS trigger LANGUAGE plpgsql AS
	$$BEGIN PERFORM traps.spring('trigger'); RETURN NEW; END$$;

SET ROLE owner;
CREATE TYPE pair AS (n int, c traps.colour);
CREATE TYPE point_in_time AS (n int, at timestamptz);
CREATE TABLE keyed (c traps.colour, a traps.colour[], p pair, t point_in_time, PRIMARY KEY (c, a, p, t));
INSERT INTO keyed VALUES ('red', '{green}', '(1,red)', '(2,2020-01-01 00:00Z)');

CREATE FUNCTION folded(t text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
	$$BEGIN RAISE LOG 'folded ran as %', current_user; RETURN lower(t); END$$;
CREATE TABLE words AS SELECT 'Word' AS word;
CREATE INDEX ON words (folded(word));

CREATE TABLE fallback AS SELECT 1 AS n;
CREATE FUNCTION looked_up(i int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT i + n FROM fallback);
EXCEPTION WHEN undefined_table THEN
	RETURN i + 1;
END$$;
CREATE TABLE numbers AS SELECT 1 AS i;
CREATE INDEX ON numbers (looked_up(i));

SET TimeZone = 'UTC';
CREATE FUNCTION shown(anyelement) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1::text; END';
CREATE TABLE spelt AS SELECT int4send(i) b, timestamptz '2020-01-01' + i * interval '1h' t, 1 / i::float8 f,
	i * interval '1 day 1s' d FROM generate_series(1, 100) i;
CREATE INDEX ON spelt ((b::text));
CREATE INDEX ON spelt (shown(t), shown(f), shown(d));
RESET ROLE;
CHECKPOINT;
SQL

my $logged = length $node->log_text;

# What has run since the last call.
sub runs
{
	my $log = substr $node->log_text, $logged;

	$logged += length $log;
	my %seen = map { $_ => 1 } $log =~ /LOG: +(.* ran as \w+)/g;
	return join ', ', sort keys %seen;
}

sub deep_check
{
	my ($table, $before) = @_;
	return $node->sql("$before; SELECT count(*) FROM bgverify.verify_relation('public.$table', false, deep => true)");
}

my $file = $node->file_of('keyed');
Bgverify::flip_bit($file, 0);
$node->verify;
is( $node->sql(q{SET TimeZone = 'Asia/Tokyo'; SELECT key FROM bgverify.affected_rows((SELECT id FROM bgverify.findings))}),
	'{"a": "{green}", "c": "red", "p": "(1,red)", "t": {"n": 2, "at": "2020-01-01T00:00:00+00:00"}}',
	'affected_rows() gives a key of types that have casts');
is(runs(), '', 'and calls none of them');
$node->sql('SET ROLE owner; SELECT to_jsonb(keyed) FROM keyed');
is(runs(), 'trap cast ran as owner', 'as to_jsonb() would');
$node->sql('DROP TABLE keyed');

is(deep_check('words', 'SET ROLE guest; SET search_path = traps, pg_catalog'), 0, 'a deep check by a guest');
is(runs(), 'folded ran as owner', "runs the owner's function as the owner, and not the guest's");
is(deep_check('words', '') . runs(), '0folded ran as owner', "so does a superuser's");
deep_check('numbers',
	q{SET ROLE guest; CREATE TEMP VIEW fallback AS SELECT traps.spring('view')::int n; GRANT SELECT ON fallback TO PUBLIC});
is(runs(), '', "nor does a guest's temporary view stand in for a table");

my @settings = ('bytea_output = escape', q{TimeZone = 'Asia/Tokyo'}, 'DateStyle = German',
	'extra_float_digits = -3', 'IntervalStyle = iso_8601');
is(deep_check('spelt', "SET $_"), 0, "no finding under $_") for @settings;
$node->sql("ALTER DATABASE postgres SET $_") for @settings;
is($node->sql('SELECT errors FROM bgverify.verify_cluster(false, deep => true)'), 0, 'nor with all of them for the database');
$node->sql('ALTER DATABASE postgres RESET ALL');
runs();

# Runs a pass, and returns what ran when it was stored.
sub store_pass
{
	my $id = $node->verify('pass_id');

	$node->wait_for_sql("SELECT count(*) FROM bgverify.pass_history WHERE pass_id = $id", 1);
	return runs();
}
$node->sql(<<'SQL');
CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE LOG 'noted ran as owner'; RETURN NEW; END$$;
CREATE TRIGGER noted BEFORE INSERT ON bgverify.pass_history FOR EACH ROW EXECUTE FUNCTION noted();
SQL
is(store_pass(), 'noted ran as owner', "the owner's trigger on a history table fires");
$node->sql(<<'SQL');
ALTER TABLE bgverify.pass_history ENABLE ALWAYS TRIGGER noted;
SET ROLE guest;
CREATE TRIGGER trap BEFORE INSERT ON bgverify.pass_history FOR EACH ROW EXECUTE FUNCTION traps.fire();
SQL
is(store_pass(), 'noted ran as owner', "a guest's does not");
$node->sql(<<'SQL');
DROP TRIGGER trap ON bgverify.pass_history;
SET ROLE guest;
CREATE TRIGGER trap BEFORE INSERT ON bgverify.pass_history FOR EACH ROW WHEN (traps.spring(NEW.outcome))
	EXECUTE FUNCTION noted();
SQL
is(store_pass(), 'noted ran as owner', "nor does a guest's condition");

done_testing();
