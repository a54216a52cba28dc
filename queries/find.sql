-- Jobs in any state, newest first: by when they finished, or else were last heard of.
--
-- `text` is an id, a thread, a message id, a job name, a label's value or KEY=VALUE, whichever fits.
-- The other parameters must all fit: thread, message_id, label (KEY=VALUE), job_name, parent_id,
-- surface, landed_on, state, reason, since, before, and, as true or false, owed, overdue, dismissed,
-- in_window, has_address and landed. A thread is the one that is owed, or that of any event.
--
-- A label is looked for in its JSON, and the page is chosen before any long text is read.
WITH named AS MATERIALIZED (
    SELECT
        job_id,
        bool_or(getvariable('text') IN (thread, message_id)) AS by_text,
        bool_or(getvariable('thread') = thread) AS by_thread,
        bool_or(getvariable('message_id') = message_id) AS by_message
    FROM event_places
    WHERE thread = getvariable('text') OR message_id = getvariable('text')
        OR thread = getvariable('thread') OR message_id = getvariable('message_id')
    GROUP BY job_id
),
page AS MATERIALIZED (
    SELECT last_seq, job_id
    FROM verdicts
    WHERE (
            getvariable('text') IS NULL
            OR getvariable('text') IN (job_id, thread, job_name)
            OR contains(labels_json, ':' || to_json(getvariable('text')))
            OR contains(labels_json, regexp_replace(to_json(getvariable('text')), '=', '":"'))
                AND contains(getvariable('text'), '=')
            OR job_id IN (SELECT job_id FROM named WHERE by_text)
        )
        AND (
            getvariable('thread') IS NULL
            OR thread = getvariable('thread')
            OR job_id IN (SELECT job_id FROM named WHERE by_thread)
        )
        AND (getvariable('message_id') IS NULL OR job_id IN (SELECT job_id FROM named WHERE by_message))
        AND (
            getvariable('label') IS NULL
            OR contains(labels_json, regexp_replace(to_json(getvariable('label')), '=', '":"'))
        )
        AND (getvariable('job_name') IS NULL OR job_name = getvariable('job_name'))
        AND (getvariable('parent_id') IS NULL OR parent_id = getvariable('parent_id'))
        AND (getvariable('surface') IS NULL OR surface = getvariable('surface'))
        AND (
            getvariable('landed_on') IS NULL
            OR landed_home AND surface = getvariable('landed_on')
            OR list_contains(strayed_to, getvariable('landed_on'))
        )
        AND (getvariable('state') IS NULL OR state = getvariable('state'))
        AND (getvariable('reason') IS NULL OR reason = getvariable('reason'))
        AND (getvariable('since') IS NULL OR dated_at >= getvariable('since')::TIMESTAMPTZ)
        AND (getvariable('before') IS NULL OR dated_at < getvariable('before')::TIMESTAMPTZ)
        AND (getvariable('owed') IS NULL OR owed = getvariable('owed')::BOOLEAN)
        AND (getvariable('overdue') IS NULL OR overdue = getvariable('overdue')::BOOLEAN)
        AND (getvariable('dismissed') IS NULL OR (dismissed_at IS NOT NULL) = getvariable('dismissed')::BOOLEAN)
        AND (getvariable('in_window') IS NULL OR in_window = getvariable('in_window')::BOOLEAN)
        AND (getvariable('has_address') IS NULL OR has_address = getvariable('has_address')::BOOLEAN)
        AND (getvariable('landed') IS NULL OR (landed_home OR strayed_to IS NOT NULL) = getvariable('landed')::BOOLEAN)
    ORDER BY dated_at DESC, job_id
    LIMIT getvariable('limit') OFFSET getvariable('offset')
)
SELECT
    job_id, job_name, kind, surface, thread, state, reason, overdue, dated_at, dismissed_at, summary
FROM verdicts
SEMI JOIN page USING (last_seq, job_id)
WHERE last_seq IN (SELECT last_seq FROM page)
ORDER BY dated_at DESC, job_id;
