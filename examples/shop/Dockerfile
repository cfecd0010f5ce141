# The shop and its visitors. They speak OpenFeature, and need nothing of meshbandit.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
RUN python -m pip install --quiet --no-cache-dir --root-user-action ignore \
    aiohttp openfeature-provider-ofrep
COPY --chown=10001 shop.py visitors.py /shop/
ENV PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /shop
