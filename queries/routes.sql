-- Where results were owed against where they landed (null: nowhere), within the window. A job
-- that landed on two surfaces is in two rows. `misrouted` counts those that never reached their
-- address for that reason; where the two surfaces are the same, they went to the wrong thread.
-- A surface is dead when it receives copies although no job within the window, dry runs aside,
-- comes from it or is owed to it, not even as a fallback.
WITH hops AS (
    SELECT
        surface AS owed_surface, landed_home, strayed_to,
        count(*) AS jobs,
        count(*) FILTER (reason = 'misrouted') AS misrouted
    FROM verdicts
    WHERE owed AND in_window
    GROUP BY ALL
),
landings AS (
    SELECT owed_surface, if(landed_home, owed_surface, NULL) AS landed_surface, jobs, misrouted
    FROM hops
    WHERE landed_home OR strayed_to IS NULL
    UNION ALL
    SELECT owed_surface, unnest(strayed_to), jobs, misrouted FROM hops
),
live AS (
    SELECT DISTINCT unnest([surface, origin_surface, fallback_surface]) AS surface
    FROM (SELECT DISTINCT surface, origin_surface, fallback_surface FROM verdicts
          WHERE stage <> 'unmatched' AND in_window AND NOT dry_run)
)
SELECT
    owed_surface,
    landed_surface,
    sum(jobs)::BIGINT AS jobs,
    sum(misrouted)::BIGINT AS misrouted,
    landed_surface IS NOT NULL AND live.surface IS NULL AS dead
FROM landings
LEFT JOIN live ON live.surface = landed_surface
GROUP BY ALL
ORDER BY owed_surface, landed_surface NULLS LAST;
