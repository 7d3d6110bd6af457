# A playground: the demo's shop with cachetail and its dashboard. See docs/deploy.md.
# The passwords are public, so every port is on loopback.
name: cachetail

services:
  mysql:
    image: mysql:8.4
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON, --binlog-row-metadata=FULL]
    environment:
      MYSQL_ROOT_PASSWORD: root-secret
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - mysql:/var/lib/mysql
      - ./scripts/demo.sql:/docker-entrypoint-initdb.d/demo.sql:ro
    healthcheck:
      # Over TCP, which is off while the image runs demo.sql.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      start_period: 2m

  redis:
    image: redis:7.4
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  rabbitmq:
    image: rabbitmq:4.1-management
    # RabbitMQ files its queues under the host's name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: cachetail
      RABBITMQ_DEFAULT_PASS: mq-secret
    ports: ["127.0.0.1:15672:15672"]
    volumes:
      - rabbitmq:/var/lib/rabbitmq

  cachetail:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    # It does not wait for RabbitMQ: deletes go on without the broker.
    depends_on:
      mysql: { condition: service_healthy }
      redis: { condition: service_healthy }
      rabbitmq: { condition: service_started }
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      # The folder, because a mounted file does not follow an editor's rename.
      - ./deploy/compose/cachetail:/etc/cachetail:ro
      - cachetail:/var/lib/cachetail

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/cachetail.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana:/etc/dashboards:ro
      - ./deploy/compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/cachetail.yml:ro
      - ./deploy/compose/grafana/datasources.yml:/etc/grafana/provisioning/datasources/cachetail.yml:ro

volumes:
  mysql:
  rabbitmq:
  cachetail:
