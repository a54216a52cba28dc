-- The part of the verdict that needs the clock or the settings, as case.rs, advice.rs and
-- completeness.rs in services/verdict have it for the metrics and look-ups. A store recreates these views when this file changes.
--
-- Times are added as microseconds: TIMESTAMPTZ + INTERVAL consults the calendar for every row.
-- Snapshots carry these views to DuckDB 1.4, which cannot read a stored if().
--
-- Where shards overlap, a node answers for only some of its partitions. The variable
-- `lasthop_partitions` then lists them, and the views leave out the rest.

DROP VIEW IF EXISTS unchecked_handoffs;
DROP VIEW IF EXISTS needs;
DROP VIEW IF EXISTS is_shard;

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
SELECT coalesce(job_text, job_uuid::VARCHAR) AS job_id, * EXCLUDE (job_uuid, job_text) FROM job_rows
WHERE getvariable('lasthop_partitions') IS NULL OR list_contains(getvariable('lasthop_partitions'), home);

CREATE OR REPLACE VIEW stale_jobs AS
SELECT DISTINCT coalesce(job_text, job_uuid::VARCHAR) AS job_id
FROM event_log
WHERE seq >= (SELECT next_seq FROM checkpoint) AND (job_text IS NOT NULL OR job_uuid IS NOT NULL);

CREATE OR REPLACE VIEW completeness AS
SELECT
    greatest(
        records_lost_at, dropped_until, nameless_reject_at,
        CASE WHEN partitions IS NOT NULL THEN nameless_reject_elsewhere_at END
    ) AS complete_since,
    records_lost_at
FROM log_summary;

-- Shards list a reject under a number that comes from its place in Kafka, so that it is the same on
-- every node that has it, and no other reject's.
CREATE OR REPLACE VIEW listed_rejects AS
SELECT
    CASE
        WHEN (SELECT partitions FROM log_summary) IS NULL OR kafka_offset IS NULL THEN id
        ELSE ('0x' || left(sha256(concat_ws('/', kafka_topic, kafka_partition, kafka_offset)), 13))::BIGINT
    END AS id,
    rejected.id AS own_id,
    received_at, source, cause, error, payload[:200] AS first_bytes
FROM rejected
WHERE getvariable('lasthop_partitions') IS NULL
    OR coalesce(list_contains(getvariable('lasthop_partitions'), kafka_partition), true);

CREATE OR REPLACE VIEW latest_remote_runs AS
SELECT DISTINCT ON (job_key) job_key, job_name, ran_us
FROM remote_runs
WHERE id < (SELECT next_message FROM checkpoint)
ORDER BY job_key, version DESC, id DESC;

CREATE OR REPLACE VIEW unmatched_receipts AS
SELECT
    type, surface, thread, message_id, witness, occurred_at, received_at,
    occurred_at >= (SELECT window_start FROM moment) AS in_window,
    seq
FROM unmatched_rows
WHERE NOT is_repeat AND (
    home IS NULL
    OR list_contains(coalesce(getvariable('lasthop_partitions'), (SELECT partitions FROM log_summary)), home)
);

-- As services/verdict/src/timetable.rs has it. A gap's due times are numbered from 0, and those from
-- `low` to `high` are in the window and overdue.
CREATE OR REPLACE VIEW schedules AS
WITH overdue AS (
    SELECT
        job_name, first_us, step_us,
        (greatest(epoch_us(window_start) - first_us, 0) + step_us - 1) // step_us AS low,
        (least(last_us, epoch_us(moment.now) - start_within_us - 1) - first_us) // step_us AS high
    FROM schedule_gaps JOIN schedule_rows USING (job_name), moment
    WHERE first_us + start_within_us < epoch_us(moment.now) AND last_us >= epoch_us(window_start)
),
counted AS (
    SELECT
        *,
        sum(high - low + 1) OVER (PARTITION BY job_name ORDER BY first_us DESC)::BIGINT AS so_far
    FROM overdue
    WHERE low <= high
),
listed AS (
    SELECT
        job_name, first_us, step_us,
        unnest(range(low + greatest(so_far - 100, 0), high + 1)) AS number
    FROM counted
    WHERE so_far - (high - low + 1) < 100
),
misses AS (
    FROM (SELECT job_name, max(so_far) AS missed_runs FROM counted GROUP BY job_name)
    JOIN (
        SELECT job_name, list_sort(list(make_timestamptz(first_us + number * step_us))) AS times
        FROM listed
        GROUP BY job_name
    ) USING (job_name)
),
begun AS (
    SELECT job_name, max(ran_us) AS ran_us, max(due_us) AS due_us
    FROM future_runs, moment
    WHERE ran_us <= epoch_us(moment.now)
    GROUP BY job_name
)
SELECT
    job_name, schedule,
    greatest(own.last_run_at, make_timestamptz(ran_us)) AS last_run_at,
    greatest(own.due_at, make_timestamptz(due_us)) AS due_at,
    coalesce(moment.now > greatest(own.due_at, make_timestamptz(due_us)), false) AS missed,
    timezone,
    labels::JSON::MAP(VARCHAR, VARCHAR) AS labels,
    coalesce(misses.missed_runs, 0) AS missed_runs,
    list_extract(times, -1) AS last_missed_at,
    coalesce(times, []) AS missed_times
FROM schedule_rows AS own
LEFT JOIN begun USING (job_name)
LEFT JOIN misses USING (job_name), moment;

CREATE OR REPLACE VIEW verdicts AS
WITH timed AS (
    SELECT
        facts.*,
        moment.now,
        moment.window_start,
        moment.complete_since,
        moment.records_lost_at,
        rejects.key IS NOT NULL AS is_rejected,
        coalesce(deadline, make_timestamptz(
            epoch_us(finished_at)
            + coalesce(named.deliver_within_us, own.deliver_within_us, moment.deliver_within_us)
        )) AS deliver_by,
        CASE stage
            WHEN 'seen' THEN NULL
            WHEN 'delivered_not_seen' THEN make_timestamptz(
                epoch_us(delivered_at) + CASE
                    WHEN named.sets_see_within THEN named.see_within_us
                    WHEN own.surface IS NULL THEN moment.see_within_us
                    ELSE own.see_within_us
                END
            )
            WHEN 'never_delivered' THEN deliver_by
            WHEN 'unfinished' THEN coalesce(deadline, make_timestamptz(
                epoch_us(leased_at)
                + coalesce(named.finish_within_us, own.finish_within_us, moment.finish_within_us)
            ))
        END AS due_at
    FROM job_facts AS facts
    -- If these are inlined, DuckDB 2.0 loses a LIMIT, and so an EXISTS, whenever it can prove that no
    -- setting matches a filter. If they are materialized further out, a count reads every column.
    LEFT JOIN (WITH kept AS MATERIALIZED (FROM settings) FROM kept) AS own
        ON own.surface = facts.surface
    LEFT JOIN (WITH kept AS MATERIALIZED (FROM job_settings) FROM kept) AS named
        ON named.job_name = facts.job_name
    LEFT JOIN (
        WITH kept AS MATERIALIZED (
            SELECT DISTINCT ('0x' || left(sha256(job_id), 16))::UBIGINT AS key FROM rejected_jobs
        ) FROM kept
    ) AS rejects ON rejects.key = facts.job_key
    CROSS JOIN (FROM moment, completeness) AS moment
)
SELECT
    job_id,
    job_name,
    CASE WHEN is_question THEN 'question' ELSE 'task' END AS kind,
    summary,
    parent_id,
    surface,
    thread,
    CASE WHEN owed_to_origin THEN surface ELSE details ->> 'origin_surface' END AS origin_surface,
    details ->> 'work_surface' AS work_surface,
    details ->> 'fallback_surface' AS fallback_surface,
    dry_run,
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
        WHEN NOT (reason IN ('misrouted', 'not_attempted') OR reason = 'send_failed' AND may_retry)
            THEN 'escalate'
        -- Its events allow a send. Each of these says that they may not tell of every one so far.
        WHEN is_rejected THEN 'reconcile'
        WHEN (lossy_reporting OR first_event_at < complete_since) AND coalesce(looked_at < due_at, true)
            THEN 'reconcile'
        WHEN first_event_at < complete_since AND looked_at <= complete_since
            AND epoch_us(looked_at) <= epoch_us(now) - 600000000 THEN 'reconcile'
        WHEN first_event_at < records_lost_at AND looked_at <= records_lost_at THEN 'reconcile'
        WHEN reason = 'send_failed' THEN 'retry'
        ELSE 'deliver'
    END AS next_action,
    result_ref,
    labels::JSON::MAP(VARCHAR, VARCHAR) AS labels,
    depends_on::JSON::VARCHAR[] AS depends_on,
    stage = 'never_delivered' AND overdue AS orphan,
    coalesce(finished_at, last_heard_at) AS dated_at,
    dated_at >= window_start AS in_window,
    has_address,
    landed_home,
    (details -> 'strayed_to')::VARCHAR[] AS strayed_to,
    stage,
    coalesce(owed AND copies_whole AND delivered_at > deliver_by, false) AS late_delivery,
    needs_unsound OR needs_missing AS unchecked_handoff,
    found IS NOT NULL OR late_delivery OR unchecked_handoff AS has_findings,
    CASE WHEN has_findings THEN list_sort(string_split(concat_ws(
        ',',
        found,
        CASE WHEN late_delivery THEN 'late_delivery' END,
        CASE WHEN unchecked_handoff THEN 'unchecked_handoff' END
    ), ',')) ELSE []::VARCHAR[] END AS findings,
    last_seq,
    confirmed_by,
    timed.labels AS labels_json,
    owed_to_parent,
    job_key,
    thread_key,
    other_threads
FROM timed;

CREATE OR REPLACE VIEW jobs AS
SELECT
    job_id, job_id AS id, job_name, kind, summary, parent_id, surface, thread, origin_surface,
    work_surface, dry_run, owed, outcome, started_at, finished_at, delivered_at, seen_at, due_at,
    dismissed_at, state, reason, next_action, overdue, findings, result_ref, labels, depends_on,
    orphan, in_window, last_seq, confirmed_by
FROM verdicts;

CREATE OR REPLACE VIEW deliveries AS
SELECT job_id, surface, delivered_at, seen_at
FROM job_facts
WHERE stage = 'seen' OR stage = 'delivered_not_seen';

CREATE OR REPLACE VIEW event_places AS
SELECT
    ('0x' || left(sha256(coalesce(job_text, job_uuid::VARCHAR)), 16))::UBIGINT AS job_key,
    CASE WHEN regexp_full_match(thread, '[^@:<\s]+@[^@:<\s]+') THEN lower(thread) ELSE thread END AS thread,
    message_id
FROM event_log;

-- Starts and finishes (0 and 2) keep their origin where other events keep their place.
CREATE OR REPLACE VIEW events AS
SELECT
    [
        'job_started', 'heartbeat', 'job_finished', 'delivery_attempted', 'delivered',
        'delivery_failed', 'seen', 'dismissed', 'reopened', 'not_found'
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
    (SELECT topics FROM log_summary)[topic_number + 1] AS kafka_topic,
    kafka_partition,
    kafka_offset,
    seq,
    details ->> 'failure_surface' AS failure_surface,
    details ->> 'failure_thread' AS failure_thread,
    (details ->> 'permanent')::BOOLEAN AS permanent,
    details ->> 'witness' AS witness,
    (details ->> 'lossy_reporting')::BOOLEAN AS lossy_reporting,
    (details ->> 'resend')::BOOLEAN AS resend,
    details ->> 'sent_by' AS sent_by
FROM event_log
-- A receipt with no position is a copy of another shard's.
WHERE getvariable('lasthop_partitions') IS NULL
    OR coalesce(list_contains(getvariable('lasthop_partitions'), kafka_partition), job_id IS NOT NULL);
