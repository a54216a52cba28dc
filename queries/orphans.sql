-- Every orphan, of any age, oldest first: a finished job whose delivery is overdue.
-- Parameters: surface, reason, job_name.
SELECT
    job_id, job_name, surface, thread, reason, next_action, finished_at, due_at, summary,
    result_ref
FROM verdicts
WHERE stage = 'never_delivered' AND overdue
    AND (getvariable('surface') IS NULL OR surface = getvariable('surface'))
    AND (getvariable('reason') IS NULL OR reason = getvariable('reason'))
    AND (getvariable('job_name') IS NULL OR job_name = getvariable('job_name'))
ORDER BY finished_at, job_id;
