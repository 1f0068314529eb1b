# Two replicas on one PostgreSQL and one Redis. Put the variables below in .env beside this file.
# `openssl rand -base64 32` makes a good value for each of the three that are required.
x-gateway: &gateway
  build: {context: ../.., dockerfile: examples/deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 40s  # longer than server.shutdown_grace
  environment:
    SYNAPASS_DATABASE_URL: postgresql://synapass@postgres/synapass
    PGPASSWORD: ${POSTGRES_PASSWORD:?}  # not in the URL, where / and @ would need encoding
    SYNAPASS_REDIS_URL: redis://redis
    SYNAPASS_ADMIN_KEY: ${SYNAPASS_ADMIN_KEY:?}
    SYNAPASS_CREDENTIALS_KEY: ${SYNAPASS_CREDENTIALS_KEY:?}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  volumes: [journals:/data]  # shared, so that one replica adopts a dead one's journal
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: synapass
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, synapass]
      interval: 2s
      retries: 30
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]  # the gateway rebuilds whatever Redis loses

volumes:
  database:
  journals:
