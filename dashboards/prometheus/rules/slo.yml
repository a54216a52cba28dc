# The SLO: the share of owed or abandoned jobs that were delivered in time. There is one for each
# combination of a target's labels and `[metrics] labels`, over all surfaces.
groups:
  - name: lasthop.slo
    rules:
      # The share that you promise, over 30 days.
      - record: lasthop:slo:objective
        expr: vector(0.99)

      # The share that was reached. A window in which no job was counted has no series.
      - record: lasthop:slo:met_ratio_5m
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[5m]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[5m]))

      - record: lasthop:slo:met_ratio_30m
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[30m]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[30m]))

      - record: lasthop:slo:met_ratio_1h
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[1h]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[1h]))

      - record: lasthop:slo:met_ratio_2h
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[2h]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[2h]))

      - record: lasthop:slo:met_ratio_6h
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[6h]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[6h]))

      - record: lasthop:slo:met_ratio_1d
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[1d]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[1d]))

      - record: lasthop:slo:met_ratio_3d
        expr: |
          sum without (surface) (sum_over_time(lasthop:deadlines:met[3d]))
          / sum without (surface) (sum_over_time(lasthop:deadlines:all[3d]))

      # Each alert has two pairs of windows. The long one says that enough of the error budget is gone,
      # and the short one ends the alert once results arrive again. A short window with no jobs, as in
      # an outage of Lasthop, ends nothing. One or two misses are left to the alerts on orphans.
      - alert: LasthopBudgetBurningFast
        expr: |2
            lasthop:slo:met_ratio_1h < 1 - 14.4 * (1 - scalar(lasthop:slo:objective))
            unless lasthop:slo:met_ratio_5m >= 1 - 14.4 * (1 - scalar(lasthop:slo:objective))
            and sum without (surface) (
              sum_over_time(lasthop:deadlines:all[1h]) - sum_over_time(lasthop:deadlines:met[1h])
            ) >= 3
          or
            lasthop:slo:met_ratio_6h < 1 - 6 * (1 - scalar(lasthop:slo:objective))
            unless lasthop:slo:met_ratio_30m >= 1 - 6 * (1 - scalar(lasthop:slo:objective))
            and sum without (surface) (
              sum_over_time(lasthop:deadlines:all[6h]) - sum_over_time(lasthop:deadlines:met[6h])
            ) >= 3
        labels: {severity: critical, about: results}
        annotations:
          summary: Results are missing their deadlines fast enough to break the SLO within days
          description: Only {{ humanizePercentage $value }} of recent jobs were delivered in time.
          runbook: docs/guides/runbook.md#lasthopbudgetburningfast

      - alert: LasthopBudgetBurningSlowly
        expr: |2
            lasthop:slo:met_ratio_1d < 1 - 3 * (1 - scalar(lasthop:slo:objective))
            unless lasthop:slo:met_ratio_2h >= 1 - 3 * (1 - scalar(lasthop:slo:objective))
            and sum without (surface) (
              sum_over_time(lasthop:deadlines:all[1d]) - sum_over_time(lasthop:deadlines:met[1d])
            ) >= 3
          or
            lasthop:slo:met_ratio_3d < scalar(lasthop:slo:objective)
            unless lasthop:slo:met_ratio_6h >= scalar(lasthop:slo:objective)
            and sum without (surface) (
              sum_over_time(lasthop:deadlines:all[3d]) - sum_over_time(lasthop:deadlines:met[3d])
            ) >= 3
        labels: {severity: warning, about: results}
        annotations:
          summary: Results are missing their deadlines more often than the SLO allows
          description: Only {{ humanizePercentage $value }} of the last days' jobs were delivered in time.
          runbook: docs/guides/runbook.md#lasthopbudgetburningslowly
