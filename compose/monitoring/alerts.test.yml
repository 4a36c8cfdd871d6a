# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy system raises nothing
    interval: 1m
    input_series:
      - { series: 'postrider_oldest_due_age_seconds{job="shop",queue="pay",kind="charge"}', values: 400x20 }
      - { series: 'postrider_outbox_oldest_age_seconds{job="shop",queue="pay"}', values: 1x20 }
      - { series: 'postrider_outbox_oldest_age_seconds{job="shop",queue="flood"}', values: 600x20 }
      - { series: 'postrider_outbox_wait_seconds_count{job="shop",queue="flood"}', values: 0+60x20 }
      - { series: 'postrider_parked_messages{job="shop"}', values: 0x20 }
      - { series: 'postrider_queue_workers{job="shop",queue="pay"}', values: 2x20 }
      - { series: 'postrider_queue_paused{job="shop",queue="pay"}', values: 0x20 }
      - { series: 'postrider_tasks_dead{job="shop",queue="pay",kind="charge"}', values: 0x20 }
      - { series: 'postrider_attempts_total{job="shop",queue="pay",kind="charge",outcome="succeeded"}', values: 0+60x20 }
      - { series: 'postrider_attempts_total{job="shop",queue="pay",kind="charge",outcome="skipped"}', values: 0+600x20 }
      - { series: 'postrider_attempts_total{job="shop",queue="pay",kind="charge",outcome="retried"}', values: 0+60x20 }
      - { series: 'postrider_leases_reclaimed_total{job="shop"}', values: 0x10 1x10 }
      - { series: 'postrider_tickets_published_total{job="shop"}', values: 0+60x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m }

  - name: a backlog that two relays report raises each alert once
    interval: 1m
    input_series:
      - { series: 'postrider_oldest_due_age_seconds{job="shop",queue="pay",kind="charge",instance="a"}', values: 0+60x20 }
      - { series: 'postrider_oldest_due_age_seconds{job="shop",queue="pay",kind="charge",instance="b"}', values: 0+60x20 }
      - { series: 'postrider_outbox_oldest_age_seconds{job="shop",queue="pay"}', values: 0+30x20 }
      - { series: 'postrider_queue_paused{job="shop",queue="pay"}', values: 1x20 }
      - { series: 'postrider_queue_workers{job="shop",queue="pay"}', values: 0x20 }
      - { series: 'postrider_tasks_dead{job="shop",queue="pay",kind="charge",instance="a"}', values: 8000x20 }
      - { series: 'postrider_tasks_dead{job="shop",queue="pay",kind="charge",instance="b"}', values: 8000x20 }
    alert_rule_test:
      - { alertname: PostriderTasksLate, eval_time: 15m }
      - alertname: PostriderTasksLate
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, kind: charge, severity: critical }
            exp_annotations:
              summary: "A charge task in queue pay was planned 20m 0s ago, and is unfinished"
              run: postrider doctor
      - alertname: PostriderOutboxStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, severity: critical }
            exp_annotations:
              summary: "Tasks for queue pay have been in the outbox for 10m 0s"
              run: postrider doctor
      - alertname: PostriderNoWorker
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, severity: critical }
            exp_annotations:
              summary: "Queue pay has no worker, and a task that is 20m 0s old"
              run: postrider queues list
      - alertname: PostriderQueuePaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, severity: warning }
            exp_annotations:
              summary: "Queue pay is paused, with a task that is 20m 0s old"
              run: postrider queues resume pay
      - alertname: PostriderDeadTasks
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, kind: charge, severity: warning }
            exp_annotations:
              summary: "Queue pay has 8000 dead charge tasks"
              run: postrider dead summary --queue pay --kind charge

  - name: failures and lost leases
    interval: 1m
    input_series:
      - { series: 'postrider_attempts_total{job="shop",queue="pay",kind="charge",outcome="succeeded"}', values: 0+60x20 }
      - { series: 'postrider_attempts_total{job="shop",queue="pay",kind="charge",outcome="retried"}', values: 0+60x20 }
      - { series: 'postrider_leases_reclaimed_total{job="shop"}', values: 0x10 3x10 }
    alert_rule_test:
      - alertname: PostriderRetrySurge
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, queue: pay, kind: charge, severity: warning }
            exp_annotations:
              summary: "50% of charge attempts in queue pay fail"
              run: postrider doctor
      - alertname: PostriderLeasesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: "3 workers of shop went silent in 15 minutes"
              run: postrider doctor --window 15m

  - name: a relay that can no longer read its database
    interval: 1m
    input_series:
      - { series: 'postrider_queue_workers{job="shop",queue="pay"}', values: 1x5 stale }
      - { series: 'postrider_tickets_published_total{job="shop"}', values: 0x20 }
    alert_rule_test:
      - { alertname: PostriderNoRelay, eval_time: 5m }
      - alertname: PostriderNoRelay
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: "No relay reports on the database, so tasks may not move and the other alerts are blind"
              run: postrider doctor

  - name: a schedule that stops succeeding
    interval: 10m
    input_series:
      - { series: 'postrider_schedule_overdue_seconds{job="shop",schedule="reconcile"}', values: 0+600x12 }
    alert_rule_test:
      - { alertname: PostriderScheduleOverdue, eval_time: 62m }
      - alertname: PostriderScheduleOverdue
        eval_time: 73m
        exp_alerts:
          - exp_labels: { job: shop, schedule: reconcile, severity: warning }
            exp_annotations:
              summary: "Schedule reconcile came due 1h 10m 0s ago, and has not succeeded since"
              run: postrider schedules runs reconcile

  - name: events in trouble
    interval: 1m
    input_series:
      - { series: 'postrider_events_oldest_age_seconds{job="shop"}', values: 0+60x10 }
      - { series: 'postrider_events_lost{job="shop"}', values: 0 1x10 }
      - { series: 'postrider_parked_messages{job="shop"}', values: 0 3x10 }
      - { series: 'postrider_subscription_failing{job="shop",subscription="billing"}', values: 0 1x10 }
    alert_rule_test:
      - { alertname: PostriderEventsLost, eval_time: 2m }
      - alertname: PostriderEventsWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations: { summary: "An event of shop has been in the outbox for 5m 0s", run: postrider events list }
      - alertname: PostriderEventsLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: "RabbitMQ has lost its data, and shop has not sent its events again"
              run: postrider events republish --since 24h
      - alertname: PostriderMessagesParked
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations: { summary: "The parking queue of shop holds 3 messages", run: postrider parking list }
      - alertname: PostriderSubscriptionFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: shop, subscription: billing, severity: critical }
            exp_annotations: { summary: "Relays cannot serve the subscription billing", run: postrider subscriptions list }

  - name: no relay at all
    interval: 1m
    alert_rule_test:
      - alertname: PostriderNoRelay
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No relay reports on the database, so tasks may not move and the other alerts are blind"
              run: postrider doctor
