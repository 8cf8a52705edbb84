\echo Use "ALTER EXTENSION bgverify UPDATE" to load this file. \quit

-- Objects that someone has put into the schema must not capture a name.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE FUNCTION bgverify.resolve(id bigint, note text DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'bgv_call_resolve' LANGUAGE C;
COMMENT ON FUNCTION bgverify.resolve IS 'close a finding that cannot close by itself';
REVOKE ALL ON FUNCTION bgverify.resolve FROM PUBLIC;
