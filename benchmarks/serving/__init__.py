"""The HTTP sidecar against an aiohttp server that does nothing: its CPU, its delays, its idling."""

from benchmarks.serving.figures import cost, idle, latency
from benchmarks.serving.interfaces import every_interface
from benchmarks.serving.pauses import (
    with_a_decision_log,
    with_a_launch,
    with_events_in_transit,
    with_many_arms,
    with_short_periods,
)
from benchmarks.serving.processes import AGENT, OPERATOR_TOKEN, sidecars

__all__ = [
    "AGENT",
    "OPERATOR_TOKEN",
    "cost",
    "every_interface",
    "idle",
    "latency",
    "sidecars",
    "with_a_decision_log",
    "with_a_launch",
    "with_events_in_transit",
    "with_many_arms",
    "with_short_periods",
]
