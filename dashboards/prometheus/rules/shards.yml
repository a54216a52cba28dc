# What each shard is believed to hold. The alerts and the dashboards read these series, so that
# shards are summed once and replicas never. The rules of a group run in order, and need to.
#
# Every rule keeps the labels that it does not know, such as a target's `env` and a job's `team`.
# Only `instance` and `pod` tell replicas apart.
groups:
  - name: lasthop.shards
    rules:
      # 1 for a process that is caught up and has computed its counts lately, otherwise 0.
      - record: lasthop:replica:believed
        expr: |
          max without (version, mode) (lasthop_info)
          * on (job, instance) group_left ()
          (lasthop_caught_up * (time() - lasthop_refreshed_timestamp_seconds <= bool 180))

      # The processes of a shard that was believed within the day before this evaluation.
      - record: lasthop:replica:watched
        expr: |
          lasthop:replica:believed
          and ignoring (instance, pod) max_over_time(lasthop:shard:believed[1d]) == 1

      # The shards that a believed node says are at work. It is believed only while they have every
      # partition between them, as a process that is no shard has by itself.
      - record: lasthop:shard:listed
        expr: |
          group without (instance, pod, member) (
            label_replace(lasthop_shard_nodes > 0, "shard", "$1", "member", "(.+)")
            and on (job, instance) lasthop:replica:believed == 1
          )
          or group without (instance, pod) (lasthop:replica:believed{shard="all"} == 1)

      - record: lasthop:shards:listed_at
        expr: |
          time() * group without (shard) (lasthop:shard:listed)
          or last_over_time(lasthop:shards:listed_at[7d])

      # When a shard was last scraped or listed. The rule reads its own past, so a shard that vanishes
      # is known until a later list does without it. After changing a target's labels, name the shards
      # that had the old ones in place of RETIRED.
      - record: lasthop:shard:known
        expr: |
          time() * (group without (instance, pod) (lasthop:replica:believed) or lasthop:shard:listed)
          or last_over_time(lasthop:shard:known{shard!~"RETIRED"}[7d])
            unless last_over_time(lasthop:shard:known[7d])
              < ignoring (shard) group_left () lasthop:shards:listed_at

      # 1 for a shard with a believed replica, otherwise 0.
      - record: lasthop:shard:believed
        expr: max without (instance, pod) (lasthop:replica:believed) or 0 * lasthop:shard:known

      # The processes whose counts stand for their shard: 1 for the believed ones. While a shard has
      # none, it is 0 for those that were believed last.
      - record: lasthop:replica:counted
        expr: |
          lasthop:replica:believed == 1
          or 0 * lasthop:replica:counted and ignoring (instance, pod) lasthop:shard:believed == 0

      # It runs ahead of the rule that it reads, and so gets the previous evaluation.
      - record: lasthop:replica:counters_before
        expr: lasthop:replica:counts{metric=~".+_total"}

      # Those processes' counts, with each one's name in the label `metric`. While a shard has no
      # believed replica they keep their last values: an outage neither raises an alert on results
      # nor resolves one.
      - record: lasthop:replica:counts
        expr: |
          label_replace(
            {__name__=~"lasthop_.+", surface!="", le=""} or lasthop_warnings,
            "metric", "$1", "__name__", "(.+)"
          )
          * on (job, instance) group_left (shard) (lasthop:replica:counted == 1)
          or lasthop:replica:counts and on (job, instance) lasthop:replica:counted == 0

      # Each count below is the highest among a shard's replicas.
      - record: lasthop:shard:results
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_results"}
          )

      - record: lasthop:shard:orphans
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_orphans"}
          )

      - record: lasthop:shard:oldest_orphan_age_seconds
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_oldest_orphan_age_seconds"}
          )

      - record: lasthop:shard:newest_orphan_timestamp_seconds
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_newest_orphan_timestamp_seconds"}
          )

      - record: lasthop:shard:newest_delivery_timestamp_seconds
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_newest_delivery_timestamp_seconds"}
          )

      - record: lasthop:shard:unfinished
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_unfinished"}
          )

      - record: lasthop:shard:unseen_overdue
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_unseen_overdue"}
          )

      - record: lasthop:shard:confirmed
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_confirmed"}
          )

      - record: lasthop:shard:unmatched_receipts
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_unmatched_receipts"}
          )

      - record: lasthop:shard:findings
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_findings"}
          )

      - record: lasthop:shard:warnings
        expr: |
          max without (instance, pod, metric) (
            lasthop:replica:counts{metric="lasthop_warnings"}
          )

      # Every shard judges every schedule, so any that is believed will do. While none is, they keep
      # their last values.
      - record: lasthop:replica:schedule_missed
        expr: |
          lasthop_schedule_missed
          * on (job, instance) group_left (shard) (lasthop:replica:counted == 1)
          or lasthop:replica:schedule_missed and on (job, instance) lasthop:replica:counted == 0

      - record: lasthop:schedule_missed
        expr: |
          max without (instance, pod, shard) (
            lasthop:replica:schedule_missed and on (job, instance) lasthop:replica:counted == 1
          )
          or max without (instance, pod, shard) (lasthop:replica:schedule_missed)

      - record: lasthop:shard:counters_before
        expr: last_over_time(lasthop:shard:counters[1d])

      - record: lasthop:shard:counters
        expr: max without (instance, pod) (lasthop:replica:counts{metric=~".+_total"}) > 0

      # What each counter gained in this evaluation, so sum_over_time() gives its exact increase.
      # increase() would miss a series that is born at 1, and what a long outage added. The first of
      # these cases that applies is taken:
      # 1. Some replicas were there last time too. One that joins may have counted for longer.
      # 2. The process was replaced, or Prometheus was stopped.
      # 3. The series is new, or has started anew. A fall of deadlines is passed over, since a
      #    restored store's whole history would swamp the SLO.
      # 4. The shard itself is new to Prometheus. Its history is no news, but a recent orphan is.
      - record: lasthop:shard:increase
        expr: |
          (
            max without (instance, pod) (lasthop:replica:counts and lasthop:replica:counters_before)
            - max without (instance, pod) (lasthop:replica:counters_before and lasthop:replica:counts)
            >= 0
          or
            lasthop:shard:counters - lasthop:shard:counters_before >= 0
          or
            lasthop:shard:counters
            and max without (instance, pod) (
              lasthop:replica:counts{metric=~".+_total"} and on (job, instance) lasthop:replica:watched
            )
            unless lasthop:shard:counters_before{metric="lasthop_deadlines_total"}
          or
            lasthop:shard:counters{metric="lasthop_orphaned_total"}
            and ignoring (metric, reason)
              lasthop:shard:newest_orphan_timestamp_seconds > time() - 86400
          ) > 0

      # The jobs that the SLO took in with this evaluation, and those of them that were in time.
      - record: lasthop:deadlines:all
        expr: |
          sum without (shard, metric, met) (lasthop:shard:increase{metric="lasthop_deadlines_total"})

      - record: lasthop:deadlines:met
        expr: |
          sum without (shard, metric, met) (
            lasthop:shard:increase{metric="lasthop_deadlines_total", met="true"}
          )
          or 0 * lasthop:deadlines:all

      # Reasons with a loss in the last 30 minutes. The second half has one that only a replica with
      # a lower counter saw, just as its twin failed.
      - record: lasthop:shard:lost_lately
        expr: |
          group without (instance, pod, metric) (
            last_over_time(lasthop:shard:increase{metric="lasthop_orphaned_total"}[30m])
            or lasthop:replica:counts{metric="lasthop_orphaned_total"}
              > min_over_time(lasthop:replica:counts{metric="lasthop_orphaned_total"}[30m])
          )

      # Those reasons page while they have orphans. A new orphan can go on to another reason or team
      # without being counted again, so whatever has gained one on that surface pages too. The last
      # part keeps a page through an outage.
      - record: lasthop:shard:paging
        expr: |
          lasthop:shard:orphans > 0 and (
            lasthop:shard:lost_lately
          or
            (
              lasthop:shard:orphans > min_over_time(lasthop:shard:orphans[30m])
              or lasthop:shard:orphans unless lasthop:shard:orphans offset 30m
            )
            and on (job, env, shard, surface) lasthop:shard:lost_lately
          or
            lasthop:shard:paging and ignoring (instance, pod, metric) (
              lasthop:replica:counts{metric="lasthop_orphans"}
              and on (job, instance) lasthop:replica:counted == 0
            )
          )

      # Alertmanager notifies only of labels that it has not just sent, so this number becomes a
      # label. It steps at each loss that finds a page firing, or one that ended too lately for
      # Alertmanager to have noticed. It wraps, to bound the series, and lasts as long as the page.
      - record: lasthop:orphan_round
        expr: |
          (
            (last_over_time(lasthop:orphan_round[1h]) + 1 or last_over_time(lasthop:paging[5m])) % 100
            and last_over_time(lasthop:paging[5m])
            and ignoring (shard, metric) lasthop:shard:increase{metric="lasthop_orphaned_total"}
            or lasthop:orphan_round
          )
          and ignoring (shard) lasthop:shard:paging

      # After the rule above, which must not see the page that a first loss starts.
      - record: lasthop:paging
        expr: group without (shard) (lasthop:shard:paging)

      # The same two for abandoned tasks and questions.
      - record: lasthop:abandoned_round
        expr: |
          (
            (
              last_over_time(lasthop:abandoned_round[1h]) + 1
              or last_over_time(lasthop:has_abandoned[5m])
            ) % 100
            and last_over_time(lasthop:has_abandoned[5m])
            and ignoring (shard, metric) lasthop:shard:increase{metric="lasthop_abandoned_total"}
            or lasthop:abandoned_round
          )
          and ignoring (shard, state) lasthop:shard:unfinished{state="abandoned"} > 0

      - record: lasthop:has_abandoned
        expr: group without (shard, state) (lasthop:shard:unfinished{state="abandoned"} > 0)
