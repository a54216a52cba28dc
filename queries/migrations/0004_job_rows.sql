-- Jobs' rows with a named column for each fact. The rebuild that follows fills them. The history
-- now finds a job's events, so the log needs no key, and the ledger lists the stale jobs.

ALTER TABLE event_log DROP COLUMN job_key;

DROP TABLE stale_jobs;

DROP TABLE job_rows;

-- A job's row is deleted and appended anew at each of its events, so the table stays in the order
-- of `last_seq` and a range of it can be found with no index. Only the last three columns are ever
-- updated. Long texts have columns of their own, so that reading `details` never loads them.
CREATE TABLE job_rows (
    last_seq BIGINT NOT NULL USING COMPRESSION bitpacking,
    job_uuid UUID,
    job_text VARCHAR,
    stage ENUM (
        'unmatched', 'exempt', 'unfinished', 'seen', 'delivered_not_seen', 'never_delivered'
    ) NOT NULL,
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
    started_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ,
    delivered_at TIMESTAMPTZ,
    seen_at TIMESTAMPTZ,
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
    parent_missing BOOLEAN NOT NULL
);
