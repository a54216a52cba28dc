-- The three counts per surface, of the owed jobs that finished within the window. It always
-- agrees with lasthop_results.
--
-- This is `jobs LEFT JOIN deliveries USING (job_id)` with the join already made: a job's row
-- carries its delivery's times, and reading them there spares matching millions of ids.
SELECT
    surface,
    count(*) AS finished,
    count(*) - count(delivered_at) AS never_delivered,
    count(delivered_at) - count(seen_at) AS delivered_not_seen,
    count(seen_at) AS seen
FROM verdicts
WHERE owed AND in_window
GROUP BY surface
ORDER BY surface;
