"""The HTTP sidecar against an aiohttp server that does nothing: its CPU, its delays, its idling."""

from benchmarks.serving.figures import cost, idle, latency

__all__ = ["cost", "idle", "latency"]
