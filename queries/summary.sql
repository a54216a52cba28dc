-- One row of totals, with what the three counts leave out: owed jobs outside the window, jobs
-- that name no origin and so went unchecked for routing, and work that has not finished.
-- Parameter: label. It leaves `events`, `rejected` and `unmatched_receipts` whole. It also keeps the
-- `unmatched` jobs, in `jobs` too: with no start or finish they have no labels, and may be anyone's.
WITH chosen_schedules AS (
    FROM schedules
    WHERE (getvariable('label') IS NULL
        OR (coalesce(to_json(labels), '{}') ->> map_keys(getvariable('label'))) = map_values(getvariable('label')))
)
SELECT
    (SELECT now FROM moment) AS now,
    (SELECT window_us // 1000000 FROM moment) AS window_seconds,
    (SELECT count(*) FROM events) AS events,
    (SELECT count(*) FROM listed_rejects) AS rejected,
    count(*) AS jobs,
    count(*) FILTER (owed) AS owed,
    count(*) FILTER (owed AND NOT in_window) AS outside_window,
    count(*) FILTER (owed AND in_window AND NOT has_address) AS no_origin,
    count(*) FILTER (orphan) AS orphans,
    count(*) FILTER (stage = 'unfinished' AND NOT overdue AND dismissed_at IS NULL) AS running,
    count(*) FILTER (stage = 'unfinished' AND overdue) AS abandoned,
    count(*) FILTER (stage = 'unmatched' AND in_window AND dismissed_at IS NULL) AS unmatched,
    count(*) FILTER (stage = 'delivered_not_seen' AND in_window AND overdue) AS unseen_overdue,
    (SELECT count(*) FROM unmatched_receipts WHERE in_window) AS unmatched_receipts,
    (SELECT count(*) FROM chosen_schedules WHERE missed) AS missed,
    (SELECT coalesce(sum(missed_runs), 0)::BIGINT FROM chosen_schedules) AS missed_runs,
    count(*) FILTER (orphan AND in_window) AS never_delivered_overdue,
    count(*) FILTER (stage = 'never_delivered' AND in_window AND NOT overdue AND dismissed_at IS NULL)
        AS never_delivered_not_due,
    count(dismissed_at) FILTER (stage = 'never_delivered' AND in_window) AS never_delivered_dismissed
FROM verdicts
WHERE (getvariable('label') IS NULL OR stage = 'unmatched'
    OR (coalesce(labels_json, '{}') ->> map_keys(getvariable('label'))) = map_values(getvariable('label')));
