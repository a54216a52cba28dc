-- Every schedule, those with a missed run first. A shard sees only some runs, so there `missed` is null.
SELECT job_name, schedule, last_run_at, due_at, missed, timezone
FROM schedules
ORDER BY missed DESC, due_at, job_name;
