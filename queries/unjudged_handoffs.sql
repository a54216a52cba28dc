-- On a shard, the jobs within the window that unchecked_handoff could not be fully judged for: they
-- list a job that is not on this shard, or are the parent elsewhere of a child that is. `needs`
-- counts those other ends. Without shards there is none.
SELECT job_id, count(*) AS needs
FROM unjudged_needs
GROUP BY job_id
ORDER BY job_id;
