-- The jobs, and the unmatched receipts, that have an event with a thread or a label. `quoted` is the
-- thread or the label's value as JSON, which spares parsing the other events' details.
WITH log AS NOT MATERIALIZED (
    SELECT coalesce(job_text, job_uuid::VARCHAR) AS job_id, seq, surface, thread, message_id, details
    FROM event_log
),
named AS MATERIALIZED (
    SELECT job_id, seq, surface, thread, message_id
    FROM log
    WHERE thread = getvariable('thread') OR CASE WHEN contains(details, getvariable('quoted')) THEN
        getvariable('thread') IN (
            details ->> 'final_thread', details ->> 'failure_thread', details ->> 'parent_id'
        )
        OR ((details -> 'labels')::MAP(VARCHAR, VARCHAR))[getvariable('key')] = getvariable('value')
    END
)
SELECT job_id, NULL::UBIGINT AS fingerprint FROM named WHERE job_id IS NOT NULL
UNION
SELECT log.job_id, NULL
FROM log
JOIN named AS receipt USING (surface, message_id)
WHERE receipt.job_id IS NULL AND log.job_id IS NOT NULL AND coalesce(log.thread = receipt.thread, true)
UNION
SELECT NULL, fingerprint FROM unmatched_rows SEMI JOIN named USING (seq)
