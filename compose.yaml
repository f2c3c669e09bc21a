# Two web servers and two workers on one PostgreSQL and one Redis. See docs/deploying.md.
x-runcap: &runcap
  build: .
  restart: unless-stopped
  environment:
    RUNCAP_DATABASE_URL: postgresql://runcap:${POSTGRES_PASSWORD:?set it to a random word}@postgres/runcap
    RUNCAP_BROKER_URL: redis://redis:6379/0
    RUNCAP_SECRET_KEY: ${RUNCAP_SECRET_KEY:?set it to 50 random characters}
    RUNCAP_URL: ${RUNCAP_URL:-http://127.0.0.1:8000}
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  web:
    <<: *runcap
    command: [serve, --bind, "0.0.0.0:8000", --no-jobs]
    ports: ["127.0.0.1:8000:8000"]
  second-web:
    <<: *runcap
    command: [serve, --bind, "0.0.0.0:8000", --no-jobs]
    ports: ["127.0.0.1:8001:8000"]
  worker:
    <<: *runcap
    command: [work]
    deploy: { replicas: 2 }
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: runcap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, runcap]
      interval: 2s
      retries: 30
    volumes: ["database:/var/lib/postgresql/data"]
  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only nudges, so it keeps nothing on disk.
    command: [redis-server, --save, ""]

volumes:
  database:
