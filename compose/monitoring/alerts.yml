# Every relay reports the same gauges of its database, so they combine with max, never with sum.
# Set PostriderTasksLate and PostriderScheduleOverdue to your own deadlines.
groups:
  - name: postrider
    rules:
      - alert: PostriderTasksLate
        expr: max by (job, queue, kind) (postrider_oldest_due_age_seconds) > 900
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A {{ $labels.kind }} task in queue {{ $labels.queue }} was planned {{ $value | humanizeDuration }} ago, and is unfinished"
          run: "postrider doctor"
      - alert: PostriderOutboxStuck
        # A flood waits there on purpose, while relays keep sending it.
        expr: >-
          max by (job, queue) (postrider_outbox_oldest_age_seconds) > 60
          unless sum by (job, queue) (rate(postrider_outbox_wait_seconds_count[2m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Tasks for queue {{ $labels.queue }} have been in the outbox for {{ $value | humanizeDuration }}"
          run: "postrider doctor"
      - alert: PostriderNoWorker
        expr: max by (job, queue) (postrider_oldest_due_age_seconds) > 60 unless max by (job, queue) (postrider_queue_workers) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Queue {{ $labels.queue }} has no worker, and a task that is {{ $value | humanizeDuration }} old"
          run: "postrider queues list"
      - alert: PostriderQueuePaused
        expr: max by (job, queue) (postrider_oldest_due_age_seconds) > 300 and max by (job, queue) (postrider_queue_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Queue {{ $labels.queue }} is paused, with a task that is {{ $value | humanizeDuration }} old"
          run: "postrider queues resume {{ $labels.queue }}"
      - alert: PostriderRetrySurge
        expr: >-
          sum by (job, queue, kind) (rate(postrider_attempts_total{outcome=~"retried|dead"}[5m]))
          / (sum by (job, queue, kind) (rate(postrider_attempts_total[5m])) > 0.1) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.kind }} attempts in queue {{ $labels.queue }} fail"
          run: "postrider doctor"
      - alert: PostriderDeadTasks
        expr: max by (job, queue, kind) (postrider_tasks_dead) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Queue {{ $labels.queue }} has {{ $value }} dead {{ $labels.kind }} tasks"
          run: "postrider dead summary --queue {{ $labels.queue }} --kind {{ $labels.kind }}"
      - alert: PostriderScheduleOverdue
        expr: max by (job, schedule) (postrider_schedule_overdue_seconds) > 3600
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Schedule {{ $labels.schedule }} came due {{ $value | humanizeDuration }} ago, and has not succeeded since"
          run: "postrider schedules runs {{ $labels.schedule }}"
      - alert: PostriderEventsWaiting
        expr: max by (job) (postrider_events_oldest_age_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "An event of {{ $labels.job }} has been in the outbox for {{ $value | humanizeDuration }}"
          run: "postrider events list"
      - alert: PostriderEventsLost
        expr: max by (job) (postrider_events_lost) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "RabbitMQ has lost its data, and {{ $labels.job }} has not sent its events again"
          run: "postrider events republish --since 24h"
      - alert: PostriderSubscriptionFailing
        expr: max by (job, subscription) (postrider_subscription_failing) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Relays cannot serve the subscription {{ $labels.subscription }}"
          run: "postrider subscriptions list"
      - alert: PostriderMessagesParked
        expr: max by (job) (postrider_parked_messages) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The parking queue of {{ $labels.job }} holds {{ $value }} messages"
          run: "postrider parking list"
      - alert: PostriderLeasesLost
        expr: round(sum by (job) (increase(postrider_leases_reclaimed_total[15m]))) > 2
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} workers of {{ $labels.job }} went silent in 15 minutes"
          run: "postrider doctor --window 15m"
      - alert: PostriderNoRelay
        expr: >-
          count by (job) (last_over_time(postrider_queue_workers[1d])) unless count by (job) (postrider_queue_workers)
          or absent(postrider_tickets_published_total)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No relay reports on the database, so tasks may not move and the other alerts are blind"
          run: "postrider doctor"
