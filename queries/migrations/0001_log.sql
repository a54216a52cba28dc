-- The log, the rejects and the writer's own state. A released migration is never edited.

-- Narrow on purpose: each column costs on every append, even when it is null, and text costs most.
-- So an id that is a UUID is stored as one, the type and the topic are numbers, and uncommon fields
-- share `details`. The `events` view spells it all out. Within a batch, a job's events stand
-- together. Where the best compression is known it is named, which spares trying the others;
-- message ids are all different, and compressing them costs far more than it saves.
CREATE TABLE event_log (
    seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    job_key UBIGINT NOT NULL USING COMPRESSION rle,
    job_uuid UUID USING COMPRESSION rle,
    job_text VARCHAR,
    type_number UTINYINT NOT NULL USING COMPRESSION bitpacking,
    occurred_at TIMESTAMPTZ NOT NULL USING COMPRESSION bitpacking,
    received_at TIMESTAMPTZ NOT NULL,
    surface VARCHAR,
    thread VARCHAR,
    job_name VARCHAR,
    message_id VARCHAR USING COMPRESSION uncompressed,
    details VARCHAR,
    topic_number INTEGER,
    kafka_partition INTEGER,
    kafka_offset BIGINT USING COMPRESSION bitpacking
);

CREATE TABLE rejected (
    id BIGINT NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    source VARCHAR NOT NULL,
    cause VARCHAR NOT NULL,
    error VARCHAR NOT NULL,
    payload BLOB NOT NULL,
    record_time TIMESTAMPTZ NOT NULL,
    cloud_context VARCHAR,
    kafka_topic VARCHAR,
    kafka_partition INTEGER,
    kafka_offset BIGINT
);

CREATE TABLE ledger (state VARCHAR NOT NULL);
INSERT INTO ledger VALUES ('{}');
