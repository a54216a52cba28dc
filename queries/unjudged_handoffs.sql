-- On a shard, the jobs within the window whose handoff it sees only one end of: their parent, or a
-- job in their depends_on, is not on this shard. Without shards there is none.
SELECT job_id, parent_id, depends_on
FROM verdicts
WHERE unjudged_handoff AND in_window
ORDER BY job_id;
