-- The three counts per surface in ClickHouse, of the owed jobs that finished in the last 7 days. With
-- the default window, it agrees with Lasthop's own query orphan_join and with lasthop_results.
SELECT
    surface,
    count() AS finished,
    countIf(delivered_at IS NULL) AS never_delivered,
    countIf(delivered_at IS NOT NULL AND seen_at IS NULL) AS delivered_not_seen,
    countIf(seen_at IS NOT NULL) AS seen
FROM jobs
WHERE owed AND finished_at >= now64(6) - INTERVAL 7 DAY
GROUP BY surface
ORDER BY surface;
