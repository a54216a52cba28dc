-- Settings by job name, schedules, and what has been notified.

CREATE TABLE job_settings (
    job_name VARCHAR NOT NULL,
    finish_within_us BIGINT,
    deliver_within_us BIGINT,
    sets_see_within BOOLEAN NOT NULL,
    see_within_us BIGINT
);

-- `last_run_at` outlives its job, which retention may drop before the next run is due.
CREATE TABLE schedule_rows (
    job_name VARCHAR NOT NULL,
    schedule VARCHAR NOT NULL,
    timezone VARCHAR,
    every_us BIGINT,
    start_within_us BIGINT NOT NULL,
    labels VARCHAR NOT NULL,
    set_at TIMESTAMPTZ NOT NULL,
    last_run_at TIMESTAMPTZ,
    due_at TIMESTAMPTZ
);

-- One row for each notification that is not yet resolved. `receiver` is a digest of its settings.
CREATE TABLE notified (receiver VARCHAR NOT NULL, id VARCHAR NOT NULL, state VARCHAR NOT NULL);
