"""The HTTP sidecar against an aiohttp server that does nothing: its CPU, its delays, its idling."""

from benchmarks.serving.clients import client_cost
from benchmarks.serving.figures import cost, idle, latency
from benchmarks.serving.processes import AGENT, OPERATOR_TOKEN, sidecars

__all__ = ["AGENT", "OPERATOR_TOKEN", "client_cost", "cost", "idle", "latency", "sidecars"]
