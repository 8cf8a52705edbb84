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

-- Healing

-- repair() gains an argument.  To drop it would take users' grants and views
-- with it, and no command adds one, so it takes a new function's signature.
CREATE FUNCTION bgverify.new_repair(
	id bigint, source text DEFAULT NULL, OUT repaired boolean, OUT detail text)
AS 'MODULE_PATHNAME', 'bgv_call_repair' LANGUAGE C;
UPDATE pg_proc
SET (pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames, proargdefaults) = (
	SELECT pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames, proargdefaults
	FROM pg_proc WHERE oid = 'bgverify.new_repair(bigint, text)'::regprocedure)
WHERE oid = 'bgverify.repair(bigint)'::regprocedure;
DROP FUNCTION bgverify.new_repair;
COMMENT ON FUNCTION bgverify.repair IS 'mend damaged or lost pages from memory or another node';

CREATE FUNCTION bgverify.get_nodes(
	OUT node text, OUT role text, OUT health text, OUT open_errors bigint,
	OUT last_pass_finished timestamptz, OUT error text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_nodes' LANGUAGE C ROWS 3;
CREATE VIEW bgverify.nodes AS SELECT * FROM bgverify.get_nodes();
COMMENT ON FUNCTION bgverify.get_nodes IS 'internal: serves bgverify.nodes';
COMMENT ON VIEW bgverify.nodes IS 'the health of this server and each of its peers';
REVOKE ALL ON FUNCTION bgverify.get_nodes FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bgverify.get_nodes TO pg_monitor;
GRANT SELECT ON bgverify.nodes TO pg_monitor;

-- The rest check for themselves that the caller is a superuser or has the
-- REPLICATION attribute, which no grant can express.
CREATE FUNCTION bgverify.resend(
	path text, first_block bigint DEFAULT NULL, last_block bigint DEFAULT NULL,
	dry_run boolean DEFAULT false,
	OUT pages_sent bigint, OUT pages_refused bigint, OUT detail text,
	OUT start_lsn pg_lsn, OUT end_lsn pg_lsn)
AS 'MODULE_PATHNAME', 'bgv_call_resend' LANGUAGE C;
COMMENT ON FUNCTION bgverify.resend IS 'send the good pages of a file to every standby';

CREATE FUNCTION bgverify.get_greeting(
	OUT version text, OUT system_id bigint, OUT node_id bigint, OUT node text,
	OUT is_standby boolean, OUT timeline bigint, OUT health text,
	OUT open_errors bigint, OUT last_pass_finished bigint)
AS 'MODULE_PATHNAME', 'bgv_get_greeting' LANGUAGE C;
COMMENT ON FUNCTION bgverify.get_greeting IS 'internal: tells a peer which node this is';

CREATE FUNCTION bgverify.get_pages(
	database oid, tablespace oid, filenode oid, relid oid, layout integer,
	first_block bigint, count integer)
RETURNS bytea
AS 'MODULE_PATHNAME', 'bgv_get_pages' LANGUAGE C STRICT;
COMMENT ON FUNCTION bgverify.get_pages IS 'internal: gives the primary the pages that this standby can prove';

CREATE FUNCTION bgverify.get_unstored(
	history_table integer, OUT id bigint, OUT version bigint, OUT number bigint, OUT text text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_unstored' LANGUAGE C STRICT;
COMMENT ON FUNCTION bgverify.get_unstored IS 'internal: gives the primary the history of this standby';

CREATE FUNCTION bgverify.mark_stored(history_table integer, id bigint, version bigint)
RETURNS void
AS 'MODULE_PATHNAME', 'bgv_mark_stored' LANGUAGE C STRICT;
COMMENT ON FUNCTION bgverify.mark_stored IS 'internal: tells this standby what the primary has stored';
