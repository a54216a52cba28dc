# Alerts keep a job's labels and a target's own.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.slo, lasthop.auditor]

tests:
  - name: a team's first loss pages by itself during another team's outage
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", team="search", surface="chat", reason="send_failed"}', values: 0+50x40}
      - {series: 'lasthop_orphaned_total{instance="a", team="search", surface="chat", reason="send_failed"}', values: 0+50x40}
      - {series: 'lasthop_orphans{instance="a", team="billing", surface="chat", reason="send_failed"}', values: _x35 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", team="billing", surface="chat", reason="send_failed"}', values: _x35 1x9}
    promql_expr_test:
      - eval_time: 34m
        expr: count by (team) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{team="search"}', value: 1}
      - eval_time: 35m
        expr: count by (team) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{team="search"}', value: 1}
          - {labels: '{team="billing"}', value: 1}
      - eval_time: 36m
        expr: count by (team) (ALERTS{alertname="LasthopAnotherOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{team="search"}', value: 1}

  - name: a page links to its own team's orphans
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", team="r&d", surface="chat", reason="send_failed"}', values: 0 1}
      - {series: 'lasthop_orphaned_total{instance="a", team="r&d", surface="chat", reason="send_failed"}', values: 0 1}
      - {series: 'lasthop_orphans{instance="a", team="other", surface="chat", reason="send_failed"}', values: 0 1}
      - {series: 'lasthop_orphaned_total{instance="a", team="other", surface="chat", reason="send_failed"}', values: 0 1}
    alert_rule_test:
      - alertname: LasthopNewOrphan
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, about: results, surface: chat, reason: send_failed, team: r&d}
            exp_annotations:
              summary: &summary A finished result has not reached whoever asked
              description: &description >-
                A job finished, and its result was not delivered on chat in time. Orphans there with
                reason send_failed: 1.
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=send_failed&label=team%3Dr%26d
              runbook: docs/guides/runbook.md#lasthopneworphan
          - exp_labels: {severity: critical, about: results, surface: chat, reason: send_failed, team: other}
            exp_annotations:
              summary: *summary
              description: *description
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=send_failed
              runbook: docs/guides/runbook.md#lasthopneworphan

  - name: an orphan whose team comes to light takes its page to that team
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1 0x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x10}
      - {series: 'lasthop_orphans{instance="a", team="billing", surface="chat", reason="send_failed"}', values: _x11 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", team="billing", surface="chat", reason="send_failed"}', values: _x11 0x9}
    promql_expr_test:
      - eval_time: 11m
        expr: count by (team) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{team="billing"}', value: 1}

  - name: staging's higher counts do not hide production's loss
    interval: 1m
    input_series:
      - &prod_info {series: 'lasthop_info{instance="prod", env="prod", shard="0"}', values: 1x200}
      - &prod_caught_up {series: 'lasthop_caught_up{instance="prod", env="prod"}', values: 1x200}
      - &prod_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="prod", env="prod"}', values: 0+60x200}
      - &staging_info {series: 'lasthop_info{instance="staging", env="staging", shard="0"}', values: 1x200}
      - &staging_caught_up {series: 'lasthop_caught_up{instance="staging", env="staging"}', values: 1x200}
      - &staging_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="staging", env="staging"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="prod", env="prod", surface="chat", reason="send_failed"}', values: 0x9 1x9}
      - {series: 'lasthop_orphaned_total{instance="prod", env="prod", surface="chat", reason="send_failed"}', values: 0x9 1x9}
      - {series: 'lasthop_orphans{instance="staging", env="staging", surface="chat", reason="send_failed"}', values: 9x20}
      - {series: 'lasthop_orphaned_total{instance="staging", env="staging", surface="chat", reason="send_failed"}', values: 9x20}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (env) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{env="prod"}', value: 1}
      - eval_time: 10m
        expr: sum by (env) (lasthop:shard:orphans)
        exp_samples:
          - {labels: '{env="prod"}', value: 1}
          - {labels: '{env="staging"}', value: 9}

  - name: staging does not stand in for production, whose counts hold
    interval: 1m
    input_series:
      - *prod_caught_up
      - *prod_fresh
      - *staging_info
      - *staging_caught_up
      - *staging_fresh
      - {series: 'lasthop_info{instance="prod", env="prod", shard="0"}', values: 1x9 stale}
      - {series: 'lasthop_orphans{instance="prod", env="prod", team="billing", surface="chat", reason="send_failed"}', values: 2x9 stale}
      - {series: 'lasthop_orphaned_total{instance="prod", env="prod", team="billing", surface="chat", reason="send_failed"}', values: 2x9 stale}
      - {series: 'lasthop_orphans{instance="staging", env="staging", team="billing", surface="chat", reason="send_failed"}', values: 1x14 0x9}
      - {series: 'lasthop_orphaned_total{instance="staging", env="staging", team="billing", surface="chat", reason="send_failed"}', values: 1x30}
    alert_rule_test:
      - {alertname: LasthopShardMissing, eval_time: 11m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 12m
        expr: count by (env) (ALERTS{alertname="LasthopShardMissing", alertstate="firing"})
        exp_samples:
          - {labels: '{env="prod"}', value: 1}
      - eval_time: 20m
        expr: sum by (env, team) (lasthop:shard:orphans)
        exp_samples:
          - {labels: '{env="prod", team="billing"}', value: 2}
          - {labels: '{env="staging", team="billing"}', value: 0}

  - name: staging's results, runs and receipts do not excuse production's
    interval: 1m
    input_series:
      - *prod_info
      - *prod_caught_up
      - *prod_fresh
      - *staging_info
      - *staging_caught_up
      - *staging_fresh
      - {series: 'lasthop_results{instance="staging", env="staging", team="billing", surface="chat", state="seen"}', values: 1x20}
      - {series: 'lasthop_schedule_missed{instance="prod", env="prod", team="billing", job_name="nightly"}', values: 1x20}
      - {series: 'lasthop_schedule_missed{instance="staging", env="staging", team="billing", job_name="nightly"}', values: 0x20}
      - {series: 'lasthop_unmatched_receipts{instance="prod", env="prod", surface="chat"}', values: 3x20}
      - {series: 'lasthop_unmatched_receipts{instance="staging", env="staging", surface="chat"}', values: 3x20}
      - {series: 'lasthop_confirmed{instance="staging", env="staging", team="billing", surface="chat"}', values: 1x20}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (env) (ALERTS{alertname="LasthopNothingToAudit", alertstate="firing"})
        exp_samples:
          - {labels: '{env="prod"}', value: 1}
      - eval_time: 15m
        expr: count by (env, team) (ALERTS{alertname="LasthopRunMissed", alertstate="firing"})
        exp_samples:
          - {labels: '{env="prod", team="billing"}', value: 1}
      - eval_time: 15m
        expr: count by (env) (ALERTS{alertname="LasthopReceiptsMatchNothing", alertstate="firing"})
        exp_samples:
          - {labels: '{env="prod"}', value: 1}
