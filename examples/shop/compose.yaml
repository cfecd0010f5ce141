# A live mesh of three sites, two replicas of a shop at each, and the shop's visitors:
#
#   docker compose --file examples/shop/compose.yaml up
#
# SHOP_PORT, BERLIN_PORT, LIMA_PORT and OSAKA_PORT choose other ports.
# docs/deployment.md says how to look at it and end it, and how to make it your own.

x-container: &container
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The name of a service that is down then fails at once, and is never looked up outside.
  dns: 127.0.0.1

x-build: &build
  context: ../..
  dockerfile: deploy/Dockerfile
  args:
    BASE_IMAGE: ${MESHBANDIT_BASE_IMAGE:-python:3.11-slim}

x-meshbandit: &meshbandit
  <<: *container
  image: meshbandit:compose
  pull_policy: never
  volumes:
    - secret:/secret
    - work:/work
    - operator:/state  # The operator's token, which the coordinator makes. No site has this volume.
    - ./scenario.toml:/scenario.toml:ro

x-agent: &agent
  <<: *container
  image: meshbandit-agent:compose
  pull_policy: never
  entrypoint:
    - meshbandit-agent
    - --join=tcp://coordinator:7400
    - --join-timeout=0
    - --http=0.0.0.0:8080
    - --token-file=/secret/token
    - --http-token-file=/secret/http-token
  restart: on-failure
  depends_on: [coordinator]
  healthcheck:
    test: [CMD, python, -Ic, "import urllib.request as r; r.urlopen('http://localhost:8080/healthz')"]
    interval: 5s
    start_period: 5m
  volumes:
    - secret:/secret:ro
    - work:/work

# The agent's image has Python, aiohttp and meshbandit.Client, which is all that the shop needs.
x-program: &program
  <<: *container
  image: meshbandit-agent:compose
  pull_policy: never
  entrypoint: [python]
  working_dir: /shop
  volumes:
    - .:/shop:ro

x-shop: &shop
  <<: *program
  scale: 2
  entrypoint:
    - sh
    - -c
    - MESHBANDIT_HTTP_TOKEN=$$(cat /secret/http-token) exec python shop.py "$$0"
  volumes:
    - .:/shop:ro
    - secret:/secret:ro

services:
  # Makes the tokens at the first start. If it refuses the scenario, `up` fails.
  setup:
    <<: *meshbandit
    build: *build
    pull_policy: build
    entrypoint: [sh, -ec]
    command:
      - |
        for file in /secret/token /secret/http-token; do
          test -s $$file || python -c 'import secrets; print(secrets.token_hex(16))' > $$file
        done
        meshbandit check /scenario.toml --live

  coordinator:
    <<: *meshbandit
    command: [coordinator, /scenario.toml, --live, --token-file=/secret/token, --state=state]
    restart: on-failure:10
    depends_on:
      setup: {condition: service_completed_successfully}

  berlin:
    <<: *agent
    build: {<<: *build, target: agent}
    pull_policy: build
    command: [--site=berlin, --state=state/berlin, --decision-log=decisions/berlin]
    ports: ["127.0.0.1:${BERLIN_PORT-8701}:8080"]

  lima:
    <<: *agent
    command: [--site=lima, --state=state/lima, --decision-log=decisions/lima]
    ports: ["127.0.0.1:${LIMA_PORT-8702}:8080"]

  osaka:
    <<: *agent
    command: [--site=osaka, --state=state/osaka, --decision-log=decisions/osaka]
    ports: ["127.0.0.1:${OSAKA_PORT-8703}:8080"]

  # A site's replicas share its one agent.
  berlin-shop:
    <<: *shop
    command: ["http://berlin:8080"]
    depends_on: {berlin: {condition: service_healthy}}

  lima-shop:
    <<: *shop
    command: ["http://lima:8080"]
    depends_on: {lima: {condition: service_healthy}}

  osaka-shop:
    <<: *shop
    command: ["http://osaka:8080"]
    depends_on: {osaka: {condition: service_healthy}}

  shop:
    <<: *program
    command:
      - balancer.py
      - berlin=http://berlin-shop:8000
      - lima=http://lima-shop:8000
      - osaka=http://osaka-shop:8000
    ports: ["127.0.0.1:${SHOP_PORT-8700}:8000"]
    depends_on: [berlin-shop, lima-shop, osaka-shop]

  visitors:
    <<: *program
    command: [visitors.py, "http://shop:8000", /work/visitors.jsonl]
    stop_grace_period: 2m  # Those who are in the shop finish their visit.
    depends_on: [shop]
    volumes:
      - .:/shop:ro
      - work:/work

  # For the operator's commands: docker compose run --rm operator stop
  operator:
    <<: *meshbandit
    profiles: [operator]
    entrypoint: [sh, -c, 'exec meshbandit "$$@" --join=tcp://coordinator', sh]

volumes:
  operator:
  secret:
  work:
