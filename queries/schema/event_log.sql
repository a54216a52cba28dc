-- The log of a new store. It has the same columns as an older store's, but compresses `details` with
-- zstd, which takes half the time and half the room. DuckDB cannot change that for an existing column.

-- Narrow on purpose: each column costs on every append, even when it is null, and text costs most.
-- So an id that is a UUID is stored as one, the type and the topic are numbers, and uncommon fields
-- share `details`. The `events` view spells it all out. Naming a compression spares trying the others.
CREATE OR REPLACE TABLE event_log (
    seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    job_uuid UUID USING COMPRESSION rle,
    job_text VARCHAR,
    type_number UTINYINT NOT NULL USING COMPRESSION bitpacking,
    occurred_at TIMESTAMPTZ NOT NULL USING COMPRESSION bitpacking,
    received_at TIMESTAMPTZ NOT NULL,
    surface VARCHAR,
    thread VARCHAR,
    job_name VARCHAR,
    message_id VARCHAR USING COMPRESSION uncompressed,
    details VARCHAR USING COMPRESSION zstd,
    topic_number INTEGER USING COMPRESSION rle,
    kafka_partition INTEGER USING COMPRESSION bitpacking,
    kafka_offset BIGINT USING COMPRESSION bitpacking
);
