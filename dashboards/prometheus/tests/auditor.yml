# Each alert on Lasthop itself, on both sides of its threshold. shards.yml has the rest.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.slo, lasthop.auditor]

tests:
  - name: a Lasthop that never answered
    interval: 1m
    input_series:
      - {series: 'up{job="lasthop", instance="a"}', values: 0x9}
      - {series: 'up{job="node", instance="n"}', values: 0x9}
    alert_rule_test:
      - {alertname: LasthopAbsent, eval_time: 1m, exp_alerts: []}
      - {alertname: LasthopTargetDown, eval_time: 4m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 2m
        expr: count (ALERTS{alertname="LasthopAbsent", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 5m
        expr: count by (instance) (ALERTS{alertname="LasthopTargetDown", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: a Lasthop that stops answering pages once, and its backlog stays
    interval: 1m
    input_series:
      - {series: 'lasthop_info{instance="a", shard="0"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x9 stale}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x9 stale}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 1x9 stale}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 9000x9 stale}
    alert_rule_test:
      - {alertname: LasthopAbsent, eval_time: 11m, exp_alerts: []}
      - {alertname: LasthopShardMissing, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 12m
        expr: count (ALERTS{alertname="LasthopAbsent", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 60m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopOrphanBacklog", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", reason="not_attempted"}', value: 1}]

  - name: counts that stop being computed are not believed
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x10 600x30}
    alert_rule_test:
      - {alertname: LasthopStale, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopBehind, eval_time: 18m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (instance) (ALERTS{alertname="LasthopStale", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]
      - eval_time: 19m
        expr: count by (shard) (ALERTS{alertname="LasthopBehind", alertstate="firing"})
        exp_samples: [{labels: '{shard="0"}', value: 1}]

  - name: new rejects warn for 15 minutes, and count once for each shard
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - &twin_info {series: 'lasthop_info{instance="twin", shard="0"}', values: 1x200}
      - &twin_caught_up {series: 'lasthop_caught_up{instance="twin"}', values: 1x200}
      - &twin_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="twin"}', values: 0+60x200}
      - &b_info {series: 'lasthop_info{instance="b", shard="1"}', values: 1x200}
      - &b_caught_up {series: 'lasthop_caught_up{instance="b"}', values: 1x200}
      - &b_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="b"}', values: 0+60x200}
      - {series: 'lasthop_rejected_total{instance="a", cause="malformed"}', values: 40x9 41x30}
      - {series: 'lasthop_rejected_total{instance="twin", cause="malformed"}', values: 40x9 41x30}
      - {series: 'lasthop_rejected_total{instance="b", cause="malformed"}', values: 40x9 41x30}
    alert_rule_test:
      - {alertname: LasthopRejecting, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopRejecting, eval_time: 25m, exp_alerts: []}
      - alertname: LasthopRejecting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, about: auditor, cause: malformed}
            exp_annotations:
              summary: Lasthop is rejecting events
              description: >-
                Events rejected as malformed in the last 15 minutes: 2. A rejected finish hides an
                orphan, and a rejected delivery makes a false one.
              runbook: docs/guides/runbook.md#lasthoprejecting
    promql_expr_test:
      - eval_time: 23m
        expr: count by (cause) (ALERTS{alertname="LasthopRejecting", alertstate="firing"})
        exp_samples: [{labels: '{cause="malformed"}', value: 1}]

  - name: forbidden events warn for 15 minutes, also when they came before the first scrape
    interval: 1m
    input_series:
      - {series: 'lasthop_forbidden_events_total{instance="a", scope="emit"}', values: 0x19 1x39}
      - {series: 'lasthop_forbidden_events_total{instance="b", scope="look"}', values: _x20 3x39}
    alert_rule_test:
      - {alertname: LasthopEventsForbidden, eval_time: 19m, exp_alerts: []}
      - {alertname: LasthopEventsForbidden, eval_time: 36m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (scope) (ALERTS{alertname="LasthopEventsForbidden", alertstate="firing"})
        exp_samples: [{labels: '{scope="emit"}', value: 1}, {labels: '{scope="look"}', value: 1}]

  - name: a damaged log pages at once
    interval: 1m
    input_series:
      - {series: 'lasthop_store_damaged{instance="a"}', values: 0x4 1x9}
    alert_rule_test:
      - {alertname: LasthopStoreDamaged, eval_time: 4m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (instance) (ALERTS{alertname="LasthopStoreDamaged", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: skipped records page for an hour
    interval: 1m
    input_series:
      - {series: 'lasthop_skipped_records_total{instance="a"}', values: 0x69 1x99}
    alert_rule_test:
      - {alertname: LasthopRecordsSkipped, eval_time: 69m, exp_alerts: []}
      - {alertname: LasthopRecordsSkipped, eval_time: 130m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 70m
        expr: count by (instance) (ALERTS{alertname="LasthopRecordsSkipped", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]
      - eval_time: 129m
        expr: count by (instance) (ALERTS{alertname="LasthopRecordsSkipped", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: records skipped before the first scrape page too
    interval: 1m
    input_series:
      - {series: 'lasthop_skipped_records_total{instance="a"}', values: 500x9}
    promql_expr_test:
      - eval_time: 0m
        expr: count by (instance) (ALERTS{alertname="LasthopRecordsSkipped", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: a gap pages once every node has seen it for 2 minutes
    interval: 1m
    input_series:
      - {series: 'lasthop_partitions_missing{instance="a"}', values: 12x20}
      - {series: 'lasthop_partitions_missing{instance="b"}', values: 0x9 4x10}
    alert_rule_test:
      - {alertname: LasthopPartitionsMissing, eval_time: 11m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 12m
        expr: count (ALERTS{alertname="LasthopPartitionsMissing", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: shards that overlap, or whose settings differ, warn after 15 minutes
    interval: 1m
    input_series:
      - {series: 'lasthop_partitions_overlapping{instance="a"}', values: 0x9 4x20}
      - {series: 'lasthop_nodes_with_other_settings{instance="a"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: LasthopShardsOverlap, eval_time: 24m, exp_alerts: []}
      - {alertname: LasthopSettingsDiffer, eval_time: 24m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 25m
        expr: count (ALERTS{alertname="LasthopShardsOverlap", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 25m
        expr: count (ALERTS{alertname="LasthopSettingsDiffer", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: publishing that stands still warns, unless the service is behind anyway
    interval: 1m
    input_series:
      - {series: 'lasthop_published_timestamp_seconds{instance="a"}', values: 0x30}
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x30}
      - {series: 'lasthop_published_timestamp_seconds{instance="b"}', values: 0x30}
      - {series: 'lasthop_caught_up{instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: LasthopPublishingStuck, eval_time: 15m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 16m
        expr: count by (instance) (ALERTS{alertname="LasthopPublishingStuck", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: producers are silent an hour after the last event on any shard
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - *b_info
      - *b_caught_up
      - *b_fresh
      - {series: 'lasthop_last_event_timestamp_seconds{instance="a"}', values: 60x99}
      - {series: 'lasthop_last_event_timestamp_seconds{instance="b"}', values: 600x99}
    alert_rule_test:
      - {alertname: LasthopProducersSilent, eval_time: 70m, exp_alerts: []}
      - alertname: LasthopProducersSilent
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: warning, about: auditor}
            exp_annotations:
              summary: No events are arriving
              description: >-
                The last event arrived 1h 1m 0s ago. Lasthop cannot audit a result that it never
                heard of.
              runbook: docs/guides/runbook.md#lasthopproducerssilent

  - name: producers are not blamed while Lasthop is behind
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 0x200}
      - *a_fresh
      - {series: 'lasthop_last_event_timestamp_seconds{instance="a"}', values: 60x99}
    alert_rule_test:
      - {alertname: LasthopProducersSilent, eval_time: 90m, exp_alerts: []}
      - {alertname: LasthopNothingToAudit, eval_time: 90m, exp_alerts: []}

  - name: an empty store is not all clear, nor is one with only zeros
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_last_event_timestamp_seconds{instance="a"}', values: 0x99}
      - {series: 'lasthop_results{instance="a", surface="chat", state="seen"}', values: _x70 0x9 1x9}
    alert_rule_test:
      - {alertname: LasthopNothingToAudit, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopProducersSilent, eval_time: 65m, exp_alerts: []}
      - {alertname: LasthopNothingToAudit, eval_time: 80m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count (ALERTS{alertname="LasthopNothingToAudit", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 79m
        expr: count (ALERTS{alertname="LasthopNothingToAudit", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: receipts that find no job, unless others on their surface do
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - {series: 'lasthop_unmatched_receipts{instance="a", surface="sms"}', values: 2x9 3x50}
      - {series: 'lasthop_confirmed{instance="a", surface="sms"}', values: 0x39 1x20}
      - {series: 'lasthop_unmatched_receipts{instance="a", surface="email"}', values: 900x60}
      - {series: 'lasthop_confirmed{instance="a", surface="email"}', values: 5x60}
    alert_rule_test:
      - {alertname: LasthopReceiptsMatchNothing, eval_time: 24m, exp_alerts: []}
      - {alertname: LasthopReceiptsMatchNothing, eval_time: 40m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 25m
        expr: count by (surface) (ALERTS{alertname="LasthopReceiptsMatchNothing", alertstate="firing"})
        exp_samples: [{labels: '{surface="sms"}', value: 1}]

  - name: a hook that accepts nothing, and a status that is not known
    interval: 1m
    input_series:
      - {series: 'lasthop_hook_requests_total{hook="sms", status="403"}', values: 0x9 1x90}
      - {series: 'lasthop_hook_requests_total{hook="sms", status="200"}', values: 0x100}
      - {series: 'lasthop_hook_requests_total{hook="mail", status="403"}', values: 0+1x100}
      - {series: 'lasthop_hook_requests_total{hook="mail", status="200"}', values: 0+1x100}
      - {series: 'lasthop_hook_unknown_statuses_total{hook="sms", status="new"}', values: _x10 1x90}
    alert_rule_test:
      - {alertname: LasthopHookRefusing, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopUnknownStatus, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopUnknownStatus, eval_time: 70m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (hook) (ALERTS{alertname="LasthopHookRefusing", alertstate="firing"})
        exp_samples: [{labels: '{hook="sms"}', value: 1}]
      - eval_time: 10m
        expr: count by (status) (ALERTS{alertname="LasthopUnknownStatus", alertstate="firing"})
        exp_samples: [{labels: '{status="new"}', value: 1}]

  - name: a witness that no replica has found reading for 5 minutes
    interval: 1m
    input_series:
      - series: lasthop_witness_state{instance="a", witness="slack/U1", surface="slack", state="reading"}
        values: 1x9 0x9 1x5
      - series: lasthop_witness_state{instance="a", witness="slack/U1", surface="slack", state="stopped"}
        values: 0x9 1x9 0x5
      - series: lasthop_witness_state{instance="a", witness="discord/7", surface="discord", state="reading"}
        values: 0x25
      - series: lasthop_witness_state{instance="b", witness="discord/7", surface="discord", state="reading"}
        values: 1x25
    alert_rule_test:
      - {alertname: LasthopWitnessDown, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopWitnessDown, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (witness) (ALERTS{alertname="LasthopWitnessDown", alertstate="firing"})
        exp_samples: [{labels: '{witness="slack/U1"}', value: 1}]

  - name: a notifier or a reload that has failed for 5 minutes
    interval: 1m
    input_series:
      - {series: 'lasthop_notifier_failing{instance="a", receiver="billing"}', values: 0x9 1x9 0x5}
      - {series: 'lasthop_reload_failed{instance="a"}', values: 0x9 1x9 0x5}
    alert_rule_test:
      - {alertname: LasthopNotifierFailing, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopNotifierFailing, eval_time: 20m, exp_alerts: []}
      - {alertname: LasthopReloadFailed, eval_time: 14m, exp_alerts: []}
      - {alertname: LasthopReloadFailed, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (receiver) (ALERTS{alertname="LasthopNotifierFailing", alertstate="firing"})
        exp_samples: [{labels: '{receiver="billing"}', value: 1}]
      - eval_time: 15m
        expr: count by (instance) (ALERTS{alertname="LasthopReloadFailed", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]
