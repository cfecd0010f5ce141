# docker compose up --scale agent=8
#
# MESHBANDIT_SCENARIO names a folder with your scenario.toml and its data. Results go to ./runs.
# docs/deployment.md has the rest.

x-container: &container
  image: meshbandit:compose
  # It starts a crashed process again, but not one that failed on purpose, as Docker would.
  entrypoint: [python, -m, meshbandit_deploy._compose.container]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  agent:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${MESHBANDIT_BASE_IMAGE:-python:3.11-slim}
    pull_policy: build
    command: [agent]
    deploy:
      replicas: 8
    restart: on-failure:3
    volumes:
      - state:/state

  coordinator:
    <<: *container
    pull_policy: never
    command: [coordinator]
    # Every agent has started by the time that it counts them.
    depends_on: [agent]
    # Its first act is to give up root and become the owner of ./runs.
    user: "0:0"
    cap_add: [CHOWN, SETGID, SETUID]
    working_dir: /
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, test, -e, /tmp/accepted]
      interval: 1s
      start_period: 1h
    environment:
      MESHBANDIT_SCENARIO: ${MESHBANDIT_SCENARIO:-}
    volumes:
      - state:/state
      - ./runs:/runs
      - type: bind
        source: ${MESHBANDIT_SCENARIO:-./deploy}
        target: /scenario
        read_only: true
        bind:
          create_host_path: false

  # `up` ignores the exit code of a container, but fails if one that another waits for has exited.
  # So this service makes it fail when the coordinator refuses the scenario.
  watcher:
    <<: *container
    pull_policy: never
    command: [watcher]
    depends_on:
      coordinator:
        condition: service_healthy
    volumes:
      - state:/state

networks:
  default:
    internal: true

volumes:
  state:
