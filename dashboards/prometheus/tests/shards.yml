# Shards add up, replicas do not, and alerts hold while a shard cannot be believed.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.slo, lasthop.auditor]

tests:
  - name: two shards are summed, and a replica is counted once
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - &twin_info {series: 'lasthop_info{instance="twin", shard="0"}', values: 1x200}
      - &twin_caught_up {series: 'lasthop_caught_up{instance="twin"}', values: 1x200}
      - &twin_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="twin"}', values: 0+60x200}
      - &b_info {series: 'lasthop_info{instance="b", shard="1"}', values: 1x200}
      - &b_caught_up {series: 'lasthop_caught_up{instance="b"}', values: 1x200}
      - &b_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="b"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 2x5}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="not_attempted"}', values: 2x5}
      - {series: 'lasthop_orphans{instance="b", surface="chat", reason="not_attempted"}', values: 3x5}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 9000x5}
    alert_rule_test:
      - alertname: LasthopOrphanBacklog
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, about: results, surface: chat, reason: not_attempted}
            exp_annotations:
              summary: Undelivered results are still waiting
              description: >-
                The oldest orphan on chat finished over 30 minutes ago. Orphans there with reason
                not_attempted: 5.
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=not_attempted
              runbook: docs/guides/runbook.md#lasthoporphanbacklog

  - name: a replica that is behind neither hides its twin's orphan nor adds its own
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - *twin_info
      - {series: 'lasthop_caught_up{instance="twin"}', values: 0x200}
      - *twin_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 0x9 1x20}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="not_attempted"}', values: 0x9 1x20}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="not_attempted"}', values: 0x30}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="unknown"}', values: 7x30}
      - {series: 'lasthop_orphaned_total{instance="twin", surface="chat", reason="unknown"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopReplicaBehind, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="not_attempted"}', value: 1}]
      - eval_time: 15m
        expr: count by (instance) (ALERTS{alertname="LasthopReplicaBehind", alertstate="firing"})
        exp_samples: [{labels: '{instance="twin"}', value: 1}]

  - name: orphans seen while behind page only if they are still there once caught up
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x9 0x89 1x20}
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 0x11 9x87 1x20}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="not_attempted"}', values: 0x99 1x20}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 0x11 5000x108}
    alert_rule_test:
      - {alertname: LasthopBehind, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 15m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 99m, exp_alerts: []}
      - {alertname: LasthopOrphanBacklog, eval_time: 99m, exp_alerts: []}
      - {alertname: LasthopReplicaBehind, eval_time: 99m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 100m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (shard) (ALERTS{alertname="LasthopBehind", alertstate="firing"})
        exp_samples: [{labels: '{shard="0"}', value: 1}]
      - eval_time: 100m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="not_attempted"}', value: 1}]

  - name: firing alerts outlast a store that is being refilled from nothing
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x14 0x84 1x20}
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 0x9 1x4 0x105}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="not_attempted"}', values: 0x9 1x4 0x105}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 0x9 2000x4 0x105}
      - {series: 'lasthop_unseen_overdue{instance="a", surface="chat"}', values: 1x14 0x105}
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="task", state="abandoned"}', values: 1x14 0x105}
      - {series: 'lasthop_findings{instance="a", surface="chat", finding="leaked"}', values: 1x14 0x105}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 100m, exp_alerts: []}
      - {alertname: LasthopOrphanBacklog, eval_time: 100m, exp_alerts: []}
      - {alertname: LasthopWorkAbandoned, eval_time: 100m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 99m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="not_attempted"}', value: 1}]
      - eval_time: 99m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopOrphanBacklog", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="not_attempted"}', value: 1}]
      - eval_time: 99m
        expr: count by (surface) (ALERTS{alertname="LasthopResultsUnseen", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]
      - eval_time: 99m
        expr: count by (surface) (ALERTS{alertname="LasthopWorkAbandoned", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]
      - eval_time: 99m
        expr: count by (surface) (ALERTS{alertname="LasthopFindings", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]

  - name: a shard that vanishes pages and keeps its orphans, while the other is still audited
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_info{instance="b", shard="1"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="b"}', values: 1x9 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="b"}', values: 0+60x9 stale}
      - {series: 'lasthop_orphans{instance="b", surface="chat", reason="not_attempted"}', values: 2x9 stale}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="b", surface="chat"}', values: 9000x9 stale}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="unknown"}', values: 0x59 1x9 0x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="unknown"}', values: 0x59 1x19}
    alert_rule_test:
      - {alertname: LasthopShardMissing, eval_time: 11m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopAbsent, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 70m, exp_alerts: []}
      - alertname: LasthopOrphanBacklog
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, about: results, surface: chat, reason: not_attempted}
            exp_annotations:
              summary: Undelivered results are still waiting
              description: >-
                The oldest orphan on chat finished over 30 minutes ago. Orphans there with reason
                not_attempted: 2.
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=not_attempted
              runbook: docs/guides/runbook.md#lasthoporphanbacklog
    promql_expr_test:
      - eval_time: 12m
        expr: count by (shard) (ALERTS{alertname="LasthopShardMissing", alertstate="firing"})
        exp_samples: [{labels: '{shard="1"}', value: 1}]
      - eval_time: 190m
        expr: count by (shard) (ALERTS{alertname="LasthopShardMissing", alertstate="firing"})
        exp_samples: [{labels: '{shard="1"}', value: 1}]
      - eval_time: 60m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="unknown"}', value: 1}]

  - name: a shard that others have replaced is forgotten for good, and one that is not scraped is missed
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x9 0x9 1x19 0x20}
      - *a_fresh
      - {series: 'lasthop_shard_nodes{instance="a", member="0"}', values: 1x60}
      - {series: 'lasthop_shard_nodes{instance="a", member="1,2"}', values: 1x9 stale}
      - {series: 'lasthop_shard_nodes{instance="a", member="1"}', values: _x20 1x40}
      - {series: 'lasthop_info{instance="old", shard="1,2"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="old"}', values: 1x9 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="old"}', values: 0+60x9 stale}
      - {series: 'lasthop_orphans{instance="old", surface="chat", reason="unknown"}', values: 3x9 stale}
    promql_expr_test:
      - eval_time: 19m
        expr: &missing count by (shard) (ALERTS{alertname="LasthopShardMissing", alertstate="firing"})
        exp_samples: [{labels: '{shard="1,2"}', value: 1}]
      - {eval_time: 19m, expr: sum(lasthop:shard:orphans), exp_samples: [{labels: '{}', value: 3}]}
      - {eval_time: 20m, expr: sum(lasthop:shard:orphans), exp_samples: []}
      - {eval_time: 22m, expr: *missing, exp_samples: [{labels: '{shard="1"}', value: 1}]}
      - {eval_time: 50m, expr: *missing, exp_samples: [{labels: '{shard="1"}', value: 1}]}

  - name: losing one of two replicas does not page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_info{instance="twin", shard="0"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="twin"}', values: 1x9 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="twin"}', values: 0+60x9 stale}
    alert_rule_test:
      - {alertname: LasthopShardMissing, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 20m, exp_alerts: []}

  - name: a crash loop pages
    interval: 1m
    input_series:
      - {series: 'lasthop_info{instance="a", shard="0"}', values: 1 stale 1 stale 1 stale 1 stale}
      - {series: 'lasthop_caught_up{instance="a"}', values: 0 stale 0 stale 0 stale 0 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0 stale 120 stale 240 stale 360 stale}
    alert_rule_test:
      - {alertname: LasthopAbsent, eval_time: 5m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 4m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (shard) (ALERTS{alertname="LasthopBehind", alertstate="firing"})
        exp_samples: [{labels: '{shard="0"}', value: 1}]

  - name: doubtful events add up over shards and not replicas, until each has cleared them
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - *twin_info
      - *twin_caught_up
      - *twin_fresh
      - *b_info
      - *b_caught_up
      - *b_fresh
      - {series: 'lasthop_warnings{instance="a", kind="unknown_field", field="thread_ts"}', values: _ 2 stale}
      - {series: 'lasthop_warnings{instance="twin", kind="unknown_field", field="thread_ts"}', values: _ 2 2 stale}
      - {series: 'lasthop_warnings{instance="b", kind="unknown_field", field="thread_ts"}', values: _ 3 stale}
      - {series: 'lasthop_warnings{instance="b", kind="clock_ahead"}', values: _ 1 stale}
    alert_rule_test:
      - {alertname: LasthopDoubtfulEvents, eval_time: 0m, exp_alerts: []}
      - alertname: LasthopDoubtfulEvents
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, about: auditor, kind: unknown_field, field: thread_ts}
            exp_annotations:
              summary: Lasthop accepted events that look mistaken
              description: >-
                Events with the warning unknown_field (thread_ts): 5. The verdicts on their jobs may
                be wrong, and may hide an orphan.
              runbook: docs/guides/runbook.md#lasthopdoubtfulevents
          - exp_labels: {severity: warning, about: auditor, kind: clock_ahead}
            exp_annotations:
              summary: Lasthop accepted events that look mistaken
              description: >-
                Events with the warning clock_ahead: 1. The verdicts on their jobs may be wrong, and
                may hide an orphan.
              runbook: docs/guides/runbook.md#lasthopdoubtfulevents
      - {alertname: LasthopDoubtfulEvents, eval_time: 3m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (field) (ALERTS{alertname="LasthopDoubtfulEvents", alertstate="firing"})
        exp_samples: [{labels: '{field="thread_ts"}', value: 1}]

  - name: an outage does not clear a warning of doubtful events
    interval: 1m
    input_series:
      - {series: 'lasthop_info{instance="a", shard="0"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x9 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x9 stale}
      - {series: 'lasthop_warnings{instance="a", kind="ancient_time", field="deadline"}', values: 1x9 stale}
    promql_expr_test:
      - eval_time: 60m
        expr: count by (kind) (ALERTS{alertname="LasthopDoubtfulEvents", alertstate="firing"})
        exp_samples: [{labels: '{kind="ancient_time"}', value: 1}]
