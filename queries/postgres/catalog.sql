-- As much of PostgreSQL's catalogue as tools need to list tables and columns. The store's public
-- relations appear as the tables of the schema `public`. What the store has none of is empty.

CREATE TYPE name AS VARCHAR;
CREATE TYPE regclass AS VARCHAR;
CREATE TYPE regnamespace AS VARCHAR;
CREATE TYPE regtype AS VARCHAR;

CREATE TABLE pg_namespace AS
SELECT *, 10 AS nspowner, NULL::VARCHAR[] AS nspacl
FROM (VALUES (11, 'pg_catalog'), (2200, 'public')) AS namespace (oid, nspname);

-- services/postgres/src/values.rs gives a column the same type.
CREATE TABLE types AS
FROM (VALUES
    (16, 1000, 'bool', 'boolean', 'B', 1, 'BOOLEAN'),
    (17, 1001, 'bytea', 'bytea', 'U', -1, 'BLOB'),
    (20, 1016, 'int8', 'bigint', 'N', 8, 'BIGINT'),
    (21, 1005, 'int2', 'smallint', 'N', 2, 'SMALLINT'),
    (23, 1007, 'int4', 'integer', 'N', 4, 'INTEGER'),
    (25, 1009, 'text', 'text', 'S', -1, 'VARCHAR'),
    (114, 199, 'json', 'json', 'U', -1, 'MAP(VARCHAR, VARCHAR)'),
    (700, 1021, 'float4', 'real', 'N', 4, 'FLOAT'),
    (701, 1022, 'float8', 'double precision', 'N', 8, 'DOUBLE'),
    (1082, 1182, 'date', 'date', 'D', 4, 'DATE'),
    (1083, 1183, 'time', 'time without time zone', 'D', 8, 'TIME'),
    (1114, 1115, 'timestamp', 'timestamp without time zone', 'D', 8, 'TIMESTAMP'),
    (1184, 1185, 'timestamptz', 'timestamp with time zone', 'D', 8, 'TIMESTAMP WITH TIME ZONE'),
    (1186, 1187, 'interval', 'interval', 'T', 16, 'INTERVAL'),
    (1700, 1231, 'numeric', 'numeric', 'N', -1, 'HUGEINT')
) AS type (oid, typarray, typname, shown, typcategory, typlen, own);

CREATE TABLE pg_type AS
SELECT
    *, 11 AS typnamespace, 10 AS typowner, 'b' AS typtype, false AS typnotnull, 0 AS typbasetype,
    -1 AS typtypmod, 0 AS typrelid, 0 AS typcollation, ',' AS typdelim, NULL::VARCHAR AS typdefault,
    if(typelem = 0, typname || 'in', 'array_in') AS typinput
FROM (
    SELECT *, 0 AS typelem FROM types
    UNION ALL
    SELECT typarray, 0, '_' || typname, shown || '[]', 'A', -1, own || '[]', oid FROM types
);

CREATE TABLE pg_class AS
SELECT
    (16383 + row_number() OVER (ORDER BY name))::INTEGER AS oid, name AS relname,
    2200 AS relnamespace, 10 AS relowner, 'r' AS relkind, 'p' AS relpersistence, 0 AS relam,
    0 AS reltype, 0 AS reloftype, 0 AS reltablespace, 0 AS reltoastrelid, 0 AS relchecks,
    -1::FLOAT AS reltuples, 0 AS relpages, 'd' AS relreplident, false AS relhasindex,
    false AS relhasrules, false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity,
    false AS relforcerowsecurity, false AS relispartition, NULL::VARCHAR AS relpartbound,
    NULL::VARCHAR[] AS reloptions, NULL::VARCHAR[] AS relacl
FROM unnest([
    'deliveries', 'events', 'jobs', 'rejected', 'rejected_jobs', 'schedules', 'unmatched_receipts'
]) AS public (name);

CREATE TABLE pg_attribute AS
SELECT
    pg_class.oid AS attrelid, column_name AS attname, coalesce(pg_type.oid, 25) AS atttypid,
    column_index::SMALLINT AS attnum, coalesce(typlen, -1) AS attlen, -1 AS atttypmod,
    0 AS attcollation, false AS attnotnull, false AS atthasdef, false AS attisdropped,
    '' AS attidentity, '' AS attgenerated, 'p' AS attstorage, '' AS attcompression,
    -1 AS attstattarget, NULL::VARCHAR[] AS attacl, comment
FROM duckdb_columns()
JOIN pg_class ON relname = table_name AND database_name = 'lasthop'
LEFT JOIN pg_type ON own = data_type;

CREATE TABLE pg_description AS
SELECT attrelid AS objoid, 1259 AS classoid, attnum::INTEGER AS objsubid, comment AS description
FROM pg_attribute
UNION ALL
SELECT oid, 1259, 0, comment
FROM pg_class
JOIN (
    SELECT database_name, table_name, comment FROM duckdb_tables()
    UNION ALL
    SELECT database_name, view_name, comment FROM duckdb_views()
) ON relname = table_name AND database_name = 'lasthop';

CREATE TABLE pg_database AS
SELECT
    1 AS oid, 'lasthop' AS datname, 10 AS datdba, 6 AS encoding, 'C' AS datcollate, 'C' AS datctype,
    true AS datallowconn, false AS datistemplate, NULL::VARCHAR[] AS datacl;

CREATE TABLE pg_tables AS
SELECT 'public' AS schemaname, relname AS tablename, 'lasthop' AS tableowner FROM pg_class;

CREATE TABLE pg_settings AS
FROM (VALUES
    ('datestyle', 'ISO, MDY'), ('max_identifier_length', '63'), ('max_index_keys', '32'),
    ('search_path', 'public'), ('server_encoding', 'UTF8'), ('server_version', '16.0'),
    ('server_version_num', '160000'), ('standard_conforming_strings', 'on'), ('timezone', 'UTC'),
    ('transaction_isolation', 'read committed'), ('transaction_read_only', 'on')
) AS settings (name, setting);

CREATE TABLE pg_am (oid INTEGER, amname VARCHAR);
CREATE TABLE pg_attrdef (oid INTEGER, adrelid INTEGER, adnum SMALLINT, adbin VARCHAR);
CREATE TABLE pg_collation (oid INTEGER, collname VARCHAR, collnamespace INTEGER);
CREATE TABLE pg_extension (oid INTEGER, extname VARCHAR, extversion VARCHAR);
CREATE TABLE pg_views (schemaname VARCHAR, viewname VARCHAR, viewowner VARCHAR, definition VARCHAR);

-- A statement's `information_schema.` becomes this prefix.
CREATE TABLE information_schema_schemata AS
SELECT 'lasthop' AS catalog_name, nspname AS schema_name FROM pg_namespace;

CREATE TABLE information_schema_tables AS
SELECT
    'lasthop' AS table_catalog, 'public' AS table_schema, relname AS table_name,
    'BASE TABLE' AS table_type
FROM pg_class;

CREATE TABLE information_schema_columns AS
SELECT
    'lasthop' AS table_catalog, 'public' AS table_schema, relname AS table_name,
    attname AS column_name, attnum::INTEGER AS ordinal_position, NULL::VARCHAR AS column_default,
    'YES' AS is_nullable, if(typelem = 0, shown, 'ARRAY') AS data_type, typname AS udt_name,
    NULL::INTEGER AS character_maximum_length
FROM pg_attribute
JOIN pg_class ON pg_class.oid = attrelid
JOIN pg_type ON pg_type.oid = atttypid;

CREATE MACRO version() AS 'PostgreSQL 16.0 (Lasthop, in DuckDB''s dialect)';
CREATE MACRO current_schema() AS 'public';
CREATE MACRO current_schemas(implicit) AS if(implicit, ['pg_catalog', 'public'], ['public']);
CREATE MACRO current_setting(wanted) AS (
    SELECT max(own.setting) FROM pg_settings AS own WHERE own.name = lower(wanted)
);
CREATE MACRO format_type(type, modifier) AS (SELECT max(shown) FROM pg_type AS own WHERE own.oid = (type));
CREATE MACRO to_regtype(wanted) AS (SELECT max(own.oid) FROM pg_type AS own WHERE own.typname = wanted);
CREATE MACRO to_regclass(wanted) AS if(suffix(wanted, 'pg_class'), 1259, (
    SELECT max(own.oid) FROM pg_class AS own WHERE own.relname = regexp_extract(wanted, '(\w+)"?$', 1)
));
CREATE MACRO col_description(relation, number) AS (
    SELECT max(own.description) FROM pg_description AS own
    WHERE own.objoid = relation AND own.objsubid = number
);
CREATE MACRO obj_description(relation, catalog := NULL) AS col_description(relation, 0);
CREATE MACRO pg_encoding_to_char(encoding) AS 'UTF8';
CREATE MACRO pg_get_expr(expression, relation, pretty := NULL) AS NULL::VARCHAR;
CREATE MACRO pg_get_serial_sequence(relation, attribute) AS NULL::VARCHAR;
CREATE MACRO pg_get_userbyid(role) AS 'lasthop';
CREATE MACRO quote_ident(word) AS if(
    regexp_full_match(word, '[a-z_][a-z0-9_]*'), word, '"' || replace(word, '"', '""') || '"'
);
