-- What is derived from the log, and what the views judge it by.

-- Rows are deleted and appended, never updated, so the table stays in the order of `last_seq`
-- and a range of it can be found with no index.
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
    trait_bits UTINYINT NOT NULL,
    finding_bits UTINYINT NOT NULL,
    surface VARCHAR NOT NULL,
    thread VARCHAR,
    started_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ,
    delivered_at TIMESTAMPTZ,
    seen_at TIMESTAMPTZ,
    dismissed_at TIMESTAMPTZ,
    last_heard_at TIMESTAMPTZ,
    leased_at TIMESTAMPTZ,
    deadline TIMESTAMPTZ,
    job_name VARCHAR,
    parent_id VARCHAR,
    depends_on VARCHAR,
    details VARCHAR
);

CREATE TABLE stale_jobs (job_id VARCHAR NOT NULL);

CREATE TABLE clock (as_of TIMESTAMPTZ);
INSERT INTO clock VALUES (NULL);

CREATE TABLE settings (
    surface VARCHAR,
    finish_within_us BIGINT NOT NULL,
    deliver_within_us BIGINT NOT NULL,
    see_within_us BIGINT,
    window_us BIGINT NOT NULL
);
