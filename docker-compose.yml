# Needs MEMORYHUB_SECRET_KEY and POSTGRES_PASSWORD in .env: see docs/operating.md.
name: memoryhub

x-image: &image
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-memoryhub: &memoryhub
  <<: *image
  environment:
    MEMORYHUB_SECRET_KEY: ${MEMORYHUB_SECRET_KEY:?put a long random value in .env}
    MEMORYHUB_BUILTIN_URL: http://model:8001/v1
    MEMORYHUB_HOSTS: ${MEMORYHUB_HOSTS:-}
    MEMORYHUB_HTTPS: ${MEMORYHUB_HTTPS:-}
    MEMORYHUB_URL: ${MEMORYHUB_URL:-http://127.0.0.1:${PORT:-8000}}
    MEMORYHUB_EMAIL_URL: ${MEMORYHUB_EMAIL_URL:-}
    MEMORYHUB_EMAIL_FROM: ${MEMORYHUB_EMAIL_FROM:-memoryhub@localhost}
    MEMORYHUB_PROXIES: ${MEMORYHUB_PROXIES:-}
    MEMORYHUB_PASSWORDS: ${MEMORYHUB_PASSWORDS:-}
    MEMORYHUB_OIDC_ISSUER: ${MEMORYHUB_OIDC_ISSUER:-}
    MEMORYHUB_OIDC_CLIENT_ID: ${MEMORYHUB_OIDC_CLIENT_ID:-}
    MEMORYHUB_OIDC_SECRET: ${MEMORYHUB_OIDC_SECRET:-}
    MEMORYHUB_OIDC_NAME: ${MEMORYHUB_OIDC_NAME:-}
    MEMORYHUB_OIDC_SCOPES: ${MEMORYHUB_OIDC_SCOPES:-}
    MEMORYHUB_OIDC_GROUPS_CLAIM: ${MEMORYHUB_OIDC_GROUPS_CLAIM:-}
    MEMORYHUB_REQUESTS_A_MINUTE: ${MEMORYHUB_REQUESTS_A_MINUTE:-}
    MEMORYHUB_RESOLVES_A_MINUTE: ${MEMORYHUB_RESOLVES_A_MINUTE:-}
    MEMORYHUB_METRICS_TOKEN: ${MEMORYHUB_METRICS_TOKEN:-}
    MEMORYHUB_LOG_REQUESTS: ${MEMORYHUB_LOG_REQUESTS:-}
    MEMORYHUB_EMBEDDER: ${MEMORYHUB_EMBEDDER:-}
    MEMORYHUB_EMBEDDER_MODEL: ${MEMORYHUB_EMBEDDER_MODEL:-}
    MEMORYHUB_EMBEDDER_KEY: ${MEMORYHUB_EMBEDDER_KEY:-}
    MEMORYHUB_EMBEDDER_FLOOR: ${MEMORYHUB_EMBEDDER_FLOOR:-}
    MEMORYHUB_LEDGER: /var/lib/memoryhub/ledger
    CELERY_BROKER_URL: redis://redis:6379/0
    DATABASE_URL: postgresql://memoryhub@postgres:5432/memoryhub
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?put a long random value in .env}
  # The data folder is not shared: it holds each container's own heartbeat and request counts.
  volumes:
    # Audit checkpoints and the lists that a restore replays, which must outlast the database.
    - ledger:/var/lib/memoryhub/ledger
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  migrate:
    <<: *memoryhub
    command: manage migrate --no-input
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *memoryhub
    command: web --host 0.0.0.0 --processes ${WEB_PROCESSES:-4}
    ports:
      - 127.0.0.1:${PORT:-8000}:8000
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *memoryhub
    command: worker
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *often
      test: find "$$MEMORYHUB_HOME/run/worker.alive" -newermt "30 seconds ago" | grep -q .

  # Only ever one.
  beat:
    <<: *memoryhub
    command: beat
    healthcheck:
      <<: *often
      test: find "$$MEMORYHUB_HOME/run/scheduler.alive" -newermt "30 seconds ago" | grep -q .

  # Nothing waits for it: the site works without the built-in models.
  model:
    <<: *image
    command: model --host 0.0.0.0
    volumes:
      - model:/home/memoryhub/.cache
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8001))"]

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    # Each web process takes up to 16, and each worker up to 60.
    command: postgres --max_connections=200
    environment:
      POSTGRES_USER: memoryhub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a long random value in .env}
      POSTGRES_INITDB_ARGS: --locale-provider=builtin --builtin-locale=C.UTF-8 --encoding=UTF8
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *often
      # Over TCP: while the image sets a new database up, only its socket answers.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memoryhub]

  # It carries only ids and request counts, and a sweep queues again whatever is lost, so it keeps nothing on disk.
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, ping]

volumes:
  ledger:
  model:
  postgres:
