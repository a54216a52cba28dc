-- Every schedule: first those that are overdue now, then those that missed a run in the window.
-- Parameter: label, which goes by the schedule's own labels.
SELECT
    job_name, schedule, last_run_at, due_at, missed, timezone, missed_runs, last_missed_at,
    missed_times
FROM schedules
WHERE (getvariable('label') IS NULL
    OR (coalesce(to_json(labels), '{}') ->> map_keys(getvariable('label'))) = map_values(getvariable('label')))
ORDER BY missed DESC, missed_runs > 0 DESC, due_at, job_name;
