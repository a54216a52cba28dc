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

      # These three run ahead of the rules that they read, and so get the previous evaluation.
      - record: lasthop:shard:orphans_before
        expr: lasthop:shard:orphans

      - record: lasthop:shard:orphan_due_before
        expr: lasthop:shard:orphan_due_timestamp_seconds

      - record: lasthop:shard:abandoned_before
        expr: lasthop:shard:unfinished{state="abandoned"}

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

      - record: lasthop:shard:orphan_due_timestamp_seconds
        expr: |
          max by (shard, surface, reason) (
            lasthop_orphan_due_timestamp_seconds
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:orphan_due_timestamp_seconds and on (shard) lasthop:shard:believed == 0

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

      - record: lasthop:shard:confirmed
        expr: |
          max by (shard, surface) (
            lasthop_confirmed
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:confirmed and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:unmatched_receipts
        expr: |
          max by (shard, surface) (
            lasthop_unmatched_receipts
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:unmatched_receipts and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:findings
        expr: |
          max by (shard, surface, finding) (
            lasthop_findings
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:findings and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:warnings
        expr: |
          max by (shard, kind, field) (
            lasthop_warnings
            * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
          )
          or lasthop:shard:warnings and on (shard) lasthop:shard:believed == 0

      # A shard sees only some runs, so a run is missed only if every shard says so.
      - record: lasthop:schedule_missed
        expr: |
          min by (job_name) (
            max by (shard, job_name) (
              lasthop_schedule_missed
              * on (job, instance) group_left (shard) (lasthop:replica:believed == 1)
            )
          )
          unless on () lasthop:shard:believed == 0
          or lasthop:schedule_missed and on () lasthop:shard:believed == 0

      # Reasons that gained an orphan in this evaluation. The count misses one that comes as another
      # is closed, and the due time misses one that is reported late, so either will do.
      # A series with no past is a new surface if Prometheus was watching the shard. If Prometheus
      # was stopped, what fell due meanwhile counts. If it never saw the shard, this is a backlog.
      - record: lasthop:shard:orphans_gained
        expr: |
          (
            lasthop:shard:orphans > lasthop:shard:orphans_before
            or lasthop:shard:orphan_due_timestamp_seconds > lasthop:shard:orphan_due_before
            or (
              lasthop:shard:orphans and on (shard) lasthop:shard:believed_at
              or lasthop:shard:orphan_due_timestamp_seconds
                > on (shard) group_left () last_over_time(lasthop:shard:believed_at[1d])
            ) unless lasthop:shard:orphans_before
          )
          and lasthop:shard:orphans > 0
          and lasthop:shard:orphan_due_timestamp_seconds > time() - 86400

      # The present time, where that gain is a lost result. It is only a change of reason if another
      # reason shrank, and the surface has neither more orphans nor a newer one.
      - record: lasthop:shard:lost_at
        expr: |
          0 * lasthop:shard:orphans_gained + time()
          unless on (shard, surface) (
            lasthop:shard:orphans < lasthop:shard:orphans_before
            and on (shard, surface)
              sum by (shard, surface) (lasthop:shard:orphans)
              <= sum by (shard, surface) (lasthop:shard:orphans_before)
            and on (shard, surface)
              max by (shard, surface) (lasthop:shard:orphan_due_timestamp_seconds)
              <= max by (shard, surface) (lasthop:shard:orphan_due_before)
          )

      # When a page's 30 minutes start. An orphan that leaves a paging reason takes the rest along.
      - record: lasthop:shard:page_from
        expr: |
          lasthop:shard:lost_at
          or 0 * lasthop:shard:orphans_gained
            + on (shard, surface) group_left ()
              max by (shard, surface) (max_over_time(lasthop:shard:lost_at[30m]))
          and on (shard, surface) (
            lasthop:shard:orphans < lasthop:shard:orphans_before
            and lasthop:shard:reason_has_new_orphan
          )

      # The same, where the due time did not rise and so cannot show when that orphan is closed.
      - record: lasthop:shard:blind_page_from
        expr: |
          lasthop:shard:page_from
          unless lasthop:shard:orphan_due_timestamp_seconds > lasthop:shard:orphan_due_before

      - record: lasthop:shard:orphans_grown
        expr: lasthop:shard:orphans > min_over_time(lasthop:shard:orphans_before[30m])

      # Reasons with an orphan that fell due or came to light in the last 30 minutes. The new ones
      # are taken for closed once both the count and the due time are back where they were.
      - record: lasthop:shard:reason_has_new_orphan
        expr: |
          lasthop:shard:orphans > 0
          and (
            lasthop:shard:orphan_due_timestamp_seconds > time() - 1800
            or max_over_time(lasthop:shard:blind_page_from[30m]) > time() - 1800
            or max_over_time(lasthop:shard:page_from[30m]) > time() - 1800 and (
              lasthop:shard:orphans_grown
              or lasthop:shard:orphan_due_timestamp_seconds
                > min_over_time(lasthop:shard:orphan_due_before[30m])
            )
          )
          and on (shard) lasthop:shard:believed == 1
          or lasthop:shard:reason_has_new_orphan and on (shard) lasthop:shard:believed == 0

      - record: lasthop:shard:surface_has_new_orphan
        expr: |
          lasthop:shard:newest_orphan_timestamp_seconds
          and on (shard, surface) lasthop:shard:reason_has_new_orphan

      # Alertmanager notifies only of labels that it has not just sent, so this number becomes a
      # label. It steps at each loss that finds a page firing, or one that ended too lately for
      # Alertmanager to have noticed. It wraps, to bound the series, and lasts as long as the page.
      - record: lasthop:orphan_round
        expr: |
          (
            last_over_time(lasthop:orphan_round[1h]) + 1
            or group by (surface, reason) (lasthop:shard:lost_at)
          ) % 100
          and on (surface, reason) lasthop:shard:lost_at
          and on (surface, reason) last_over_time(lasthop:paging[5m])
          or lasthop:orphan_round and on (surface, reason) lasthop:shard:reason_has_new_orphan

      # After the rule above, which must not see the page that a first loss starts.
      - record: lasthop:paging
        expr: group by (surface, reason) (lasthop:shard:reason_has_new_orphan)

      # The same for abandoned tasks and questions, which have only a count to go by.
      - record: lasthop:abandoned_round
        expr: |
          (
            last_over_time(lasthop:abandoned_round[1h]) + 1
            or group by (surface, kind) (lasthop:shard:unfinished)
          ) % 100
          and on (surface, kind) lasthop:shard:unfinished{state="abandoned"} > (
            lasthop:shard:abandoned_before
            or 0 * lasthop:shard:unfinished and on (shard) lasthop:shard:believed_at
          )
          and on (surface, kind) max_over_time(lasthop:shard:abandoned_before[5m]) > 0
          or lasthop:abandoned_round
          and on (surface, kind) lasthop:shard:unfinished{state="abandoned"} > 0

      # When each shard was last believed. It comes last, so the rules above get the time before.
      - record: lasthop:shard:believed_at
        expr: |
          time() * (lasthop:shard:believed == 1)
          or last_over_time(lasthop:shard:believed_at[1d]) and lasthop:shard:believed
