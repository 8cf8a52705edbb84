\echo Use "ALTER EXTENSION bgverify UPDATE" to load this file. \quit

-- Objects that someone has put into the schema must not capture a name.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE FUNCTION bgverify.resolve(id bigint, note text DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_resolve' LANGUAGE C;
COMMENT ON FUNCTION bgverify.resolve IS 'close a finding that cannot close by itself';
REVOKE ALL ON FUNCTION bgverify.resolve FROM PUBLIC;

-- A function's columns cannot change without dropping it, and with it the
-- grants and the views of users.  A view can gain columns in place.
CREATE FUNCTION bgverify.get_wal_metrics(
	OUT wal_lag_bytes bigint, OUT wal_verified_bytes_total bigint,
	OUT wal_skipped_bytes_total bigint, OUT wal_verified_ratio float8,
	OUT fresh_pages_pending bigint, OUT fresh_pages_verified_total bigint,
	OUT fresh_pages_skipped_total bigint, OUT fresh_pages_verified_ratio float8)
AS 'MODULE_PATHNAME', 'bgv_get_wal_metrics' LANGUAGE C;
COMMENT ON FUNCTION bgverify.get_wal_metrics IS 'internal: serves bgverify.metrics';
REVOKE ALL ON FUNCTION bgverify.get_wal_metrics FROM PUBLIC;

CREATE FUNCTION bgverify.get_deep_metrics(
	OUT deep_rounds_total bigint, OUT deep_skipped bigint,
	OUT last_deep_round_timestamp_seconds float8)
AS 'MODULE_PATHNAME', 'bgv_get_deep_metrics' LANGUAGE C;
COMMENT ON FUNCTION bgverify.get_deep_metrics IS 'internal: serves bgverify.metrics';
REVOKE ALL ON FUNCTION bgverify.get_deep_metrics FROM PUBLIC;
CREATE OR REPLACE VIEW bgverify.metrics AS
SELECT * FROM bgverify.get_metrics(), bgverify.get_wal_metrics(), bgverify.get_deep_metrics();

CREATE FUNCTION bgverify.get_deep_checks(
	OUT relid oid, OUT filenode oid, OUT serial bigint,
	OUT checked_at timestamptz, OUT missing text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_deep_checks' LANGUAGE C ROWS 10000;
COMMENT ON FUNCTION bgverify.get_deep_checks IS 'internal: serves bgverify.relations';
REVOKE ALL ON FUNCTION bgverify.get_deep_checks FROM PUBLIC;
CREATE OR REPLACE VIEW bgverify.relations AS
WITH verified AS MATERIALIZED (
	SELECT tablespace, filenode, max(verified_at) AS at
	FROM bgverify.get_verified_files() GROUP BY 1, 2
), checked AS MATERIALIZED (
	SELECT relid, filenode, max(checked_at) AS at,
		(array_agg(missing ORDER BY serial DESC))[1] AS missing
	FROM bgverify.get_deep_checks() GROUP BY 1, 2
), found AS MATERIALIZED (
	SELECT relation, count(*) FROM bgverify.get_findings()
	WHERE datname IS NULL OR datname = current_database() GROUP BY 1
), stored AS (
	SELECT c.oid AS relid, format('%I.%I', n.nspname, c.relname) COLLATE "default" AS relation,
		coalesce(nullif(c.reltablespace, 0), d.dattablespace) AS tablespace,
		coalesce(nullif(c.relfilenode, 0), pg_relation_filenode(c.oid)) AS filenode,
		c.relisshared
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, pg_database d
	WHERE d.datname = current_database()
		AND c.relkind IN ('r', 'i', 'S', 't', 'm') AND c.relpersistence <> 't'
)
SELECT s.relation, v.at AS last_verified, coalesce(f.count, 0) AS open_findings,
	bgverify.is_excluded(t.spcname, s.relisshared) AS excluded, s.relid,
	k.at AS last_deep_checked, k.missing AS deep_missing
FROM stored s
JOIN pg_tablespace t ON t.oid = s.tablespace
LEFT JOIN verified v USING (tablespace, filenode)
LEFT JOIN checked k USING (relid, filenode)
LEFT JOIN found f USING (relation);

-- Whoever could read these views must still be able to.
DO $$
DECLARE
	privilege record;
BEGIN
	FOR privilege IN
		SELECT added, grantee, is_grantable
		FROM (VALUES ('get_wal_metrics', 'get_metrics'), ('get_deep_metrics', 'get_metrics'),
			('get_deep_checks', 'get_verified_files')) pairs (added, sibling),
			pg_proc, aclexplode(proacl)
		WHERE oid = format('bgverify.%I()', sibling)::regprocedure
	LOOP
		EXECUTE format('GRANT EXECUTE ON FUNCTION bgverify.%I TO %s %s', privilege.added,
			CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
			CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' ELSE '' END);
	END LOOP;
END
$$;
