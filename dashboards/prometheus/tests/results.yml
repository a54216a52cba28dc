# Each of the other alerts on results, on both sides of its threshold.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.slo, lasthop.auditor]

tests:
  - name: a surface that never delivered is named at its third orphan, until it delivers
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 2x99 3x20}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: 5000x120}
      - {series: 'lasthop_newest_delivery_timestamp_seconds{instance="a", surface="chat"}', values: 0x109 6600x10}
    alert_rule_test:
      - {alertname: LasthopSurfaceDeliversNothing, eval_time: 99m, exp_alerts: []}
      - {alertname: LasthopSurfaceDeliversNothing, eval_time: 110m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 100m
        expr: count by (surface) (ALERTS{alertname="LasthopSurfaceDeliversNothing", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]

  - name: a surface that used to deliver gets an hour
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 3x120}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: 4200x99 4201x20}
      - {series: 'lasthop_newest_delivery_timestamp_seconds{instance="a", surface="chat"}', values: 600x120}
    alert_rule_test:
      - {alertname: LasthopSurfaceDeliversNothing, eval_time: 99m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 100m
        expr: count by (surface) (ALERTS{alertname="LasthopSurfaceDeliversNothing", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]

  - name: a delivery on another shard shows that the surface works
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - &b_info {series: 'lasthop_info{instance="b", shard="1"}', values: 1x200}
      - &b_caught_up {series: 'lasthop_caught_up{instance="b"}', values: 1x200}
      - &b_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="b"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="not_attempted"}', values: 3x120}
      - {series: 'lasthop_newest_orphan_timestamp_seconds{instance="a", surface="chat"}', values: 5000x120}
      - {series: 'lasthop_newest_delivery_timestamp_seconds{instance="a", surface="chat"}', values: 0x120}
      - {series: 'lasthop_newest_delivery_timestamp_seconds{instance="b", surface="chat"}', values: 4000x120}
    alert_rule_test:
      - {alertname: LasthopSurfaceDeliversNothing, eval_time: 100m, exp_alerts: []}

  - name: results overdue to be seen
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_unseen_overdue{instance="a", surface="chat"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: LasthopResultsUnseen, eval_time: 0m, exp_alerts: []}
      - {alertname: LasthopResultsUnseen, eval_time: 2m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (surface) (ALERTS{alertname="LasthopResultsUnseen", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]

  - name: abandoned work is not an unanswered question, and running work is neither
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="task", state="running"}', values: 9 9 9}
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="question", state="running"}', values: 9 9 9}
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="task", state="abandoned"}', values: 0 1 0}
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="question", state="abandoned"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: LasthopWorkAbandoned, eval_time: 0m, exp_alerts: []}
      - {alertname: LasthopWorkAbandoned, eval_time: 2m, exp_alerts: []}
      - {alertname: LasthopQuestionUnanswered, eval_time: 1m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (surface) (ALERTS{alertname="LasthopWorkAbandoned", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]
      - eval_time: 2m
        expr: count by (surface) (ALERTS{alertname="LasthopQuestionUnanswered", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat"}', value: 1}]

  - name: a further abandoned task warns again, and closing one or a first question does not
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="task", state="abandoned"}', values: 0 1 2 1 2 0}
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="question", state="abandoned"}', values: 0 0 1 1 1 1}
      - {series: 'lasthop_abandoned_total{instance="a", surface="chat", kind="task"}', values: 0 1 2 2 3 3}
      - {series: 'lasthop_abandoned_total{instance="a", surface="chat", kind="question"}', values: 0 0 1 1 1 1}
    alert_rule_test:
      - {alertname: LasthopAnotherAbandoned, eval_time: 1m, exp_alerts: []}
      - {alertname: LasthopAnotherAbandoned, eval_time: 5m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 3m
        expr: count by (kind, round) (ALERTS{alertname="LasthopAnotherAbandoned", alertstate="firing"})
        exp_samples: [{labels: '{kind="task", round="1"}', value: 1}]
      - eval_time: 4m
        expr: count by (kind, round) (ALERTS{alertname="LasthopAnotherAbandoned", alertstate="firing"})
        exp_samples: [{labels: '{kind="task", round="2"}', value: 1}]

  - name: so does the first on another shard, where the surface is new
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - *b_info
      - *b_caught_up
      - *b_fresh
      - {series: 'lasthop_unfinished{instance="a", surface="chat", kind="question", state="abandoned"}', values: 1x5}
      - {series: 'lasthop_unfinished{instance="b", surface="chat", kind="question", state="abandoned"}', values: _x3 1x2}
      - {series: 'lasthop_abandoned_total{instance="b", surface="chat", kind="question"}', values: _x3 1x2}
    alert_rule_test:
      - {alertname: LasthopAnotherAbandoned, eval_time: 2m, exp_alerts: []}
      - alertname: LasthopAnotherAbandoned
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, about: results, surface: chat, kind: question, round: 1}
            exp_annotations:
              summary: Another task or question has passed its deadline
              description: "Another question for chat passed its deadline unfinished. Overdue there now: 2."
              runbook: docs/guides/runbook.md#lasthopanotherabandoned

  - name: findings warn, except a late delivery
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_findings{instance="a", surface="chat", finding="late_delivery"}', values: 5 5}
      - {series: 'lasthop_findings{instance="a", surface="chat", finding="leaked"}', values: 0 1}
    alert_rule_test:
      - {alertname: LasthopFindings, eval_time: 0m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (surface, finding) (ALERTS{alertname="LasthopFindings", alertstate="firing"})
        exp_samples: [{labels: '{surface="chat", finding="leaked"}', value: 1}]

  - name: a believed shard says whether a run is missed, and while none is that stays as it was
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x19 0x40}
      - *a_fresh
      - *b_info
      - *b_fresh
      - {series: 'lasthop_caught_up{instance="b"}', values: 1x9 0x9 1x19 0x9 1x20}
      - {series: 'lasthop_schedule_missed{instance="a", job_name="nightly"}', values: 0x19 1x50}
      - {series: 'lasthop_schedule_missed{instance="b", job_name="nightly"}', values: 0x9 1x9 0x9 1x9 0x30}
    alert_rule_test:
      - {alertname: LasthopRunMissed, eval_time: 9m, exp_alerts: []}
      - {alertname: LasthopRunMissed, eval_time: 19m, exp_alerts: []}
      - {alertname: LasthopRunMissed, eval_time: 29m, exp_alerts: []}
      - {alertname: LasthopRunMissed, eval_time: 50m, exp_alerts: []}
    promql_expr_test:
      - eval_time: 30m
        expr: &missed count by (job_name) (ALERTS{alertname="LasthopRunMissed", alertstate="firing"})
        exp_samples: [{labels: '{job_name="nightly"}', value: 1}]
      - eval_time: 49m
        expr: *missed
        exp_samples: [{labels: '{job_name="nightly"}', value: 1}]
