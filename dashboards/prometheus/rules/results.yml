# Alerts on what became of results. None has a `for`: Lasthop's own deadlines are the grace period.
groups:
  - name: lasthop.results
    rules:
      - alert: LasthopNewOrphan
        expr: |
          sum without (shard) (lasthop:shard:orphans) and ignoring (shard) lasthop:shard:paging
        labels: {severity: critical, about: results}
        annotations:
          summary: A finished result has not reached whoever asked
          description: >-
            A job finished, and its result was not delivered on {{ $labels.surface }} in time.
            Orphans there with reason {{ $labels.reason }}: {{ $value }}.
            {{- if eq $labels.reason "unknown" }} A send may have got through: do not resend. Look, and run lasthop reconcile.{{ end }}
          # `other` stands for many values, so the link does not filter by it.
          orphans_url: &orphans_url >-
            http://127.0.0.1:19470/?view=orphans&order=newest
            {{- if ne $labels.surface "other" }}&surface={{ urlquery $labels.surface }}{{ end -}}
            &reason={{ $labels.reason }}
            {{- if and $labels.team (ne $labels.team "other") }}&label=team%3D{{ urlquery $labels.team }}{{ end }}
          runbook: docs/guides/runbook.md#lasthopneworphan

      # An alert of its own, because changing a label of the one above would resolve that page.
      - alert: LasthopAnotherOrphan
        expr: |
          count_values without () ("round", lasthop:orphan_round)
          * ignoring (round) group_left () sum without (shard) (lasthop:shard:orphans)
        labels: {severity: critical, about: results}
        annotations:
          summary: Another finished result has not reached whoever asked
          description: >-
            Another result was not delivered on {{ $labels.surface }} in time.
            Orphans there with reason {{ $labels.reason }}: {{ $value }}.
            {{- if eq $labels.reason "unknown" }} A send may have got through: do not resend. Look, and run lasthop reconcile.{{ end }}
          orphans_url: *orphans_url
          runbook: docs/guides/runbook.md#lasthopanotherorphan

      - alert: LasthopOrphanBacklog
        expr: |
          sum without (shard) (lasthop:shard:orphans) > 0
          and ignoring (shard, reason) lasthop:shard:oldest_orphan_age_seconds > 1800
        labels: {severity: warning, about: results}
        annotations:
          summary: Undelivered results are still waiting
          description: >-
            The oldest orphan on {{ $labels.surface }} finished over 30 minutes ago.
            Orphans there with reason {{ $labels.reason }}: {{ $value }}.
          orphans_url: *orphans_url
          runbook: docs/guides/runbook.md#lasthoporphanbacklog

      # Measured from the newest orphan and not from now, so a surface that is merely idle is fine.
      - alert: LasthopSurfaceDeliversNothing
        expr: |
          sum without (shard, reason) (lasthop:shard:orphans) >= 3
          and
            max without (shard) (lasthop:shard:newest_orphan_timestamp_seconds)
            - max without (shard) (lasthop:shard:newest_delivery_timestamp_seconds) > 3600
        labels: {severity: warning, about: results}
        annotations:
          summary: A surface delivers nothing that it owes
          description: >-
            {{ $labels.surface }} has {{ $value }} orphans. It delivered nothing in the hour before
            the newest fell due, and has delivered nothing since.
          runbook: docs/guides/runbook.md#lasthopsurfacedeliversnothing

      - alert: LasthopResultsUnseen
        expr: sum without (shard) (lasthop:shard:unseen_overdue) > 0
        labels: {severity: warning, about: results}
        annotations:
          summary: Delivered results are overdue to be seen
          description: >-
            Results delivered on {{ $labels.surface }} that nobody looked at within see_within:
            {{ $value }}.
          runbook: docs/guides/runbook.md#lasthopresultsunseen

      - alert: LasthopWorkAbandoned
        expr: |
          sum without (shard, kind, state) (lasthop:shard:unfinished{kind="task", state="abandoned"}) > 0
        labels: {severity: warning, about: results}
        annotations:
          summary: Work started and went quiet
          description: >-
            Jobs for {{ $labels.surface }} that passed their deadline with no finish and no
            heartbeat: {{ $value }}.
          runbook: docs/guides/runbook.md#lasthopworkabandoned

      - alert: LasthopQuestionUnanswered
        expr: |
          sum without (shard, kind, state) (lasthop:shard:unfinished{kind="question", state="abandoned"}) > 0
        labels: {severity: warning, about: results}
        annotations:
          summary: A question has gone unanswered
          description: >-
            Questions past their deadline whose askers wait on {{ $labels.surface }}: {{ $value }}.
          runbook: docs/guides/runbook.md#lasthopquestionunanswered

      - alert: LasthopAnotherAbandoned
        expr: |
          count_values without () ("round", lasthop:abandoned_round)
          * ignoring (round) group_left ()
            sum without (shard, state) (lasthop:shard:unfinished{state="abandoned"})
        labels: {severity: warning, about: results}
        annotations:
          summary: Another task or question has passed its deadline
          description: >-
            Another {{ $labels.kind }} for {{ $labels.surface }} passed its deadline unfinished.
            Overdue there now: {{ $value }}.
          runbook: docs/guides/runbook.md#lasthopanotherabandoned

      - alert: LasthopRunMissed
        expr: lasthop:schedule_missed == 1
        labels: {severity: critical, about: results}
        annotations:
          summary: A scheduled run never started
          description: No run of {{ $labels.job_name }} has started since its latest was due.
          runbook: docs/guides/runbook.md#lasthoprunmissed

      # Every recovered orphan is a late_delivery: alerting on it would punish the repair.
      - alert: LasthopFindings
        expr: sum without (shard) (lasthop:shard:findings{finding!="late_delivery"}) > 0
        labels: {severity: warning, about: results}
        annotations:
          summary: Jobs broke a rule of delivery
          description: >-
            Jobs on {{ $labels.surface }} with the finding {{ $labels.finding }}: {{ $value }}.
          runbook: docs/guides/runbook.md#lasthopfindings
