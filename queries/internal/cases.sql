-- What the metrics need of each job. aggregates/cases.rs may add a condition, and puts the values of
-- the metrics' labels in place of the last comment.
SELECT
    row_number, job_key, surface, enum_code(stage) AS stage, enum_code(reason) AS reason, found AS findings,
    needs_unsound, needs_missing, is_question, copies_whole,
    dismissed_at IS NOT NULL AS dismissed, coalesce(finished_at, last_heard_at) AS dated_at,
    delivered_at, seen_at, leased_at, deadline, confirmed_by IS NOT NULL AS confirmed,
    CASE WHEN strlen(job_name) <= 512 THEN job_name END AS job_name
    /* labels */
FROM job_rows
