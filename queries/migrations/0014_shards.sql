-- Shards now send each other messages, and a service can publish its verdicts.

DROP TABLE matches_to_tell;
DROP TABLE matched_elsewhere;

-- A rebuild that was under way starts again, with this release's tables.
DROP TABLE IF EXISTS next_job_rows;
DROP TABLE IF EXISTS next_unmatched_rows;
DROP TABLE IF EXISTS next_matches_to_tell;
DROP TABLE IF EXISTS next_checkpoint;

-- `placement` is a hash of the shard's partitions, or 0.
ALTER TABLE checkpoint ADD COLUMN next_message BIGINT DEFAULT 0;
ALTER TABLE checkpoint ADD COLUMN placement UBIGINT DEFAULT 0;

-- These answer queries until the rebuild that follows has replaced them.
ALTER TABLE job_rows ADD COLUMN home INTEGER;
ALTER TABLE unmatched_rows ADD COLUMN home INTEGER;

-- `partitions` is null unless the store is a shard.
CREATE TABLE new_log_summary AS
SELECT
    topics,
    (SELECT (state -> '$.following.partitions')::INTEGER[] FROM log_state WHERE (state ->> 'mode') = 'kafka')
        AS partitions,
    records_lost_at,
    dropped_until,
    nameless_reject_at,
    NULL::TIMESTAMPTZ AS nameless_reject_elsewhere_at
FROM log_summary;

DROP TABLE log_summary;

ALTER TABLE new_log_summary RENAME TO log_summary;

-- What other shards have said. These two tables share one series of ids. `job_key` is the job that
-- a message goes with, and `kind` is 0 for a handoff, 1 for a send, and 2 for a send that is gone.
CREATE TABLE messages (
    id BIGINT NOT NULL USING COMPRESSION bitpacking,
    received_at TIMESTAMPTZ NOT NULL USING COMPRESSION rle,
    kind UTINYINT NOT NULL USING COMPRESSION bitpacking,
    job_key UBIGINT NOT NULL USING COMPRESSION uncompressed,
    envelope BLOB NOT NULL USING COMPRESSION uncompressed
);

CREATE TABLE remote_runs (
    id BIGINT NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    job_key UBIGINT NOT NULL,
    version UINTEGER NOT NULL,
    job_name VARCHAR,
    ran_us BIGINT
);

CREATE TABLE outbox (id BIGINT NOT NULL, addressee INTEGER NOT NULL, envelopes BLOB NOT NULL);

CREATE TABLE unpublished (id BIGINT NOT NULL, job_id VARCHAR NOT NULL);
