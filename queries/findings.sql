-- One row per finding of each job, of any age and dismissed or not, newest first.
-- Parameters: surface, finding.
SELECT job_id, job_name, surface, finding, state, finished_at, dismissed_at
FROM (
    SELECT job_id, job_name, surface, unnest(findings) AS finding, state, finished_at, dismissed_at
    FROM verdicts
    WHERE has_findings
)
WHERE (getvariable('surface') IS NULL OR surface = getvariable('surface'))
    AND (getvariable('finding') IS NULL OR finding = getvariable('finding'))
ORDER BY finished_at DESC NULLS FIRST, job_id, finding;
