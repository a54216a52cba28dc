-- Receipts, which are the log's rows with no job. The rebuild that follows fills what is derived.

-- A receipt can change many jobs, and long after it came, so a job's row is no longer known by a
-- `seq`. The table is in the order of this number.
ALTER TABLE job_rows ADD COLUMN row_number BIGINT;
ALTER TABLE job_rows ADD COLUMN owed_to_parent BOOLEAN;
ALTER TABLE job_rows ADD COLUMN confirmed_by VARCHAR;

CREATE TABLE unmatched_rows (
    seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    fingerprint UBIGINT NOT NULL USING COMPRESSION uncompressed,
    is_repeat BOOLEAN NOT NULL,
    occurred_at TIMESTAMPTZ NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    type VARCHAR NOT NULL,
    surface VARCHAR NOT NULL,
    thread VARCHAR,
    message_id VARCHAR NOT NULL,
    witness VARCHAR
);

-- Every shard reads every receipt, but has only some of the jobs. So the others tell the shard that
-- has partition 0 which receipts they have matched, and that one lists the rest.
CREATE TABLE matches_to_tell (seq BIGINT NOT NULL, fingerprint UBIGINT NOT NULL);
CREATE TABLE matched_elsewhere (fingerprint UBIGINT NOT NULL, received_at TIMESTAMPTZ NOT NULL);
