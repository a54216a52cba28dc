-- The part of the verdict that needs the clock, the settings or another job. The report, the API,
-- the metrics and analysts all read these views. A store recreates them when this file changes.
--
-- Times are added as microseconds: TIMESTAMPTZ + INTERVAL consults the calendar for every row.
-- Snapshots carry these views to DuckDB 1.4, which cannot read a stored if().

CREATE OR REPLACE VIEW moment AS
SELECT
    now,
    make_timestamptz(epoch_us(now) - window_us) AS window_start,
    window_us,
    finish_within_us,
    deliver_within_us,
    see_within_us
FROM (SELECT coalesce(max(as_of), now()) AS now FROM clock), settings
WHERE settings.surface IS NULL;

CREATE OR REPLACE VIEW job_facts AS
SELECT coalesce(job_text, job_uuid::VARCHAR) AS job_id, * EXCLUDE (job_uuid, job_text) FROM job_rows;

-- `jobs` without the one rule across jobs, whose join would slow every count.
CREATE OR REPLACE VIEW verdicts AS
-- If `own` is inlined, DuckDB 2.0 loses a LIMIT, and so an EXISTS, whenever it can prove that no
-- setting matches a filter on surface.
WITH own AS MATERIALIZED (FROM settings),
timed AS (
    SELECT
        facts.*,
        moment.now,
        moment.window_start,
        coalesce(deadline, make_timestamptz(
            epoch_us(finished_at) + coalesce(own.deliver_within_us, moment.deliver_within_us)
        )) AS deliver_by,
        CASE stage
            WHEN 'seen' THEN NULL
            WHEN 'delivered_not_seen' THEN make_timestamptz(
                epoch_us(delivered_at)
                + CASE WHEN own.surface IS NULL THEN moment.see_within_us ELSE own.see_within_us END
            )
            WHEN 'never_delivered' THEN deliver_by
            WHEN 'unfinished' THEN coalesce(deadline, make_timestamptz(
                epoch_us(leased_at) + coalesce(own.finish_within_us, moment.finish_within_us)
            ))
        END AS due_at
    FROM job_facts AS facts
    LEFT JOIN own ON own.surface = facts.surface
    CROSS JOIN moment
)
SELECT
    job_id,
    job_name,
    CASE WHEN trait_bits & 1 > 0 THEN 'question' ELSE 'task' END AS kind,
    summary,
    parent_id,
    surface,
    thread,
    CASE WHEN trait_bits & 64 > 0 THEN surface ELSE details ->> 'origin_surface' END
        AS origin_surface,
    details ->> 'work_surface' AS work_surface,
    details ->> 'fallback_surface' AS fallback_surface,
    trait_bits & 2 > 0 AS dry_run,
    stage = 'seen' OR stage = 'delivered_not_seen' OR stage = 'never_delivered' AS owed,
    outcome::VARCHAR AS outcome,
    started_at,
    finished_at,
    delivered_at,
    seen_at,
    due_at,
    dismissed_at,
    CASE
        WHEN stage <> 'unfinished' THEN stage::VARCHAR
        WHEN now > due_at THEN 'abandoned'
        ELSE 'running'
    END AS state,
    reason::VARCHAR AS reason,
    coalesce(now > due_at, false) AND dismissed_at IS NULL AS overdue,
    CASE
        WHEN dismissed_at IS NOT NULL THEN 'none'
        WHEN stage = 'unmatched' THEN 'inspect'
        WHEN stage = 'unfinished' THEN CASE WHEN overdue THEN 'inspect' ELSE 'wait' END
        WHEN stage = 'delivered_not_seen' AND overdue THEN 'remind'
        WHEN stage <> 'never_delivered' THEN 'none'
        WHEN NOT overdue THEN 'wait'
        WHEN reason = 'unknown' THEN 'reconcile'
        WHEN reason = 'relayed_approval' THEN 'ask_directly'
        WHEN reason IN ('misrouted', 'not_attempted') THEN 'deliver'
        WHEN reason = 'send_failed' AND trait_bits & 4 > 0 THEN 'retry'
        ELSE 'escalate'
    END AS next_action,
    result_ref,
    labels::JSON::MAP(VARCHAR, VARCHAR) AS labels,
    depends_on::JSON::VARCHAR[] AS depends_on,
    stage = 'never_delivered' AND overdue AS orphan,
    coalesce(finished_at, last_heard_at) AS dated_at,
    dated_at >= window_start AS in_window,
    trait_bits & 8 > 0 AS has_address,
    trait_bits & 32 > 0 AS landed_home,
    (details -> 'strayed_to')::VARCHAR[] AS strayed_to,
    stage,
    finding_bits
        | CASE WHEN delivered_at > deliver_by AND owed AND trait_bits & 16 > 0 THEN 8 ELSE 0 END
        AS own_finding_bits,
    last_seq
FROM timed;

CREATE OR REPLACE VIEW is_shard AS
SELECT json_extract_string(state, '$.following.partitions') IS NOT NULL AS is_shard FROM ledger;

-- Which job needs which. A child is needed only by a parent that lists no jobs itself, which
-- readers settle by matching `listed`. A job with no events is never sound, but a shard cannot tell
-- it from another shard's, so there its `sound_at` is null.
CREATE OR REPLACE VIEW needs AS
WITH soundness AS NOT MATERIALIZED (
    SELECT
        job_id, parent_id, surface, thread,
        coalesce(CASE
            WHEN outcome IN ('incomplete', 'failed') OR finding_bits & 128 > 0 THEN NULL
            WHEN stage = 'exempt' THEN '-infinity'::TIMESTAMPTZ
            ELSE delivered_at
        END, 'infinity') AS sound_at
    FROM job_facts
),
lists AS (
    SELECT job_id, unnest(depends_on::JSON::VARCHAR[]) AS needed_id
    FROM job_facts
    WHERE depends_on IS NOT NULL
)
SELECT lists.job_id, needed_id, true AS listed, coalesce(
    sound_at, CASE WHEN needed_id = '' OR NOT (FROM is_shard) THEN 'infinity'::TIMESTAMPTZ END
) AS sound_at
FROM soundness
RIGHT JOIN lists ON soundness.job_id = needed_id
WHERE needed_id <> lists.job_id
UNION ALL
SELECT parent_id, job_id, false, sound_at
FROM soundness
WHERE parent_id IS NOT NULL AND surface = 'agent' AND thread = parent_id AND job_id <> parent_id;

CREATE OR REPLACE VIEW unchecked_handoffs AS
SELECT facts.job_id, facts.last_seq
FROM job_facts AS facts
JOIN (SELECT job_id, listed, max(sound_at) AS sound_at FROM needs GROUP BY ALL) AS needed
    ON needed.job_id = facts.job_id
WHERE listed = (depends_on IS NOT NULL)
    AND sound_at > finished_at
    AND trait_bits & 2 = 0
    AND (outcome IS NULL OR outcome IN ('complete', 'no_op'));

-- The handoffs within the window that a shard sees only one end of.
CREATE OR REPLACE VIEW unjudged_needs AS
WITH one_end AS (
    SELECT job_id, needed_id, job_id AS here FROM needs WHERE sound_at IS NULL
    UNION ALL
    SELECT job_id, needed_id, needed_id FROM needs ANTI JOIN job_facts USING (job_id)
    WHERE (FROM is_shard)
)
SELECT one_end.job_id, needed_id, dated_at
FROM one_end
JOIN verdicts ON verdicts.job_id = here
WHERE in_window;

CREATE OR REPLACE VIEW jobs AS
WITH joined AS (
    SELECT
        verdicts.*,
        own_finding_bits | CASE WHEN unchecked.job_id IS NULL THEN 0 ELSE 64 END AS bits
    FROM verdicts
    LEFT JOIN unchecked_handoffs AS unchecked ON unchecked.job_id = verdicts.job_id
)
SELECT
    job_id, job_id AS id, job_name, kind, summary, parent_id, surface, thread, origin_surface,
    work_surface, dry_run, owed, outcome, started_at, finished_at, delivered_at, seen_at, due_at,
    dismissed_at, state, reason, next_action, overdue,
    CASE WHEN bits = 0 THEN []::VARCHAR[] ELSE list_sort(list_distinct([
        CASE WHEN bits & 1 > 0 THEN 'blind_resend' END,
        CASE WHEN bits & 2 > 0 THEN 'duplicate_delivery' END,
        CASE WHEN bits & 4 > 0 THEN 'duplicate_work' END,
        CASE WHEN bits & 8 > 0 THEN 'late_delivery' END,
        CASE WHEN bits & 16 > 0 THEN 'leaked' END,
        CASE WHEN bits & 32 > 0 THEN 'relayed_approval' END,
        CASE WHEN bits & 64 > 0 THEN 'unchecked_handoff' END,
        CASE WHEN bits & 128 > 0 THEN 'undeclared_outcome' END
    ])) END AS findings,
    result_ref, labels, depends_on, orphan, in_window, last_seq
FROM joined;

CREATE OR REPLACE VIEW deliveries AS
SELECT job_id, surface, delivered_at, seen_at
FROM job_facts
WHERE stage = 'seen' OR stage = 'delivered_not_seen';

-- Starts and finishes (0 and 2) keep their origin where other events keep their place.
CREATE OR REPLACE VIEW events AS
SELECT
    [
        'job_started', 'heartbeat', 'job_finished', 'delivery_attempted', 'delivered',
        'delivery_failed', 'seen', 'dismissed'
    ][type_number + 1] AS type,
    coalesce(job_text, job_uuid::VARCHAR) AS job_id,
    occurred_at,
    received_at,
    CASE WHEN type_number NOT IN (0, 2) THEN event_log.surface END AS surface,
    CASE WHEN type_number NOT IN (0, 2) THEN event_log.thread END AS thread,
    job_name,
    details ->> 'kind' AS kind,
    CASE WHEN type_number IN (0, 2) THEN event_log.surface END AS origin_surface,
    CASE WHEN type_number IN (0, 2) THEN event_log.thread END AS origin_thread,
    details ->> 'parent_id' AS parent_id,
    details ->> 'final_surface' AS final_surface,
    details ->> 'final_thread' AS final_thread,
    details ->> 'work_surface' AS work_surface,
    details ->> 'fallback_surface' AS fallback_surface,
    details ->> 'notify' AS notify,
    details ->> 'failure_policy' AS failure_policy,
    (details ->> 'deliver_by')::TIMESTAMPTZ AS deliver_by,
    (details ->> 'gated')::BOOLEAN AS gated,
    (details ->> 'dry_run')::BOOLEAN AS dry_run,
    details ->> 'worker' AS worker,
    (details ->> 'deadline')::TIMESTAMPTZ AS deadline,
    details ->> 'outcome' AS outcome,
    details ->> 'summary' AS summary,
    details ->> 'content_hash' AS content_hash,
    details ->> 'result_ref' AS result_ref,
    (details -> 'depends_on')::VARCHAR[] AS depends_on,
    details ->> 'attempt_id' AS attempt_id,
    message_id,
    (details ->> 'part')::INTEGER AS part,
    (details ->> 'parts')::INTEGER AS parts,
    details ->> 'relayed_by' AS relayed_by,
    details ->> 'actor' AS actor,
    (details -> 'labels')::MAP(VARCHAR, VARCHAR) AS labels,
    (SELECT (state -> 'topics')::VARCHAR[] FROM ledger)[topic_number + 1] AS kafka_topic,
    kafka_partition,
    kafka_offset,
    seq
FROM event_log;
