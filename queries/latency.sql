-- Seconds from finished to delivered, and from delivered to seen, per surface, within the window.
-- A percentile is the least time that so many of the jobs took no longer than. Times are rounded
-- to three significant digits, so that millions of jobs need little memory.
WITH taken AS (
    SELECT
        surface,
        unnest(['deliver', 'see']) AS step,
        unnest([
            greatest(epoch_ms(delivered_at) - epoch_ms(finished_at), 0),
            epoch_ms(seen_at) - epoch_ms(delivered_at)
        ]) AS ms
    FROM verdicts
    WHERE owed AND in_window AND delivered_at IS NOT NULL
),
counted AS (
    SELECT
        surface,
        step,
        round(ms, least(3 - length(ms::VARCHAR), 0)::INTEGER) / 1000 AS seconds,
        count(*) AS jobs
    FROM taken
    WHERE ms IS NOT NULL
    GROUP BY ALL
),
ranked AS (
    SELECT
        *,
        sum(jobs) OVER (PARTITION BY surface, step ORDER BY seconds)
            / sum(jobs) OVER (PARTITION BY surface, step) AS share
    FROM counted
)
SELECT
    surface,
    sum(if(step = 'deliver', jobs, 0))::BIGINT AS delivered,
    min(seconds) FILTER (step = 'deliver' AND share >= 0.5) AS deliver_p50_seconds,
    min(seconds) FILTER (step = 'deliver' AND share >= 0.95) AS deliver_p95_seconds,
    sum(if(step = 'see', jobs, 0))::BIGINT AS seen,
    min(seconds) FILTER (step = 'see' AND share >= 0.5) AS see_p50_seconds,
    min(seconds) FILTER (step = 'see' AND share >= 0.95) AS see_p95_seconds
FROM ranked
GROUP BY surface
ORDER BY surface;
