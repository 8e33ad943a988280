# Workers that come and go: each start and stop moves some partitions, and the rest stay where they are.
# Apply this file or statefulset.yaml, not both.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-worker
spec:
  # No replicas, or each deploy would undo what autoscaling.yaml or `kubectl scale` has set.
  # One pod at a time, and the group settles before the next.
  minReadySeconds: 15
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: orders-worker }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orders-worker
        # Prometheus's job, for the alerts, the dashboard and autoscaling.yaml. One for each group, with keylane in it.
        job: keylane-orders-worker
      annotations: { prometheus.io/scrape: 'true', prometheus.io/port: '9464' }
    spec:
      # Longer than KEYLANE_SHUTDOWN_TIMEOUT, so that the last commit comes before SIGKILL.
      terminationGracePeriodSeconds: 35
      # Or a service named kafka would add KAFKA_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: orders-worker }
      containers:
        - name: worker
          # Yours: Keylane's image with a handler added.
          image: orders-worker:1.0.0
          ports: [{ name: http, containerPort: 9464 }]
          env:
            - { name: KAFKA_BOOTSTRAP_SERVERS, value: 'kafka:9092' }
            - { name: KAFKA_GROUP_ID, value: orders-worker }
            - { name: KEYLANE_TOPICS, value: orders }
            - { name: KEYLANE_DEAD_LETTER_TOPIC, value: orders-dead-letters }
            - { name: KEYLANE_RELEASE, value: 1.0.0 }
            - { name: KEYLANE_SHUTDOWN_TIMEOUT, value: 25s }
            # With no CPU limit, the default would follow the node's cores.
            - { name: KEYLANE_WORKERS, value: '2' }
            - { name: KEYLANE_WORKER_HEAP_BYTES, value: 256MiB }
            - { name: KEYLANE_BUFFER_BYTES, value: 128MiB }
          resources:
            requests: { cpu: '1', memory: 1Gi }
            limits: { memory: 1Gi }
          # Liveness does not wait for the broker, so an outage of Kafka restarts nothing.
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # A TypeScript handler is compiled into a cache there.
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes: [{ name: tmp, emptyDir: { sizeLimit: 64Mi } }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders-worker
spec:
  maxUnavailable: 1
  # A worker that cannot join must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: orders-worker }
