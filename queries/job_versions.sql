-- The jobs that come from a surface or are owed to it, in the order of their ids, each with a `version`
-- that changes when its events or its verdict do. A program that mirrors jobs, as the witness does,
-- polls this and looks up only those that have changed.
-- Parameters: surface, since (started or finished from that day or time on), after (an id), label.
SELECT job_id, concat_ws(' ', last_seq, state, next_action) AS version, (SELECT now FROM moment) AS now
FROM verdicts
WHERE (getvariable('surface') IS NULL OR getvariable('surface') IN (surface, origin_surface))
    AND (getvariable('since') IS NULL OR coalesce(finished_at, started_at) >= getvariable('since')::TIMESTAMPTZ)
    AND (getvariable('after') IS NULL OR job_id > getvariable('after'))
    AND (getvariable('label') IS NULL
        OR (coalesce(labels_json, '{}') ->> map_keys(getvariable('label'))) = map_values(getvariable('label')))
ORDER BY job_id;
