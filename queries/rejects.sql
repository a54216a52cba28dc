-- Rejected input, newest first, with up to ten of the jobs that each names and its first bytes.
-- Parameters: cause, job_id.
SELECT
    id, received_at, source, cause, error, job_ids,
    coalesce(try(decode(first_bytes)), first_bytes::VARCHAR) AS payload
FROM listed_rejects
LEFT JOIN (
    SELECT reject_id AS own_id, min(job_id, 10) AS job_ids FROM rejected_jobs GROUP BY reject_id
) USING (own_id)
WHERE (getvariable('cause') IS NULL OR cause = getvariable('cause'))
    AND (
        getvariable('job_id') IS NULL
        OR own_id IN (SELECT reject_id FROM rejected_jobs WHERE job_id = getvariable('job_id'))
    )
ORDER BY own_id DESC;
