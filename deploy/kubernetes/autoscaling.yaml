# Scales deployment.yaml with KEDA, on the records that could run now. docs/running/deploying.md says how to choose the numbers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders-worker
spec:
  scaleTargetRef:
    name: orders-worker
  # Only a running worker reports its backlog, so never 0.
  minReplicaCount: 2
  # No more than the topics have partitions.
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each step is a rebalance, so they are few, and a short burst causes none.
        scaleUp:
          stabilizationWindowSeconds: 120
          policies: [{ type: Pods, value: 2, periodSeconds: 120 }]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # A partition that has just moved counts once. More workers do not help a route that has an outage, so its
        # topics count as nothing. The last line gives 0 when no other topic is left.
        query: >-
          sum(
            max by (topic, partition) (keylane_backlog_records{job="keylane-orders-worker"})
            unless on (topic) (
              keylane_route_info{job="keylane-orders-worker"}
              and on (route) keylane_route_outage{job="keylane-orders-worker"} == 1
            )
          )
          or 0 * max(keylane_route_outage{job="keylane-orders-worker"} == 1)
        # For each worker.
        threshold: '5000'
        # With no answer from Prometheus, the count stays as it is.
        ignoreNullValues: 'false'
