-- The log and the projection are now written apart, so each gets its own part of the ledger.

CREATE TABLE log_state AS
SELECT json_merge_patch(state, json_object('next_erasure', (SELECT count(*) FROM erased)))::VARCHAR AS state
FROM ledger;

-- What the views need to know of the log. `first_partition` is null unless the store is a shard.
CREATE TABLE log_summary AS
SELECT
    coalesce((state -> 'topics')::VARCHAR[], []) AS topics,
    json_extract_string(state, '$.following.partitions[0]')::INTEGER AS first_partition,
    json_extract_string(state, '$.completeness.records_lost_at')::TIMESTAMPTZ AS records_lost_at,
    json_extract_string(state, '$.completeness.dropped_until')::TIMESTAMPTZ AS dropped_until,
    json_extract_string(state, '$.completeness.nameless_reject_at')::TIMESTAMPTZ AS nameless_reject_at
FROM ledger;

-- No state store goes with this checkpoint, so a rebuild follows. The rows answer queries meanwhile,
-- if they were whole and follow the same rules.
CREATE TABLE checkpoint AS
SELECT
    coalesce((state ->> 'next_seq')::BIGINT, 0) AS next_seq,
    0::BIGINT AS next_erasure,
    0::BIGINT AS next_row,
    0::UBIGINT AS state_length,
    0::UBIGINT AS state_checksum,
    0::UINTEGER AS state_version,
    CASE WHEN (state ->> 'rebuild_from') IS NULL AND coalesce(json_array_length(state, 'stale'), 0) = 0
        THEN coalesce((state ->> 'fold_version')::UINTEGER, 0)
        ELSE 0
    END::UINTEGER AS fold_version,
    false AS has_receipts,
    0::UBIGINT AS dropped_events
FROM ledger;

DROP TABLE ledger;

-- Erasures are numbered, so that a checkpoint can say how many of them it has carried out.
CREATE TABLE erased_in_order AS
SELECT row_number() OVER (ORDER BY rowid) - 1 AS id, job_key, fingerprint, sound_at, parent_key
FROM erased;

DROP TABLE erased;

ALTER TABLE erased_in_order RENAME TO erased;
