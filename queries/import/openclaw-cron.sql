-- OpenClaw's cron run logs as Lasthop events: lasthop audit --from openclaw-cron FILE...
--
-- To read another runtime's logs, copy this file, change it, and pass it as --from FILE.sql.
-- It is one DuckDB query over `input`, which has a row for each record of the file:
--   _line    the record's line, to be passed on so that a reject can name it
--   _record  the record as JSON; ->> gives NULL for a key that it lacks
-- Each row of the result is one event: type, job_id, occurred_at and any of the event's fields.
--
-- The log's `summary` is the result's text and `error` may quote it, so neither is selected.
WITH logged AS (
    SELECT
        _line,
        coalesce(lower(trim(_record ->> 'action')), 'finished') AS action,
        _record ->> 'jobId' AS schedule,
        _record ->> 'runAtMs' AS started_at,
        _record ->> 'ts' AS finished_at,
        lower(trim(_record ->> 'status')) AS status,
        replace(lower(trim(_record ->> 'deliveryStatus')), '_', '-') AS delivery_status,
        try_cast(_record ->> 'delivered' AS BOOLEAN) AS delivered,
        (_record ->> 'error') ILIKE '%announce%fail%' AS announce_failed
    FROM input
),

runs AS (
    SELECT
        *,
        -- jobId names the schedule, and every run of it owes a result of its own.
        nullif(trim(schedule), '') || ':'
            || split_part(coalesce(started_at, finished_at), '.', 1) AS job_id,
        CASE
            WHEN delivery_status = 'delivered' THEN 'delivered'
            WHEN delivery_status = 'not-delivered' OR announce_failed THEN 'delivery_failed'
            WHEN delivery_status = 'not-requested' THEN NULL
            WHEN delivery_status IS NULL AND delivered THEN 'delivered'
            WHEN delivery_status IS NULL AND NOT delivered THEN 'delivery_failed'
            -- A run that was skipped has no result to send.
            WHEN status = 'skipped' THEN NULL
            -- `unknown`, or no word at all: it may have gone out, so it must not be sent again.
            ELSE 'delivery_attempted'
        END AS send
    FROM logged
    WHERE action = 'finished'
)

SELECT _line, 'job_started' AS type, job_id, started_at AS occurred_at, schedule AS job_name
FROM runs
WHERE started_at IS NOT NULL AND finished_at IS NOT NULL

UNION ALL BY NAME

SELECT
    _line,
    'job_finished' AS type,
    job_id,
    finished_at AS occurred_at,
    schedule AS job_name,
    CASE
        WHEN status = 'ok' OR announce_failed THEN 'complete'
        WHEN status = 'error' THEN 'failed'
        WHEN status = 'skipped' THEN 'no_op'
    END AS outcome,
    CASE
        WHEN send IS NOT NULL THEN 'always'
        WHEN status = 'skipped' THEN 'if_news'
        ELSE 'never'
    END AS notify
FROM runs

UNION ALL BY NAME

SELECT _line, send AS type, job_id, finished_at AS occurred_at
FROM runs
WHERE send IS NOT NULL

UNION ALL BY NAME

-- A record of a kind that is not known here is rejected, so that no run goes missing unnoticed.
SELECT _line, 'action ' || action AS type, schedule AS job_id, finished_at AS occurred_at
FROM logged
WHERE action NOT IN ('started', 'finished')

ORDER BY _line, occurred_at, type;
