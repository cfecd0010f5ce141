"""The HTTP sidecar against an aiohttp server that does nothing: its CPU, its delays, its idling."""

from meshbandit_lab._bench.serving.figures import cost, idle, latency

__all__ = ["cost", "idle", "latency"]
