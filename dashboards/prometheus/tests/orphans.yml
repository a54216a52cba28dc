# Which orphans page, and which only warn.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.slo, lasthop.auditor]

tests:
  - name: a new orphan pages for 30 minutes, and the backlog warning takes over with no gap
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x60}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x60}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 0x9 300+60x60}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 41m, exp_alerts: []}
      - {alertname: LasthopOrphanBacklog, eval_time: 35m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (surface, reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{surface="chat", reason="send_failed"}', value: 1}
      - eval_time: 39m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}
      - eval_time: 36m
        expr: count by (reason) (ALERTS{alertname="LasthopOrphanBacklog", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: only the reason that had a loss pages
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x70}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 4x70}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="unknown"}', values: 0x39 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="unknown"}', values: 0x39 1x9}
    alert_rule_test:
      - alertname: LasthopNewOrphan
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, about: results, surface: chat, reason: unknown}
            exp_annotations:
              summary: A finished result has not reached whoever asked
              description: >-
                A job finished, and its result was not delivered on chat in time. Orphans there with
                reason unknown: 1. A send may have got through: do not resend. Look, and run lasthop reconcile.
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=unknown
              runbook: docs/guides/runbook.md#lasthopneworphan

  - name: a loss pages although an old orphan was closed at the same moment
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x20}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 4x9 5x9}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: an old orphan that changes its reason does not page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 1x9 0x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 1x20}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="unknown"}', values: 0x9 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="unknown"}', values: 0x20}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 10m, exp_alerts: []}

  - name: the first loss of a new surface pages, however long ago it fell due
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: _x10 1x40}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: _x10 1x40}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: _x10 -900000x40}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 41m, exp_alerts: []}
      - {alertname: LasthopAnotherOrphan, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: a backlog that is over a day older than Prometheus only warns
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x40}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 4x40}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: -86400x40}
      - {series: 'lasthop_oldest_orphan_age_seconds{instance="a", surface="chat"}', values: 90000+60x40}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 0m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 1m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 0m
        expr: count by (reason) (ALERTS{alertname="LasthopOrphanBacklog", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: a younger one pages once
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x40}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 4x40}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: -86399x40}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 31m, exp_alerts: []}
      - {alertname: LasthopAnotherOrphan, eval_time: 1m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 0m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: the first loss in a new store pages, although the counter fell
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 7x9 1x9}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: a loss pages although the process came back under another name
    interval: 1m
    input_series:
      - *a_fresh
      - &next_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="next"}', values: 0+60x200}
      - {series: 'lasthop_info{instance="a", shard="0"}', values: 1x9 stale}
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x9 stale}
      - {series: 'lasthop_info{instance="next", shard="0"}', values: _x20 1x99}
      - {series: 'lasthop_caught_up{instance="next"}', values: _x20 1x99}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 stale}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 7x9 stale}
      - {series: 'lasthop_orphans{instance="next", surface="chat", reason="send_failed"}', values: _x20 1x9}
      - {series: 'lasthop_orphaned_total{instance="next", surface="chat", reason="send_failed"}', values: _x20 8x9}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 19m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}

  - name: a replica that has counted for longer joins without a page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - &twin_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="twin"}', values: 0+60x200}
      - {series: 'lasthop_info{instance="twin", shard="0"}', values: _x10 1x99}
      - {series: 'lasthop_caught_up{instance="twin"}', values: _x10 1x99}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 1x20}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 1x20}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="send_failed"}', values: _x10 1x9}
      - {series: 'lasthop_orphaned_total{instance="twin", surface="chat", reason="send_failed"}', values: _x10 90x9}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 10m, exp_alerts: []}
      - {alertname: LasthopNewOrphan, eval_time: 11m, exp_alerts: []}

  - name: a loss pages although the replica with the higher counter fails before it tells
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - *twin_fresh
      - {series: 'lasthop_info{instance="twin", shard="0"}', values: 1x10 stale}
      - {series: 'lasthop_caught_up{instance="twin"}', values: 1x10 stale}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x9}
      - {series: 'lasthop_orphaned_total{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x9}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="send_failed"}', values: 0x10 stale}
      - {series: 'lasthop_orphaned_total{instance="twin", surface="chat", reason="send_failed"}', values: 90x10 stale}
    alert_rule_test:
      - {alertname: LasthopNewOrphan, eval_time: 9m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 11m
        expr: count by (reason) (ALERTS{alertname="LasthopNewOrphan", alertstate="firing"})
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 1}
