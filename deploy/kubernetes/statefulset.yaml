# Static membership: a pod that is back within the session timeout gets its partitions again, with no rebalance.
# They wait for it meanwhile. Apply this file or deployment.yaml, not both.
apiVersion: v1
kind: Service
metadata:
  name: orders-worker
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: orders-worker }
  ports: [{ name: http, port: 9464 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders-worker
spec:
  serviceName: orders-worker
  replicas: 3
  # Pods start together, but an update takes one at a time, and each catches up before the next.
  podManagementPolicy: Parallel
  minReadySeconds: 15
  updateStrategy: { type: RollingUpdate }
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
            # The pod's name ends in its ordinal: orders-worker-0, orders-worker-1.
            - name: KAFKA_GROUP_INSTANCE_ID
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            # Long enough to stop, pull an image and start. It is also how long a dead pod's partitions wait.
            - { name: KAFKA_SESSION_TIMEOUT_MS, value: '90000' }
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
