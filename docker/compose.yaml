# Neo4j from its official image, and Toolscape beside it. See docs/neo4j.md.
name: toolscape

services:
  neo4j:
    image: neo4j:5.26.30-community
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of 8 or more characters, without a slash}
      # The image reads `_` in these names as `.`, and `__` as `_`.
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_server_bolt_telemetry_enabled: "false"
      NEO4J_dbms_security_allow__csv__import__from__file__urls: "false"
      NEO4J_db_checkpoint: VOLUME
      NEO4J_db_checkpoint_interval_volume: 512MiB
      NEO4J_db_tx__log_rotation_retention__policy: keep_none
    volumes:
      - neo4j-data:/data
    healthcheck:
      # HTTP is the last part of the server to come up.
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:7474"]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 2m
    stop_grace_period: 2m

  # Runs only when named: docker compose run --rm toolscape worlds
  toolscape:
    profiles: [cli]
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      TOOLSCAPE_STORE: bolt://neo4j:7687
      NEO4J_USERNAME: neo4j
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?choose a password of 8 or more characters, without a slash}
    depends_on:
      neo4j:
        condition: service_healthy

volumes:
  neo4j-data:
