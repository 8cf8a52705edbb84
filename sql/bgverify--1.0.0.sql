\echo Use "CREATE EXTENSION bgverify" to load this file. \quit

-- The owner of a schema can replace whatever is in it.
DO $$
BEGIN
	IF NOT (SELECT r.rolsuper
			FROM pg_catalog.pg_namespace n
			JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
			WHERE n.nspname OPERATOR(pg_catalog.=) 'bgverify') THEN
		RAISE EXCEPTION 'schema "bgverify" exists and is not owned by a superuser'
			USING ERRCODE = 'insufficient_privilege',
				HINT = 'Drop or rename that schema, then create the extension.';
	END IF;
END
$$;

-- Objects that someone has put into the schema must not capture a name.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
	IF NOT EXISTS (SELECT FROM pg_settings WHERE name = 'bgverify.enabled') THEN
		RAISE WARNING 'bgverify verifies nothing until it is preloaded'
			USING HINT = 'Add bgverify to shared_preload_libraries, and restart the server.';
	END IF;
END
$$;

COMMENT ON SCHEMA bgverify IS 'verification of every page on disk';
GRANT USAGE ON SCHEMA bgverify TO PUBLIC;

CREATE TYPE bgverify.finding AS (
	id bigint,
	severity text,
	kind text,
	datname text,
	relation text,
	table_name text,
	fork text,
	first_block bigint,
	last_block bigint,
	path text,
	detail text,
	first_seen timestamptz,
	last_seen timestamptz,
	acknowledged_at timestamptz,
	note text,
	advice text,
	repairable boolean
);
COMMENT ON TYPE bgverify.finding IS 'a piece of confirmed damage';

-- History

CREATE TABLE bgverify.finding_history (
	LIKE bgverify.finding,
	node text,
	closed_at timestamptz,
	closed_reason text,
	node_id bigint
);
CREATE INDEX finding_history_id ON bgverify.finding_history (node_id, id);
COMMENT ON TABLE bgverify.finding_history IS 'every finding, open or closed';
COMMENT ON INDEX bgverify.finding_history_id IS 'finds the row to update';

CREATE TABLE bgverify.pass_history (
	node text,
	pass_id bigint,
	started_at timestamptz,
	finished_at timestamptz,
	outcome text,
	files bigint,
	pages_verified bigint,
	pages_from_cache bigint,
	pages_skipped bigint,
	errors bigint,
	warnings bigint,
	pages_excluded bigint,
	suspects_dismissed bigint,
	deep boolean,
	deep_skipped bigint,
	detail text,
	node_id bigint
);
CREATE INDEX pass_history_id ON bgverify.pass_history (node_id, pass_id);
CREATE INDEX pass_history_finished ON bgverify.pass_history (finished_at);
COMMENT ON TABLE bgverify.pass_history IS 'every finished pass';
COMMENT ON INDEX bgverify.pass_history_id IS 'finds the row to update';
COMMENT ON INDEX bgverify.pass_history_finished IS 'finds the rows that have expired';

-- Without this, a publication FOR ALL TABLES would forbid updates and deletes.
ALTER TABLE bgverify.finding_history REPLICA IDENTITY FULL;
ALTER TABLE bgverify.pass_history REPLICA IDENTITY FULL;

SELECT pg_extension_config_dump('bgverify.finding_history', '');
SELECT pg_extension_config_dump('bgverify.pass_history', '');

-- Views

CREATE FUNCTION bgverify.get_status(
	OUT node text, OUT role text, OUT health text, OUT reason text,
	OUT state text, OUT checksums boolean, OUT read_mode text,
	OUT open_errors bigint, OUT open_warnings bigint,
	OUT last_pass_finished timestamptz, OUT next_pass_at timestamptz,
	OUT heartbeat timestamptz, OUT excluded text, OUT deep_missing text,
	OUT webhook_error text, OUT history_error text)
AS 'MODULE_PATHNAME', 'bgv_get_status' LANGUAGE C;
CREATE VIEW bgverify.status AS SELECT * FROM bgverify.get_status();
COMMENT ON FUNCTION bgverify.get_status IS 'internal: serves bgverify.status';
COMMENT ON VIEW bgverify.status IS 'the health of this server, in one row';

CREATE FUNCTION bgverify.get_metrics(
	OUT health bigint, OUT up bigint, OUT checksums_enabled bigint,
	OUT open_errors bigint, OUT open_warnings bigint, OUT findings_total bigint,
	OUT passes_total bigint, OUT pages_verified_total bigint,
	OUT suspects_dismissed_total bigint,
	OUT pass_overdue bigint, OUT last_pass_incomplete bigint,
	OUT last_pass_duration_seconds float8,
	OUT last_complete_pass_timestamp_seconds float8,
	OUT heartbeat_age_seconds float8, OUT pass_progress_ratio float8,
	OUT backoff_factor bigint, OUT alerts_pending bigint,
	OUT alerts_failing bigint)
AS 'MODULE_PATHNAME', 'bgv_get_metrics' LANGUAGE C;
CREATE VIEW bgverify.metrics AS SELECT * FROM bgverify.get_metrics();
COMMENT ON FUNCTION bgverify.get_metrics IS 'internal: serves bgverify.metrics';
COMMENT ON VIEW bgverify.metrics IS 'one row of numbers, for monitoring systems';

CREATE FUNCTION bgverify.get_progress(
	OUT pid integer, OUT pass_id bigint, OUT phase text, OUT datid oid,
	OUT path text, OUT blks_total bigint, OUT blks_scanned bigint,
	OUT bytes_per_second bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_progress' LANGUAGE C ROWS 1;
CREATE VIEW bgverify.progress AS
SELECT pid, pass_id, phase, datid, d.datname::text COLLATE "default" AS datname, path,
	blks_total, blks_scanned, bytes_per_second,
	make_interval(secs => ceil((blks_total - blks_scanned)::float8
		* current_setting('block_size')::float8 / nullif(bytes_per_second, 0))) AS eta
FROM bgverify.get_progress() p LEFT JOIN pg_database d ON d.oid = p.datid;
COMMENT ON FUNCTION bgverify.get_progress IS 'internal: serves bgverify.progress';
COMMENT ON VIEW bgverify.progress IS 'a row for each running reader';

CREATE FUNCTION bgverify.get_findings() RETURNS SETOF bgverify.finding
AS 'MODULE_PATHNAME', 'bgv_get_findings' LANGUAGE C ROWS 100;
CREATE VIEW bgverify.findings AS SELECT * FROM bgverify.get_findings();
COMMENT ON FUNCTION bgverify.get_findings IS 'internal: serves bgverify.findings';
COMMENT ON VIEW bgverify.findings IS 'the open findings of this server';

CREATE FUNCTION bgverify.get_endpoints(
	OUT name text, OUT format text, OUT pending bigint,
	OUT last_success timestamptz, OUT last_error text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_endpoints' LANGUAGE C ROWS 4;
CREATE VIEW bgverify.endpoints AS SELECT * FROM bgverify.get_endpoints();
COMMENT ON FUNCTION bgverify.get_endpoints IS 'internal: serves bgverify.endpoints';
COMMENT ON VIEW bgverify.endpoints IS 'the state of delivery to each webhook endpoint';

CREATE FUNCTION bgverify.get_verified_files(
	OUT tablespace oid, OUT filenode oid, OUT verified_at timestamptz)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_get_verified_files' LANGUAGE C ROWS 10000;
CREATE FUNCTION bgverify.is_excluded(tablespace name, shared boolean)
RETURNS boolean
AS 'MODULE_PATHNAME', 'bgv_is_excluded' LANGUAGE C STRICT STABLE;
CREATE VIEW bgverify.relations AS
WITH verified AS MATERIALIZED (
	SELECT tablespace, filenode, max(verified_at) AS at
	FROM bgverify.get_verified_files() GROUP BY 1, 2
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
	bgverify.is_excluded(t.spcname, s.relisshared) AS excluded, s.relid
FROM stored s
JOIN pg_tablespace t ON t.oid = s.tablespace
LEFT JOIN verified v USING (tablespace, filenode)
LEFT JOIN found f USING (relation);
COMMENT ON FUNCTION bgverify.get_verified_files IS 'internal: serves bgverify.relations';
COMMENT ON FUNCTION bgverify.is_excluded IS 'internal: serves bgverify.relations';
COMMENT ON VIEW bgverify.relations IS 'when each relation of this database was last verified';

-- Functions

CREATE FUNCTION bgverify.verify_cluster(
	throttle boolean DEFAULT true, deep boolean DEFAULT false)
RETURNS bgverify.pass_history
AS 'MODULE_PATHNAME', 'bgv_call_verify_cluster' LANGUAGE C;
COMMENT ON FUNCTION bgverify.verify_cluster IS 'run a whole pass and wait for it';

CREATE FUNCTION bgverify.verify_relation(
	relation regclass, throttle boolean DEFAULT true, deep boolean DEFAULT false)
RETURNS SETOF bgverify.finding
AS 'MODULE_PATHNAME', 'bgv_call_verify_relation' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION bgverify.verify_relation IS
	'check a relation now, with its partitions, TOAST and indexes';

CREATE FUNCTION bgverify.start_pass() RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_start_pass' LANGUAGE C;
COMMENT ON FUNCTION bgverify.start_pass IS 'ask for a pass, without waiting for it';

CREATE FUNCTION bgverify.pause() RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_pause' LANGUAGE C;
COMMENT ON FUNCTION bgverify.pause IS 'hold background passes, across restarts too';

CREATE FUNCTION bgverify.resume() RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_resume' LANGUAGE C;
COMMENT ON FUNCTION bgverify.resume IS 'end a pause';

CREATE FUNCTION bgverify.acknowledge(id bigint, note text DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_acknowledge' LANGUAGE C;
COMMENT ON FUNCTION bgverify.acknowledge IS 'stop the reminders for a finding';

CREATE FUNCTION bgverify.test_alert(OUT name text, OUT ok boolean, OUT detail text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_call_test_alert' LANGUAGE C ROWS 4;
COMMENT ON FUNCTION bgverify.test_alert IS 'post a test to every endpoint';

CREATE FUNCTION bgverify.affected_rows(id bigint, OUT ctid tid, OUT key jsonb)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_call_affected_rows' LANGUAGE C;
COMMENT ON FUNCTION bgverify.affected_rows IS 'the keys of the rows on damaged pages';

CREATE FUNCTION bgverify.evidence(id bigint, OUT block bigint, OUT page bytea)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'bgv_call_evidence' LANGUAGE C ROWS 16;
COMMENT ON FUNCTION bgverify.evidence IS 'the bytes of damaged pages, as first seen';

CREATE FUNCTION bgverify.repair(id bigint, OUT repaired boolean, OUT detail text)
AS 'MODULE_PATHNAME', 'bgv_call_repair' LANGUAGE C;
COMMENT ON FUNCTION bgverify.repair IS 'write good copies from memory over damaged pages';

-- Privileges

REVOKE ALL ON FUNCTION bgverify.get_status, bgverify.get_metrics,
	bgverify.get_progress, bgverify.get_findings, bgverify.get_endpoints,
	bgverify.get_verified_files, bgverify.is_excluded, bgverify.verify_cluster,
	bgverify.verify_relation, bgverify.start_pass, bgverify.pause,
	bgverify.resume, bgverify.acknowledge, bgverify.test_alert,
	bgverify.affected_rows, bgverify.evidence, bgverify.repair
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION bgverify.get_status, bgverify.get_metrics,
	bgverify.get_progress, bgverify.get_findings, bgverify.get_endpoints,
	bgverify.get_verified_files, bgverify.is_excluded
TO pg_monitor;
GRANT SELECT ON bgverify.status, bgverify.metrics, bgverify.progress,
	bgverify.findings, bgverify.endpoints, bgverify.relations,
	bgverify.finding_history, bgverify.pass_history
TO pg_monitor;
