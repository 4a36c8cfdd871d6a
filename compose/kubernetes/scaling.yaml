# One worker for each 16 tasks that run or could start now. It needs KEDA, and a Prometheus that scrapes the relays.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: postrider-worker
spec:
  scaleTargetRef: { name: postrider-worker }
  # Not 0: held tasks do not count, and only a worker lets them go.
  minReplicaCount: 2
  # Keep this within what PostgreSQL's connections and your handlers' services can take.
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # The gauges may be a minute old.
        scaleUp:
          policies: [{ type: Percent, value: 100, periodSeconds: 60 }]
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # The worker's concurrency.
        threshold: "16"
        # No answer means that no relay reports. That is an error, which leaves the workers as they are.
        ignoreNullValues: "false"
        # If this Prometheus scrapes the relays of several databases, add a label that tells them apart.
        # Every relay reports the whole database, hence max. A paused queue counts only what still runs.
        # The last line gives 0 for a queue without tasks, as long as any relay reports.
        query: |
          sum(max by (kind) (
            (
              postrider_tasks_running{queue="default"}
              + postrider_tasks_due{queue="default"}
              - postrider_tasks_held{queue="default"}
              unless ignoring (kind) postrider_queue_paused{queue="default"} == 1
            )
            or postrider_tasks_running{queue="default"}
          ))
          or 0 * count(postrider_events_waiting)
