\echo Use "ALTER EXTENSION bgverify UPDATE" to load this file. \quit

-- Objects that someone has put into the schema must not capture a name.
SET LOCAL search_path = pg_catalog, pg_temp;
