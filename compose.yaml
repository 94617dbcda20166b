# A cluster on one host: Postgres, Temporal, a gateway and two workers. docs/operations.md has the config for it.
name: purser

x-purser: &purser
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    DATABASE_URL: postgresql://purser:${POSTGRES_PASSWORD:?set it in .env, in letters and digits}@postgres/purser
  volumes:
    - data:/data
    - type: bind
      source: ./config.toml
      target: /etc/purser/config.toml
      read_only: true
  cap_drop: [ALL]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

services:
  gateway:
    <<: *purser
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *purser
    command: [worker, --listen, "0.0.0.0:8080"]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: purser
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, in letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, purser]
      interval: 2s
      retries: 30

  # Temporal's single-process development server. Past one host, use a Temporal cluster or Temporal Cloud.
  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --headless, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
  temporal:
