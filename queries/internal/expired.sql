-- Up to $2 jobs that retention may drop, given that nothing since the time $1 may go.
WITH expired AS NOT MATERIALIZED (
    SELECT job_id, last_seq
    FROM job_facts
    WHERE greatest(finished_at, delivered_at, seen_at, dismissed_at, last_heard_at)
            < make_timestamptz($1::BIGINT)
        AND stage <> 'unfinished'
        AND (stage <> 'never_delivered' OR dismissed_at IS NOT NULL)
        -- In a backfill an old receipt may be just ahead of its job, which would then be an orphan.
        AND (stage <> 'unmatched' OR last_seq < (
            SELECT coalesce(min(seq), 9223372036854775807)
            FROM event_log
            WHERE received_at >= make_timestamptz($1::BIGINT)
        ))
),
-- A job that stays keeps the jobs that it needs, or its handoff would be judged without them.
needed AS (
    SELECT needed_id FROM needs
    SEMI JOIN job_facts USING (job_id)
    ANTI JOIN expired USING (job_id)
)
SELECT job_id, last_seq
FROM expired
ANTI JOIN needed ON needed_id = job_id
ORDER BY last_seq
LIMIT $2;
