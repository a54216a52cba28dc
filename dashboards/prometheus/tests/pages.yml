# How long each page lasts, and which losses notify again.
# The clock starts at 0 and there is a sample a minute: `0x9 1x5` turns 1 at 10m.
# Most cases count the minutes for which each alert fired: LasthopNewOrphan has no `round`, and each
# `round` of LasthopAnotherOrphan is one more notification.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
group_eval_order: [lasthop.shards, lasthop.results, lasthop.auditor]

tests:
  - name: a page from a surface's first scrape outlasts orphans with other reasons
    interval: 1m
    input_series:
      - &a_info {series: 'lasthop_info{instance="a", shard="0"}', values: 1x200}
      - &a_caught_up {series: 'lasthop_caught_up{instance="a"}', values: 1x200}
      - &a_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="a"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: _x60 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: _x60 3600x70}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: _x60 0 1x69}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: _x60 0 3660x69}
    promql_expr_test:
      - eval_time: 130m
        expr: &minutes_paged >-
          sum by (reason, round) (count_over_time(ALERTS{alertname=~"Lasthop(New|Another)Orphan"}[3h]))
        exp_samples:
          - {labels: '{reason="misrouted"}', value: 30}
          - {labels: '{reason="send_failed"}', value: 30}

  - name: so does a page from Prometheus's first scrape
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: 1x130}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: 1x130}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0 1x129}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0 60x129}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="misrouted"}', value: 31}
          - {labels: '{reason="send_failed"}', value: 30}

  - name: a loss with another reason does not stretch a page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: 0x59 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: 0x59 3600x70}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x79 1x50}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x79 4800x50}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="misrouted"}', value: 30}
          - {labels: '{reason="send_failed"}', value: 30}

  - name: a second and a third loss each notify, and the page runs on without a break
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x9 2 3x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x9 4200 4260x60}
    alert_rule_test:
      - {alertname: LasthopAnotherOrphan, eval_time: 69m, exp_alerts: []}
      - alertname: LasthopAnotherOrphan
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical, about: results, surface: chat, reason: send_failed, round: 1}
            exp_annotations:
              summary: Another finished result has not reached whoever asked
              description: >-
                Another result was not delivered on chat in time. Orphans there with reason
                send_failed: 2.
              orphans_url: http://127.0.0.1:19470/?view=orphans&order=newest&surface=chat&reason=send_failed
              runbook: docs/runbook.md#lasthopanotherorphan
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 41}
          - {labels: '{reason="send_failed", round="1"}', value: 1}
          - {labels: '{reason="send_failed", round="2"}', value: 30}

  - name: a loss that fell due before the newest notifies, and closing the newest leaves its page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x9 2x4 1x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x14 60x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 40}
          - {labels: '{reason="send_failed", round="1"}', value: 30}

  - name: a loss that fell due before a backlog's newest pages, whichever orphan is then closed
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x59 5x4 4x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: -3600x130}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 30}

  - name: closing every orphan ends such a page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x59 5x4 0x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: -3600x64 0x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 5}

  - name: a late loss pages although another reason has a newer orphan
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: 0x9 1x120}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: 0x9 600x120}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 60x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="misrouted"}', value: 30}
          - {labels: '{reason="send_failed"}', value: 30}

  - name: a loss that comes as another is closed notifies
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x9 4200x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 40}
          - {labels: '{reason="send_failed", round="1"}', value: 30}

  - name: so does one that comes as an orphan with another reason is closed
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x9 2x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x9 4200x60}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: 0x59 1x9 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: 0x59 3600x9 0x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 40}
          - {labels: '{reason="misrouted"}', value: 10}
          - {labels: '{reason="send_failed", round="1"}', value: 30}

  - name: a loss just after a page ended notifies, under a round that was not just used
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1 2 0 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600 3660 0 3780x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 32}
          - {labels: '{reason="send_failed", round="1"}', value: 1}
          - {labels: '{reason="send_failed", round="2"}', value: 30}

  - name: a loss long after a page ended is one page, not two
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x9 1x49 2x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x9 600x49 3600x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 60}

  - name: closing the newest orphan or an older one does not page again
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3x4 2x4 1x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x4 3590x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 30}

  - name: closing a backlog leaves the new orphan's page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x59 5x4 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: -3600x59 900x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 30}

  - name: closing a batch of new orphans ends the page, although a backlog remains
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x59 7x4 4x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: -3600x59 3600x4 -3600x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 5}

  - name: a late orphan that changes its reason takes the rest of its page along, and is no new loss
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x9 0 1x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 60x9 0 60x60}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="unknown"}', values: 0x69 1 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="unknown"}', values: 0x69 60 0x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 29}
          - {labels: '{reason="unknown"}', value: 1}

  - name: an old orphan that changes its reason does not join another reason's page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: 0x59 1x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: 0x59 3600x70}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 1x69 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: -3600x69 0x60}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="unknown"}', values: 0x69 1x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="unknown"}', values: 0x69 -3600x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="misrouted"}', value: 30}

  - name: ten thousand orphans at once are one page
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 10000x70}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x70}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 30}

  - name: a steady run of losses keeps two alerts firing, and its rounds wrap
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0+80x130}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0+60x130}
    promql_expr_test:
      - eval_time: 130m
        expr: max_over_time(count(ALERTS{alertname=~"Lasthop(New|Another)Orphan"})[3h:1m])
        exp_samples:
          - {labels: '{}', value: 2}
      - eval_time: 130m
        expr: count(count_over_time(ALERTS{alertname="LasthopAnotherOrphan"}[3h]))
        exp_samples:
          - {labels: '{}', value: 100}

  - name: a loss on another shard notifies, and the page outlasts the first shard's orphan
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - &b_info {series: 'lasthop_info{instance="b", shard="1"}', values: 1x200}
      - &b_caught_up {series: 'lasthop_caught_up{instance="b"}', values: 1x200}
      - &b_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="b"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x14 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x14 0x60}
      - {series: 'lasthop_orphans{instance="b", surface="chat", reason="send_failed"}', values: 0x69 1x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="b", surface="chat", reason="send_failed"}', values: 0x69 4200x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 40}
          - {labels: '{reason="send_failed", round="1"}', value: 30}

  - name: a replica that sees a loss and its closing a little later adds nothing
    interval: 1m
    input_series:
      - *a_info
      - *a_caught_up
      - *a_fresh
      - &twin_info {series: 'lasthop_info{instance="twin", shard="0"}', values: 1x200}
      - &twin_caught_up {series: 'lasthop_caught_up{instance="twin"}', values: 1x200}
      - &twin_fresh {series: 'lasthop_refreshed_timestamp_seconds{instance="twin"}', values: 0+60x200}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1x9 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600x9 0x60}
      - {series: 'lasthop_orphans{instance="twin", surface="chat", reason="send_failed"}', values: 0x60 1x9 0x60}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="twin", surface="chat", reason="send_failed"}', values: 0x60 3600x9 0x60}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 11}

  - name: an outage holds both alerts, and its end is no new loss
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x64 0x44 1x20}
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x59 1 2x3 0x44 2x20}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x59 3600 3660x3 0x44 3660x20}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 50}
          - {labels: '{reason="send_failed", round="1"}', value: 49}

  - name: a loss during an outage notifies once it is over
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 1x24 0x44 1x60}
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 0x19 1x9 2x100}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 0x19 1200x9 1800x100}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 80}
          - {labels: '{reason="send_failed", round="1"}', value: 30}

  - name: a backlog does not page when a slow first start ends
    interval: 1m
    input_series:
      - *a_info
      - {series: 'lasthop_caught_up{instance="a"}', values: 0x59 1x70}
      - *a_fresh
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: 4x130}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: 60x130}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples: []

  - name: after Prometheus was stopped, what fell due meanwhile pages and what it had seen does not
    interval: 1m
    input_series:
      - {series: 'lasthop_info{instance="a", shard="0"}', values: _x90 1x40}
      - *a_caught_up
      - *a_fresh
      - {series: 'lasthop:shard:believed_at{shard="0"}', values: 0+60x10}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="send_failed"}', values: _x90 1x40}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="send_failed"}', values: _x90 1200x40}
      - {series: 'lasthop_orphans{instance="a", surface="chat", reason="misrouted"}', values: _x90 1x40}
      - {series: 'lasthop_orphan_due_timestamp_seconds{instance="a", surface="chat", reason="misrouted"}', values: _x90 300x40}
    promql_expr_test:
      - eval_time: 130m
        expr: *minutes_paged
        exp_samples:
          - {labels: '{reason="send_failed"}', value: 30}
