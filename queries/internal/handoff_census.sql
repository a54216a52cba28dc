-- The one finding that looks across jobs, and so cannot be counted slice by slice.
SELECT surface, count(*) AS jobs, epoch_us(min(dated_at)) AS oldest
FROM verdicts
WHERE in_window AND dismissed_at IS NULL
    AND last_seq IN (SELECT last_seq FROM unchecked_handoffs)
GROUP BY surface;
