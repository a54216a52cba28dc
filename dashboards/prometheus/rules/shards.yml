# What each shard is believed to hold. The alerts and the dashboards read these series, so that
# shards are summed once and replicas never. The rules of a group run in order, and need to.
groups:
  - name: lasthop.shards
    rules:
      # 1 for a process that is caught up and has computed its counts lately, otherwise 0.
      - record: lasthop:replica:believed
        expr: |
          max by (job, instance, shard) (lasthop_info)
          * on (job, instance) group_left ()
          (lasthop_caught_up * (time() - lasthop_refreshed_timestamp_seconds <= bool 180))

      # 1 for a shard with such a replica. The rule reads its own past, so a shard that vanishes
      # stays at 0 until it returns. After resharding, name the old shards in place of RETIRED.
      - record: lasthop:shard:believed
        expr: |
          max by (shard) (lasthop:replica:believed)
          or 0 * last_over_time(lasthop:shard:believed{shard!~"RETIRED"}[7d])

      # Each count below is the highest among a shard's believed replicas. While it has none, the
      # count keeps its last value: an outage neither raises an alert on results nor resolves one.
      - record: lasthop:shard:results
        expr: |
          max by (shard, surface, state) (
            lasthop_results
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:results and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:orphans
        expr: |
          max by (shard, surface, reason) (
            lasthop_orphans
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:orphans and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:oldest_orphan_age_seconds
        expr: |
          max by (shard, surface) (
            lasthop_oldest_orphan_age_seconds
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:oldest_orphan_age_seconds and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:newest_orphan_timestamp_seconds
        expr: |
          max by (shard, surface) (
            lasthop_newest_orphan_timestamp_seconds
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:newest_orphan_timestamp_seconds and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:newest_delivery_timestamp_seconds
        expr: |
          max by (shard, surface) (
            lasthop_newest_delivery_timestamp_seconds
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:newest_delivery_timestamp_seconds and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:unfinished
        expr: |
          max by (shard, surface, kind, state) (
            lasthop_unfinished
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:unfinished and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:unseen_overdue
        expr: |
          max by (shard, surface) (
            lasthop_unseen_overdue
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:unseen_overdue and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:findings
        expr: |
          max by (shard, surface, finding) (
            lasthop_findings
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:findings and on (shard) lasthop:shard:believed == 0

      # Surfaces with a new orphan: one that fell due in the last 30 minutes, or that fell due in
      # the last day and only came to light in those 30 minutes, as after an outage.
      - record: lasthop:shard:surface_has_new_orphan
        expr: |
          lasthop:shard:newest_orphan_timestamp_seconds > time() - 1800
          or lasthop:shard:newest_orphan_timestamp_seconds > time() - 86400 and (
            lasthop:shard:newest_orphan_timestamp_seconds
              > min_over_time(lasthop:shard:newest_orphan_timestamp_seconds[30m])
            or (
              lasthop:shard:newest_orphan_timestamp_seconds
              unless lasthop:shard:newest_orphan_timestamp_seconds offset 30m
            ) and on (shard) lasthop:shard:believed offset 30m
          )

      - record: lasthop:shard:orphans_grown
        expr: lasthop:shard:orphans > min_over_time(lasthop:shard:orphans[30m])

      # The timestamp has no reason, so blame the reasons that grew. If none did, because an old
      # orphan left as the new one came, blame all that have orphans rather than miss the page.
      - record: lasthop:shard:reason_has_new_orphan
        expr: |
          (
            lasthop:shard:orphans_grown
            or lasthop:shard:orphans > 0 unless on (shard, surface) lasthop:shard:orphans_grown
          )
          and on (shard, surface) lasthop:shard:surface_has_new_orphan
          and on (shard) lasthop:shard:believed == 1
          or lasthop:shard:reason_has_new_orphan and on (shard) lasthop:shard:believed == 0
