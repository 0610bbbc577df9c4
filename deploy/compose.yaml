# A trial on one machine: docker compose -f deploy/compose.yaml up --build
# The region "eu" has a container for each role. "us" is one process, and gives the replicator something to copy.
name: sketchd

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure

x-role: &role
  <<: *confined
  build: { context: .., dockerfile: deploy/Dockerfile }
  read_only: true
  tmpfs: [/tmp]
  entrypoint: [sh, -c, '. /tokens/env && exec sketchd "$$@"', sketchd]
  environment: { SKETCHD_CONFIG: /etc/sketchd.yaml, REGION: eu, PEER: us }
  volumes:
    - &config ./compose/sketchd.yaml:/etc/sketchd.yaml:ro
    - &tokens tokens:/tokens:ro
  depends_on:
    tokens: { condition: service_completed_successfully }
    topics: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7480/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 10s
    start_period: 30s
  stop_grace_period: 15s

x-kafka: &kafka
  <<: *confined
  image: apache/kafka:4.2.0

services:
  worker:
    <<: *role
    command: [worker]
  merger:
    <<: *role
    command: [merger, "--advertise=http://merger:7480"]
    volumes: [*config, *tokens, "merger:/data"]
  query:
    <<: *role
    command: [query, --redis-port=6379]
    ports: ["127.0.0.1:7480:7480", "127.0.0.1:6380:6379"]
  replicator:
    <<: *role
    command: [replicator]
  dedupe:
    <<: *role
    command: [dedupe]
    volumes: [*config, *tokens, "dedupe:/data"]
  us:
    <<: *role
    command: [serve, "--advertise=http://us:7480"]
    environment: { SKETCHD_CONFIG: /etc/sketchd.yaml, REGION: us, PEER: eu }
    volumes: [*config, *tokens, "us:/data"]

  # Generates random tokens at the first start, so that there are no default credentials.
  tokens:
    <<: *confined
    build: { context: .., dockerfile: deploy/Dockerfile }
    entrypoint: [sh, /tokens.sh, /data]
    volumes: ["./compose/tokens.sh:/tokens.sh:ro", "tokens:/data"]

  # The broker has no authentication, so its port is not published.
  kafka:
    <<: *kafka
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
    volumes: ["kafka:/var/lib/kafka/data"]
  topics:
    <<: *kafka
    entrypoint: [bash, /traffic.sh, topics]
    volumes: [&traffic "./compose/traffic.sh:/traffic.sh:ro"]
    depends_on: [kafka]
  traffic:
    <<: *kafka
    entrypoint: [bash, /traffic.sh, clicks]
    init: true
    volumes: [*traffic]
    depends_on:
      topics: { condition: service_completed_successfully }

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - *tokens
    depends_on:
      tokens: { condition: service_completed_successfully }
  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    # Anyone on this machine can view the dashboard, and logging in is disabled.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_ADMIN_PASSWORD__FILE: /tokens/grafana
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sketchd.json
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/sketchd.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/sketchd.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/sketchd.json:ro
      - *tokens
    depends_on:
      tokens: { condition: service_completed_successfully }

volumes: { kafka: {}, merger: {}, dedupe: {}, us: {}, tokens: {} }
