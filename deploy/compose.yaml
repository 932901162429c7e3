# docs/deploy.md has the steps: the secrets and the first token come before `docker compose up`.
name: hardbank

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hardbank: &hardbank
  <<: *confined
  image: hardbank:0.4.0
  pull_policy: never
  init: true
  stop_grace_period: 40s  # A drain takes up to 30 s.
  mem_limit: 2g

x-config: &config ./hardbank.yaml:/etc/hardbank/hardbank.yaml:ro

x-service: &service
  <<: *hardbank
  deploy: {replicas: 2}
  env_file: .env
  environment:
    HARDBANK_CONFIG: /etc/hardbank/hardbank.yaml
    HARDBANK_SERVICE_KEY: ${HARDBANK_SERVICE_KEY:?put it in deploy/.env, as docs/deploy.md shows}
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put it in deploy/.env, as docs/deploy.md shows}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4317
    OTEL_EXPORTER_OTLP_PROTOCOL: grpc
  # Each replica has a /tmp of its own, for its home.
  volumes: [/tmp, *config]
  # Compose stops a service before those that it depends on, so what drains can still be stored.
  depends_on:
    verdict-store: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, /opt/hardbank/ready.py, "127.0.0.1:7870"]
    interval: 15s
    timeout: 10s
    start_period: 2m

services:
  orchestrator:
    <<: *service
    command: serve orchestrator --host 0.0.0.0 --port 7870
    ports: ["127.0.0.1:7870-7871:7870"]  # One port for each replica.
    depends_on: [agent-gate, mirror-gen, materials, comparison, review]

  agent-gate:
    <<: *service
    command: serve agent-gate --host 0.0.0.0 --port 7870

  mirror-gen:
    <<: *service
    command: serve mirror-gen --host 0.0.0.0 --port 7870

  verdict-store:
    <<: *service
    command: serve verdict-store --host 0.0.0.0 --port 7870
    depends_on:
      postgres: {condition: service_healthy}
      collector: {condition: service_started}

  materials:
    <<: *service
    command: serve materials --host 0.0.0.0 --port 7870
    volumes: [/tmp, *config, "media:/var/lib/hardbank/media"]

  comparison:
    <<: *service
    command: serve comparison --host 0.0.0.0 --port 7870

  review:
    <<: *service
    command: serve review --host 0.0.0.0 --port 7870

  # It calls with each visitor's token, so it gets none of the secrets.
  console:
    <<: *hardbank
    command: console --host 0.0.0.0 --port 7880 --server orchestrator:7870
    ports: ["127.0.0.1:7880:7880"]
    volumes: [/tmp]
    depends_on:
      orchestrator: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:7880/healthz')"]
      interval: 15s
      timeout: 10s
      start_period: 1m

  postgres:
    <<: *confined
    image: postgres:15-bookworm
    user: postgres
    command: postgres -c max_connections=300
    environment:
      POSTGRES_USER: hardbank
      POSTGRES_DB: hardbank
      POSTGRES_PASSWORD: *password
    shm_size: 256m
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hardbank]
      interval: 5s
      start_period: 1m

  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.120.0
    command: --config /etc/collector.yaml
    volumes: ["./collector.yaml:/etc/collector.yaml:ro"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

volumes:
  database:
  media:
  metrics:
