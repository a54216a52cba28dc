-- What `serve --publish` gives of each job, as schemas/job.schema.json describes it. A condition is added.
SELECT
    job_id, job_name, kind, summary, parent_id, surface, thread, origin_surface, work_surface, dry_run,
    owed, outcome, started_at, finished_at, delivered_at, seen_at, due_at, dismissed_at, state, reason,
    next_action, overdue, orphan, findings, result_ref, labels, depends_on, confirmed_by
FROM verdicts
