"""A live agent's status as Prometheus metrics."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_OUTCOMES = ("rewarded", "clipped", "refused", "missing")

_Samples = dict[tuple[str, ...], float | None]


def render(status: dict[str, Any]) -> bytes:
    return generate_latest(_Snapshot(status))


class _Snapshot(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        counts, estimates = status["rewards"], status["estimates"]
        candidates = set(status["candidates"])
        yield self._family("rounds_total", "Exchanges completed.", [], {(): status["rounds"]})
        yield self._family(
            "choices_total",
            "Choices served.",
            ["arm"],
            {(arm,): each["served"] for arm, each in counts.items()},
        )
        yield self._family(
            "rewards_total",
            "What became of rewards. The clipped are among the rewarded.",
            ["arm", "outcome"],
            {(arm, kind): each[kind] for arm, each in counts.items() for kind in _OUTCOMES},
        )
        for name, text, value in (
            ("pending_choices", "Choices that wait for a reward.", status["pending"]),
            ("decided", "1 once the leader is certified.", status["decided"]),
            ("warnings", "Warnings in the status.", len(status["warnings"])),
        ):
            yield self._family(name, text, [], {(): value})
        for field, text in (
            ("mean", "The estimated mean over all sites."),
            ("low", "The lower end of the mean's interval."),
            ("high", "The upper end of the mean's interval."),
        ):
            values: _Samples = {(arm,): each[field] for arm, each in estimates.items()}
            yield self._family(f"estimate_{field}", text, ["arm"], values)
        for name, text, arms in (
            ("leader", "1 for the leading arm.", {status["best_arm"]}),
            ("candidate", "1 for an arm that may still be the best.", candidates),
        ):
            yield self._family(name, text, ["arm"], {(arm,): arm in arms for arm in counts})
        yield self._family(
            "neighbour_connected",
            "1 while a neighbour answers.",
            ["neighbour"],
            {(name,): each["connected"] for name, each in status["neighbours"].items()},
        )
        yield self._family(
            "waiting_for",
            "1 for each site that the mesh waits for.",
            ["awaited"],
            {(name,): 1 for name in status["waiting_for_sites"]},
        )

    def _family(self, name: str, text: str, labels: list[str], samples: _Samples) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"meshbandit_{name}", text, labels=["site", *labels])
        for names, value in samples.items():
            if value is not None:
                family.add_metric([self._status["site"] or "", *names], float(value))
        return family
