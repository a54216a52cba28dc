-- The receipts that belong to no job, of any age, newest first. No job has reported a send with
-- that surface and message_id, and with that thread or none.
-- Parameters: surface, in_window (true or false).
SELECT occurred_at, type, surface, thread, message_id, witness
FROM unmatched_receipts
WHERE (getvariable('surface') IS NULL OR surface = getvariable('surface'))
    AND (getvariable('in_window') IS NULL OR in_window = getvariable('in_window')::BOOLEAN)
ORDER BY occurred_at DESC, message_id, type, thread;
