-- The tables that a rebuild fills. When they are whole, each loses its `next_` and replaces the table
-- of that name. The views must fit the old tables until then, so a new column also needs a migration.

-- Rows are appended in the order of `row_number`, so a range of those is found with no index. A
-- sighting and a handoff update a few narrow columns in place. Any other change replaces the row.
-- Long texts have columns of their own, so that reading `details` never loads them. Naming a
-- compression spares trying the others.
CREATE OR REPLACE TABLE next_job_rows (
    last_seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    job_uuid UUID USING COMPRESSION uncompressed,
    job_text VARCHAR,
    stage ENUM (
        'unmatched', 'exempt', 'unfinished', 'seen', 'delivered_not_seen', 'never_delivered'
    ) NOT NULL USING COMPRESSION bitpacking,
    reason ENUM (
        'dry_run', 'private', 'no_news', 'unknown', 'partial', 'relayed_approval',
        'wrong_content', 'misrouted', 'send_failed', 'not_attempted'
    ) USING COMPRESSION bitpacking,
    outcome ENUM ('complete', 'no_op', 'incomplete', 'failed') USING COMPRESSION bitpacking,
    -- The fold's findings, with commas between; null if there is none.
    found VARCHAR,
    surface VARCHAR NOT NULL,
    thread VARCHAR,
    job_name VARCHAR,
    parent_id VARCHAR,
    depends_on VARCHAR,
    details VARCHAR,
    summary VARCHAR,
    result_ref VARCHAR,
    labels VARCHAR,
    started_at TIMESTAMPTZ USING COMPRESSION bitpacking,
    finished_at TIMESTAMPTZ USING COMPRESSION bitpacking,
    delivered_at TIMESTAMPTZ USING COMPRESSION bitpacking,
    seen_at TIMESTAMPTZ USING COMPRESSION bitpacking,
    dismissed_at TIMESTAMPTZ USING COMPRESSION rle,
    last_heard_at TIMESTAMPTZ USING COMPRESSION rle,
    leased_at TIMESTAMPTZ USING COMPRESSION rle,
    deadline TIMESTAMPTZ USING COMPRESSION rle,
    flags UINTEGER NOT NULL USING COMPRESSION bitpacking,
    row_number BIGINT NOT NULL USING COMPRESSION bitpacking,
    confirmed_by VARCHAR,
    -- The first 8 bytes of the SHA-256 of the job's id and of its thread, which are quick to search.
    job_key UBIGINT NOT NULL USING COMPRESSION uncompressed,
    thread_key UBIGINT USING COMPRESSION uncompressed,
    -- The threads of its events, less `thread`, as JSON. Null for none, and `[]` for too many to list.
    other_threads VARCHAR,
    -- Only an undelivered job has these two, since only its advice reads them.
    first_event_at TIMESTAMPTZ USING COMPRESSION rle,
    looked_at TIMESTAMPTZ USING COMPRESSION rle,
    -- A stored column costs much the same to write however narrow it is, so these share `flags`.
    needs_unsound BOOLEAN AS ((flags & 1) > 0),
    needs_missing BOOLEAN AS ((flags & 2) > 0),
    is_question BOOLEAN AS ((flags & 4) > 0),
    dry_run BOOLEAN AS ((flags & 8) > 0),
    may_retry BOOLEAN AS ((flags & 16) > 0),
    has_address BOOLEAN AS ((flags & 32) > 0),
    copies_whole BOOLEAN AS ((flags & 64) > 0),
    landed_home BOOLEAN AS ((flags & 128) > 0),
    owed_to_origin BOOLEAN AS ((flags & 256) > 0),
    owed_to_parent BOOLEAN AS ((flags & 512) > 0),
    lossy_reporting BOOLEAN AS ((flags & 1024) > 0),
    -- The job's partition, if the store is a shard.
    home INTEGER AS ((flags >> 16)::INTEGER)
);
COMMENT ON TABLE next_job_rows IS 'Internal: the stored form of job_facts.';

CREATE OR REPLACE TABLE next_unmatched_rows (
    seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    fingerprint UBIGINT NOT NULL USING COMPRESSION uncompressed,
    is_repeat BOOLEAN NOT NULL,
    occurred_at TIMESTAMPTZ NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    type VARCHAR NOT NULL,
    surface VARCHAR NOT NULL,
    thread VARCHAR,
    message_id VARCHAR NOT NULL,
    witness VARCHAR,
    -- The message's partition, if the store is a shard. A copy of another shard's receipt is not listed.
    home INTEGER
);
COMMENT ON TABLE next_unmatched_rows IS 'Internal: the receipts that have no job in this store.';

CREATE OR REPLACE TABLE next_checkpoint AS FROM checkpoint LIMIT 0;
COMMENT ON TABLE next_checkpoint IS 'Internal: how far the jobs'' rows and the state store have followed the log.';
