# For the Prometheus Operator, which ignores the pods' annotations. Add the labels that your Prometheus selects by.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: orders-worker
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: orders-worker }
  jobLabel: job
  podMetricsEndpoints: [{ port: http, interval: 15s }]
