-- What the metrics are summed from, for a run of slices. census.rs fills in the braces.
-- A bucket is an index into the histograms' bounds, which services/store/src/counts/totals.rs lists.
WITH taken AS (
    SELECT
        *,
        greatest(epoch_us(delivered_at) - epoch_us(finished_at), 0) AS to_deliver,
        epoch_us(seen_at) - epoch_us(delivered_at) AS to_see
    FROM verdicts
    WHERE last_seq BETWEEN {seqs}
)
SELECT
    last_seq >> {slice_bits} AS slice,
    surface,
    enum_code(stage) AS stage,
    CASE WHEN orphan THEN reason END AS orphan_reason,
    stage = 'unfinished' AND kind = 'question' AS open_question,
    overdue,
    dismissed_at IS NOT NULL AS dismissed,
    in_window,
    own_finding_bits::UTINYINT AS finding_bits,
    {to_deliver} AS deliver_bucket,
    {to_see} AS see_bucket,
    count(*) AS jobs,
    sum(to_deliver::DOUBLE) AS deliver_us,
    sum(to_see::DOUBLE) AS see_us,
    epoch_us(min(dated_at)) AS oldest,
    epoch_us(min(due_at)) AS first_due,
    epoch_us(max(due_at)) AS last_due,
    epoch_us(max(delivered_at) FILTER (epoch_us(delivered_at) <= {now})) AS last_delivery,
    epoch_us(min(delivered_at) FILTER (epoch_us(delivered_at) > {now})) AS next_delivery,
    min(last_seq) AS first_seq
FROM taken
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
ORDER BY first_seq;
