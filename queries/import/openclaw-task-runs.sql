-- The cron runs in OpenClaw's state database, as records for openclaw-cron.sql. This is SQLite's SQL.
--
-- The column delivery_status is not read: it is about notices of the task, and not its result.
WITH tasks AS (
    SELECT
        task_id, source_id, status, error, terminal_summary, created_at, started_at, ended_at,
        coalesce(nullif(CAST(detail_json AS TEXT), 'null'), '{}') AS detail
    FROM task_runs
    -- Stands in for the columns that a version lacks, and leaves alone those that it has.
    NATURAL LEFT JOIN (
        SELECT NULL AS detail_json, NULL AS error, NULL AS terminal_summary, NULL AS created_at
    )
    WHERE runtime = 'cron'
)

SELECT
    task_id,
    CASE
        -- Passed on as it is, to be rejected by name.
        WHEN NOT json_valid(detail) OR json_type(detail) != 'object' THEN detail
        WHEN detail ->> 'kind' = 'cron-run' THEN json_set(
            -- Some versions keep these beside the detail, and not in it.
            json_insert(detail, '$.error', error, '$.summary', terminal_summary, '$.runAtMs', started_at),
            '$.jobId', source_id,
            '$.ts', ended_at
        )
        -- OpenClaw's own history leaves these rows out, though a run that vanished is one of them.
        ELSE json_object(
            'bare', json('true'),
            'jobId', source_id,
            'runAtMs', coalesce(started_at, created_at),
            'ts', ended_at,
            'action', iif(status = 'lost' OR ended_at IS NULL, 'unfinished', 'finished'),
            'status', CASE
                WHEN status != 'succeeded' THEN 'error'
                -- A trigger looked, and found no reason to run.
                WHEN json_type(detail, '$.triggerFired') = 'false' THEN 'skipped'
                ELSE 'ok'
            END,
            'error', error,
            'summary', terminal_summary
        )
    END
FROM tasks
