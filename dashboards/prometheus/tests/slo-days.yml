# The slow alert's two pairs of windows, which take days. There is a sample an hour.
rule_files: [../rules/slo.yml]
evaluation_interval: 1h

tests:
  - name: the day's pair fires past 3%, although three days are within the objective
    interval: 1h
    input_series:
      - {series: 'lasthop:deadlines:all{surface="chat"}', values: 100000 _x30 1000 2}
      - {series: 'lasthop:deadlines:met{surface="chat"}', values: 100000 _x30 971 0}
    alert_rule_test:
      - {alertname: LasthopBudgetBurningSlowly, eval_time: 31h, exp_alerts: []}
      - alertname: LasthopBudgetBurningSlowly
        eval_time: 32h
        exp_alerts:
          - exp_labels: {severity: warning, about: results}
            exp_annotations:
              summary: Results are missing their deadlines more often than the SLO allows
              description: Only 96.91% of the last days' jobs were delivered in time.
              runbook: docs/guides/runbook.md#lasthopbudgetburningslowly

  - name: the three days' pair ends once six hours are within the objective
    interval: 1h
    input_series:
      - {series: 'lasthop:deadlines:all{surface="chat"}', values: 1000 1x9}
      - {series: 'lasthop:deadlines:met{surface="chat"}', values: 980 1x9}
    alert_rule_test:
      - {alertname: LasthopBudgetBurningSlowly, eval_time: 7h, exp_alerts: []}
    promql_expr_test:
      - eval_time: 5h
        expr: count (ALERTS{alertname="LasthopBudgetBurningSlowly", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
