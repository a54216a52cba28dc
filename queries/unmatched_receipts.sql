-- The receipts that belong to no job, of any age, newest first. No job has reported a send with
-- that surface and message_id, and with that thread or none.
-- Parameters: surface.
SELECT occurred_at, type, surface, thread, message_id, witness
FROM unmatched_receipts
WHERE getvariable('surface') IS NULL OR surface = getvariable('surface')
ORDER BY occurred_at DESC, message_id, type, thread;
