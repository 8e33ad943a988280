# Kafka, a worker with some traffic, Prometheus and Grafana, to try on one machine:
#   npm run package && docker compose -f deploy/compose.yaml up --build
# Nothing here asks for a password, so every port stays on loopback.
name: keylane

x-kafka-tools: &kafka-tools
  image: apache/kafka:4.1.2
  environment:
    PATH: /opt/kafka/bin:/opt/java/openjdk/bin:/usr/local/bin:/usr/bin:/bin

services:
  kafka:
    image: apache/kafka:4.1.2
    ports: ['127.0.0.1:9092:9092']
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  # The tool waits for the broker by itself.
  topics:
    <<: *kafka-tools
    depends_on: [kafka]
    restart: on-failure:3
    command:
      - bash
      - -ec
      - |
        for topic in orders orders-dead-letters; do
          kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic --partitions 6
        done

  traffic:
    <<: *kafka-tools
    depends_on:
      topics: { condition: service_completed_successfully }
    init: true
    volumes: ['./compose/traffic.sh:/traffic.sh:ro']
    command: [bash, /traffic.sh, 'kafka:19092']

  worker:
    build: ..
    image: keylane
    pull_policy: build
    depends_on:
      topics: { condition: service_completed_successfully }
    ports: ['127.0.0.1:9464:9464']
    volumes: ['./compose/handler.ts:/app/handler.ts:ro']
    # Longer than KEYLANE_SHUTDOWN_TIMEOUT. Docker's 10 s would cut a drain short.
    stop_grace_period: 30s
    restart: unless-stopped
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:19092
      KAFKA_GROUP_ID: orders-worker
      KEYLANE_TOPICS: orders
      KEYLANE_HANDLER: handler.ts
      KEYLANE_DEAD_LETTER_TOPIC: orders-dead-letters

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ['127.0.0.1:9090:9090']
    volumes: ['./prometheus:/etc/prometheus:ro']

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    ports: ['127.0.0.1:3000:3000']
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/var/lib/grafana/dashboards/dashboard.json:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: 'true'
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/dashboard.json
