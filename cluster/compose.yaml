# Two workers, on ports 7296 and 7297 of this machine. docs/cluster.md has the command.
name: pawl

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: pawl
      POSTGRES_PASSWORD: ${STORAGE_PASSWORD:?Choose a password of letters and digits}
    command: ["postgres", "-c", "max_connections=200"]
    volumes: ["threads:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "pawl"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7.2
    command: ["redis-server", "--requirepass", "${STORAGE_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${STORAGE_PASSWORD}
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  worker:
    build: { context: .., dockerfile: cluster/Dockerfile }
    environment:
      DATABASE_URL: postgresql://pawl:${STORAGE_PASSWORD}@postgres/pawl
      REDIS_URL: redis://:${STORAGE_PASSWORD}@redis/0
      PAWL_USERS: ${PAWL_USERS:?List the users as NAME:TOKEN,NAME:TOKEN}
      PAWL_MODEL: ${PAWL_MODEL:?Name the model}
      PAWL_BASE_URL: ${PAWL_BASE_URL:-}
      PAWL_API_KEY: ${PAWL_API_KEY:-}
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    deploy: { replicas: 2 }
    ports: ["127.0.0.1:7296-7297:7296"]
    # A stopping worker gives its runs 30 seconds, then hands them to another.
    stop_grace_period: 45s
    restart: unless-stopped

volumes:
  threads:
