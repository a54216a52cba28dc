# Alerts on Lasthop itself. While one of these fires, silence about results proves nothing.
groups:
  - name: lasthop.auditor
    rules:
      - alert: LasthopAbsent
        expr: absent(lasthop_info)
        for: 2m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Lasthop is not being scraped
          description: >-
            No Lasthop has answered Prometheus for 2 minutes. New orphans go unnoticed, and alerts
            on results keep their last state.
          runbook: docs/guides/runbook.md#lasthopabsent

      - alert: LasthopShardMissing
        expr: |
          (lasthop:shard:known unless ignoring (instance, pod, version, mode) lasthop_info)
          and on () lasthop_info
        for: 2m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: A shard has vanished
          description: >-
            No replica of shard {{ $labels.shard }} has answered for 2 minutes. New orphans among
            its jobs go unnoticed, and its counts keep their last values.
          runbook: docs/guides/runbook.md#lasthopshardmissing

      # One node may be cut off from Kafka by itself, so the one that misses the fewest is believed.
      - alert: LasthopPartitionsMissing
        expr: min without (instance, pod) (lasthop_partitions_missing) > 0
        for: 2m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Some partitions have no shard
          description: >-
            Partitions with no node that is caught up: {{ $value }}. Until they have one, no shard
            grants a claim or reports a new orphan. Any node's /v1/status names them.
          runbook: docs/guides/runbook.md#lasthoppartitionsmissing

      - alert: LasthopShardsOverlap
        expr: max without (instance, pod) (lasthop_partitions_overlapping) > 0
        for: 15m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Two shards have the same partitions
          description: >-
            Partitions that two different shards have: {{ $value }}. Sums of the metrics count their
            jobs twice. The page and the commands count them once.
          runbook: docs/guides/runbook.md#lasthopshardsoverlap

      - alert: LasthopSettingsDiffer
        expr: max without (instance, pod) (lasthop_nodes_with_other_settings) > 0
        for: 15m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: The shards have different settings
          description: >-
            Some nodes have other deadlines or schedules than the rest. A job's verdict then depends
            on its shard, and a run can be reported as missed although it started.
          runbook: docs/guides/runbook.md#lasthopsettingsdiffer

      # Catches what lasthop_info cannot: a standby, or a gateway.
      - alert: LasthopTargetDown
        expr: up{job=~".*lasthop.*"} == 0
        for: 5m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A Lasthop process does not answer
          description: Prometheus has failed to scrape {{ $labels.instance }} for 5 minutes.
          runbook: docs/guides/runbook.md#lasthoptargetdown

      # Looking back 3 minutes keeps the clock running through a crash loop, in which the shard
      # is never gone for long enough to count as missing.
      - alert: LasthopBehind
        expr: |
          lasthop:shard:believed == 0
          and ignoring (instance, pod, version, mode) last_over_time(lasthop_info[3m])
        for: 5m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Lasthop is behind its log
          description: >-
            For 5 minutes no replica of shard {{ $labels.shard }} has been caught up with fresh
            counts. New orphans among its jobs go unnoticed, and its counts keep their last values.
          runbook: docs/guides/runbook.md#lasthopbehind

      - alert: LasthopReplicaBehind
        expr: lasthop:replica:believed == 0 and ignoring (instance, pod) lasthop:shard:believed == 1
        for: 15m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A replica is behind its twin
          description: >-
            {{ $labels.instance }} has been behind for 15 minutes. Another replica of shard
            {{ $labels.shard }} is up to date, and the alerts follow that one.
          runbook: docs/guides/runbook.md#lasthopreplicabehind

      - alert: LasthopStale
        expr: time() - lasthop_refreshed_timestamp_seconds > 180
        for: 1m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Lasthop serves old counts
          description: >-
            {{ $labels.instance }} answers, but last computed its counts
            {{ humanizeDuration $value }} ago. The alerts ignore them.
          runbook: docs/guides/runbook.md#lasthopstale

      - alert: LasthopRejecting
        expr: |
          sum without (shard) (
            max without (instance, pod) (
              (lasthop_rejected_total - min_over_time(lasthop_rejected_total[15m]))
              * on (job, instance) group_left (shard) lasthop_info
            )
          ) > 0
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Lasthop is rejecting events
          description: >-
            Events rejected as {{ $labels.cause }} in the last 15 minutes: {{ $value }}. A rejected
            finish hides an orphan, and a rejected delivery makes a false one.
          runbook: docs/guides/runbook.md#lasthoprejecting

      # Each process counts its own, and only since its start.
      - alert: LasthopEventsForbidden
        expr: |
          increase(lasthop_forbidden_events_total[15m]) > 0
          or lasthop_forbidden_events_total > 0 unless lasthop_forbidden_events_total offset 15m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A token is posting events that it may not send
          description: >-
            {{ $labels.instance }} refused events from a token that lacks the scope {{ $labels.scope }},
            and did not keep them. A refused finish hides an orphan.
          runbook: docs/guides/runbook.md#lasthopeventsforbidden

      - alert: LasthopDoubtfulEvents
        expr: sum without (shard) (lasthop:shard:warnings) > 0
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Lasthop accepted events that look mistaken
          description: >-
            Events with the warning {{ $labels.kind }}{{ with $labels.field }} ({{ . }}){{ end }}:
            {{ $value }}. The verdicts on their jobs may be wrong, and may hide an orphan.
          runbook: docs/guides/runbook.md#lasthopdoubtfulevents

      # A provider's account may well send other mail, so this waits until no receipt finds a job.
      - alert: LasthopReceiptsMatchNothing
        expr: |
          sum without (shard) (lasthop:shard:unmatched_receipts) >= 3
          unless ignoring (instance, pod, shard, metric) (
            lasthop:replica:counts{metric="lasthop_unmatched_receipts"}
            and on (job, instance, surface) lasthop:replica:counts{metric="lasthop_confirmed"} > 0
          )
          unless ignoring (shard, surface) lasthop:shard:believed == 0
        for: 15m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A surface's receipts find no job
          description: >-
            Receipts on {{ $labels.surface }} that belong to no job: {{ $value }}, and no delivery
            there is confirmed. A bounce would go unnoticed.
          runbook: docs/guides/runbook.md#lasthopreceiptsmatchnothing

      # Anyone can knock at a hook, so refusals count only while nothing is accepted.
      - alert: LasthopHookRefusing
        expr: |
          sum without (instance, pod, status) (
            increase(lasthop_hook_requests_total{status!="200"}[1h])
          ) > 0
          unless ignoring (instance, pod, status)
            increase(lasthop_hook_requests_total{status="200"}[1h]) > 0
        for: 5m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A provider's webhook is being refused
          description: >-
            The hook {{ $labels.hook }} has refused every request for the last hour. Its provider's
            bounces are not being heard.
          runbook: docs/guides/runbook.md#lasthophookrefusing

      - alert: LasthopUnknownStatus
        expr: |
          sum without (instance, pod) (
            lasthop_hook_unknown_statuses_total > 0
            unless lasthop_hook_unknown_statuses_total == lasthop_hook_unknown_statuses_total offset 1h
          )
        labels: {severity: warning, about: auditor}
        annotations:
          summary: A provider reports a status that Lasthop does not know
          description: >-
            The hook {{ $labels.hook }} ignored the status {{ $labels.status }}, which may be a
            failure.
          runbook: docs/guides/runbook.md#lasthopunknownstatus

      - alert: LasthopNotifierFailing
        expr: lasthop_notifier_failing == 1
        for: 5m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Lasthop's notifications are not getting through
          description: >-
            For 5 minutes {{ $labels.instance }} has failed to notify {{ $labels.receiver }}, whose
            readers have not heard of what was lost meanwhile.
          runbook: docs/guides/runbook.md#lasthopnotifierfailing

      # A witness behind a load balancer reports to one replica at a time, so any that hears it will do.
      - alert: LasthopWitnessDown
        expr: max without (instance, pod, state) (lasthop_witness_state{state="reading"}) == 0
        for: 5m
        labels: {severity: critical, about: auditor}
        annotations:
          summary: A witness is not reading its chat
          description: >-
            For 5 minutes the witness {{ $labels.witness }} has been stopped, behind, or unable to
            read some of {{ $labels.surface }}. Requests that are ignored there go unnoticed.
          runbook: docs/guides/runbook.md#lasthopwitnessdown

      - alert: LasthopReloadFailed
        expr: lasthop_reload_failed == 1
        for: 5m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Lasthop refused its new settings
          description: >-
            {{ $labels.instance }} runs on its older settings, and would not start with those in
            its file.
          runbook: docs/guides/runbook.md#lasthopreloadfailed

      # Not increase(): a gap is found at start-up, often after so long an outage that Prometheus
      # has no earlier sample to compare with.
      - alert: LasthopRecordsSkipped
        expr: |
          lasthop_skipped_records_total > 0
          unless lasthop_skipped_records_total
            == last_over_time(lasthop_skipped_records_total[1d] offset 1h)
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Kafka deleted events before Lasthop read them
          description: >-
            Records that {{ $labels.instance }} will never read: {{ $value }}. It may miss real
            orphans and report false ones.
          runbook: docs/guides/runbook.md#lasthoprecordsskipped

      - alert: LasthopStoreDamaged
        expr: lasthop_store_damaged == 1
        labels: {severity: critical, about: auditor}
        annotations:
          summary: Some of Lasthop's stored events cannot be read
          description: >-
            The log of {{ $labels.instance }} is damaged, so its verdicts could not be derived
            again. Its /v1/status says which events are affected.
          runbook: docs/guides/runbook.md#lasthopstoredamaged

      - alert: LasthopPublishingStuck
        expr: time() - lasthop_published_timestamp_seconds > 600 and on (job, instance) lasthop_caught_up == 1
        for: 5m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: The published verdicts are out of date
          description: >-
            The topic that {{ $labels.instance }} publishes to last had all of its verdicts
            {{ humanizeDuration $value }} ago. Whatever reads that topic may miss new orphans.
          runbook: docs/guides/runbook.md#lasthoppublishingstuck

      - alert: LasthopProducersSilent
        expr: |
          time() - max without (instance, pod) (lasthop_last_event_timestamp_seconds > 0) > 3600
          unless ignoring (shard) lasthop:shard:believed == 0
        labels: {severity: warning, about: auditor}
        annotations:
          summary: No events are arriving
          description: >-
            The last event arrived {{ humanizeDuration $value }} ago. Lasthop cannot audit a result
            that it never heard of.
          runbook: docs/guides/runbook.md#lasthopproducerssilent

      - alert: LasthopNothingToAudit
        expr: |
          min without (shard) (lasthop:shard:believed) == 1
          unless ignoring (instance, pod, shard) (
            lasthop:replica:counted
            and on (job, instance) lasthop:replica:counts{metric="lasthop_results"} > 0
          )
        for: 10m
        labels: {severity: warning, about: auditor}
        annotations:
          summary: Lasthop knows of no finished job
          description: >-
            Lasthop is up to date, but no job that owes a result finished within its window. Having
            no orphans says nothing until one does.
          runbook: docs/guides/runbook.md#lasthopnothingtoaudit
