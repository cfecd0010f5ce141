# From the repository's root:
#   docker build --file deploy/Dockerfile --tag meshbandit .
#   docker build --file deploy/Dockerfile --target agent --tag meshbandit-agent .
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ARG PIP_ROOT_USER_ACTION=ignore
WORKDIR /source
COPY constraints.txt .
RUN python -m pip install --quiet --no-cache-dir --constraint constraints.txt hatchling
COPY . .
RUN for project in . agent; do ( \
        cd "$project" && python -m hatchling build --target wheel \
        && python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
            < pyproject.toml > requirements.txt \
    ) || exit 1; done

# Libraries have layers of their own, which a change to the source leaves in the cache.
FROM ${BASE_IMAGE} AS agent-libraries
ARG PIP_ROOT_USER_ACTION=ignore
COPY --from=build /source/agent/requirements.txt /source/constraints.txt /install/
RUN python -m pip install --quiet --no-cache-dir --no-compile --only-binary :all: \
        --constraint /install/constraints.txt --requirement /install/requirements.txt \
    && find /usr/local/lib -type d -path '*-packages/*' -name tests -prune -exec rm -r {} + \
    && groupadd --gid 10001 meshbandit \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /tmp meshbandit \
    && install --directory --owner 10001 --group 10001 --mode 2770 /secret /state /work
ENV HOME=/tmp XDG_STATE_HOME=/state OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
# So that default state folders and the operator's token can be written under a read-only root.
VOLUME /state
WORKDIR /work

# One site's agent, and nothing else.
FROM agent-libraries AS agent
ARG PIP_ROOT_USER_ACTION=ignore
COPY --from=build /source/agent/dist /install/dist
# Importing leaves bytecode for just the modules that are used: a quick start in a small image.
RUN python -m pip install --quiet --no-cache-dir --no-deps /install/dist/*.whl \
    && python -c "import meshbandit._api.command, meshbandit._api.http, numpy.random"
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["meshbandit-agent"]

# Every command. The last stage is the one that is built by default.
FROM agent-libraries
ARG PIP_ROOT_USER_ACTION=ignore
COPY --from=build /source/requirements.txt /install/
RUN python -m pip install --quiet --no-cache-dir --no-compile --only-binary :all: \
        --constraint /install/constraints.txt --requirement /install/requirements.txt \
    && find /usr/local/lib -type d -path '*-packages/*' -name tests -prune -exec rm -r {} +
COPY --from=build /source/dist /install/dist
RUN python -m pip install --quiet --no-cache-dir --no-deps /install/dist/*.whl \
    && HOME=/tmp/run meshbandit run --agents 2 --horizon 100 --out /tmp/run/out > /dev/null \
    && rm -r /tmp/run
USER 10001:10001
ENTRYPOINT ["meshbandit"]
