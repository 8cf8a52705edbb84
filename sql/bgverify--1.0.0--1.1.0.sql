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
CREATE OR REPLACE VIEW bgverify.metrics AS
SELECT * FROM bgverify.get_metrics(), bgverify.get_wal_metrics();

-- Whoever could read the view must still be able to.
DO $$
DECLARE
	privilege record;
BEGIN
	FOR privilege IN
		SELECT grantee, is_grantable FROM pg_proc, aclexplode(proacl)
		WHERE oid = 'bgverify.get_metrics()'::regprocedure
	LOOP
		EXECUTE format('GRANT EXECUTE ON FUNCTION bgverify.get_wal_metrics TO %s %s',
			CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
			CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' ELSE '' END);
	END LOOP;
END
$$;
