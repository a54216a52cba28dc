-- The tables that a rebuild fills. When they are whole, each loses its `next_` and replaces the table
-- of that name. The views must fit the old tables until then, so a new column also needs a migration.

-- Rows are appended in the order of `row_number`, so a range of those is found with no index. A
-- sighting and a handoff update a few narrow columns in place. Any other change replaces the row.
-- Long texts have columns of their own, so that reading `details` never loads them.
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
    ),
    outcome ENUM ('complete', 'no_op', 'incomplete', 'failed'),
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
    dismissed_at TIMESTAMPTZ,
    last_heard_at TIMESTAMPTZ,
    leased_at TIMESTAMPTZ,
    deadline TIMESTAMPTZ,
    is_question BOOLEAN NOT NULL,
    dry_run BOOLEAN NOT NULL,
    may_retry BOOLEAN NOT NULL,
    has_address BOOLEAN NOT NULL,
    copies_whole BOOLEAN NOT NULL,
    landed_home BOOLEAN NOT NULL,
    owed_to_origin BOOLEAN NOT NULL,
    needs_unsound BOOLEAN NOT NULL,
    needs_missing BOOLEAN NOT NULL,
    parent_missing BOOLEAN NOT NULL,
    row_number BIGINT NOT NULL USING COMPRESSION bitpacking,
    owed_to_parent BOOLEAN NOT NULL,
    confirmed_by VARCHAR,
    -- The first 8 bytes of the SHA-256 of the job's id and of its thread, which are quick to search.
    job_key UBIGINT NOT NULL USING COMPRESSION uncompressed,
    thread_key UBIGINT USING COMPRESSION uncompressed,
    -- The threads of its events, less `thread`, as JSON. Null for none, and `[]` for too many to list.
    other_threads VARCHAR,
    -- Only an undelivered job has these three, since only its advice reads them.
    first_event_at TIMESTAMPTZ,
    looked_at TIMESTAMPTZ,
    lossy_reporting BOOLEAN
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
    witness VARCHAR
);
COMMENT ON TABLE next_unmatched_rows IS 'Internal: the receipts that have no job in this store.';

CREATE OR REPLACE TABLE next_matches_to_tell (seq BIGINT NOT NULL, fingerprint UBIGINT NOT NULL);
COMMENT ON TABLE next_matches_to_tell IS 'Internal: the receipts that this shard has matched, and has yet to report.';

CREATE OR REPLACE TABLE next_checkpoint AS FROM checkpoint LIMIT 0;
COMMENT ON TABLE next_checkpoint IS 'Internal: how far the jobs'' rows and the state store have followed the log.';
