-- The log, the rejects and the writer's own state. A released migration is never edited.

-- Narrow on purpose: each column costs on every append, even when it is null. The `events` view
-- widens it. Within a batch, a job's events stand together.
CREATE TABLE event_log (
    seq BIGINT NOT NULL,
    job_key UBIGINT NOT NULL,
    job_id VARCHAR NOT NULL,
    type ENUM (
        'job_started', 'heartbeat', 'job_finished', 'delivery_attempted', 'delivered',
        'delivery_failed', 'seen', 'dismissed'
    ) NOT NULL,
    occurred_at TIMESTAMPTZ NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    surface VARCHAR,
    thread VARCHAR,
    details VARCHAR,
    kafka_topic VARCHAR,
    kafka_partition INTEGER,
    kafka_offset BIGINT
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
