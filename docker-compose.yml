# Kafka, Lasthop, Prometheus, Alertmanager and Grafana on one machine: see docs/guides/monitoring.md.
name: lasthop

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Containers use kafka:19092, and producers on this machine 127.0.0.1:9092.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 20s
      start_period: 1m

  lasthop:
    build: .
    restart: unless-stopped
    command:
      [serve, --data, /data, --listen, "0.0.0.0:19470", --brokers, "kafka:19092", --postgres, "0.0.0.0:19432"]
    environment:
      LASTHOP_READ_TOKEN: ${LASTHOP_READ_TOKEN:?put it in .env, as docs/guides/monitoring.md shows}
      LASTHOP_WRITE_TOKEN: ${LASTHOP_WRITE_TOKEN:?put it in .env, as docs/guides/monitoring.md shows}
      # Until you put this one in .env too, nobody can erase jobs or discard rejects.
      LASTHOP_ADMIN_TOKEN: ${LASTHOP_ADMIN_TOKEN:-}
    ports: ["127.0.0.1:19470:19470", "127.0.0.1:19432:19432"]
    volumes: ["lasthop:/data"]
    stop_grace_period: 1m
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:19470/readyz"]
      interval: 10s
      start_period: 1m

  demo:
    profiles: [demo]
    build: .
    command: [demo, --url, "http://lasthop:19470"]
    environment:
      LASTHOP_WRITE_TOKEN: ${LASTHOP_WRITE_TOKEN}
    depends_on:
      lasthop: {condition: service_healthy}
    # The image's check asks for a port on which this command does not listen.
    healthcheck: {disable: true}

  # Does not wait for Lasthop: it is what reports that Lasthop did not start.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/lasthop/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [lasthop_read_token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./dashboards/prometheus:/etc/lasthop:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/lasthop/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./dashboards/alertmanager:/etc/lasthop:ro", "alertmanager:/alertmanager"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]
      interval: 10s

  grafana:
    # Keep in step with grafana_foundation_sdk in tests/system/requirements.txt.
    image: grafana/grafana:11.6.14
    restart: unless-stopped
    environment:
      # Anyone on this machine may look, and there is no default password to forget about.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      LASTHOP_READ_TOKEN: ${LASTHOP_READ_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/delivery.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./dashboards/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./dashboards/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards/grafana/json:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

secrets:
  lasthop_read_token: {environment: LASTHOP_READ_TOKEN}

volumes:
  kafka:
  lasthop:
  prometheus:
  alertmanager:
  grafana:
