"""What an agent's experiments and its sidecar report to Prometheus."""

from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client import Counter, Histogram, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

DESCRIPTIONS = {
    "running": "1 until the experiment ends.",
    "failed": "1 if the experiment or the agent has failed.",
    "evicted": "1 while the experiment goes on without this site.",
    "decided": "1 once the leader is certified.",
    "held": "The number of reasons why no arm is being dropped or certified.",
    "leader": "1 for the leading arm.",
    "candidate": "1 for an arm that may still be the best.",
    "share": "The share of requests that the mesh gives to an arm.",
    "estimate_mean": "The estimated mean over all sites.",
    "estimate_low": "The lower end of the mean's interval.",
    "estimate_high": "The upper end of the mean's interval.",
    "gap_mean": "How far an arm is behind the leader.",
    "gap_low": "The lower end of the gap's interval.",
    "gap_high": "The upper end of the gap's interval.",
    "error_bound": "A bound on the chance that a wrong arm is certified.",
    "evidence_requests": "Requests of all sites that are in the evidence.",
    "evidence_age_seconds": "The age of the newest evidence.",
    "reward_window_seconds": "How long a choice waits for its reward.",
    "rounds_total": "Exchanges completed.",
    "choices_total": "Choices served.",
    "requests_total": "Choices that no longer wait, by whether their reward went to the policy.",
    "passed_over_requests_total": "Requests in periods that the mesh counted without this site.",
    "pending_choices": "Choices that wait for a reward.",
    "keys": "Keys that this site remembers.",
    "rewards_total": "What became of rewards. The clipped are among the rewarded.",
    "ignored_rewards_total": "Rewards for which no choice was waiting.",
    "warnings": "Warnings in the status.",
    "alarm": "1 for each kind of warning that holds, and each arm that it names.",
    "waiting_for": "1 for each site that the mesh waits for.",
    "neighbour_connected": "1 while a neighbour answers.",
    "lost_writes": "Writes that the journal was found to have lost.",
    "http_request_duration_seconds": "The time from a request's headers to its answer.",
    "http_errors_total": "Requests that were refused.",
    "http_connections": "Open connections.",
    "http_connections_limit": "The most connections that may be open.",
}
_NO_OUTCOMES = ("served", "counted", "pending")  # Among an arm's counts in the status.
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)


class RequestMetrics:
    """The sidecar's answers, by route. A scrape adds the site, whose name is known only later."""

    def __init__(self) -> None:
        name = "http_errors_total"
        self.errors = Counter(
            name, DESCRIPTIONS[name], ["route", "code"], "meshbandit", registry=None
        )
        name = "http_request_duration_seconds"
        self.durations = Histogram(
            name, DESCRIPTIONS[name], ["route"], "meshbandit", registry=None, buckets=_BUCKETS
        )


class Scrape(Collector):
    """Gathers the samples of one scrape. Each has the label ``site``."""

    def __init__(self, site: str | None) -> None:
        self._site = site or ""
        self._families: dict[str, Metric] = {}

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()

    def add(self, name: str, value: float | None, **labels: str) -> None:
        """A value of None is not known yet, and is left out."""
        if value is not None:
            family = self._family(name, "counter" if name.endswith("_total") else "gauge")
            family.add_sample(f"meshbandit_{name}", {"site": self._site, **labels}, float(value))

    def add_site(self, status: Mapping[str, Any]) -> None:
        """Add what belongs to the agent, and is the same in the status of every experiment."""
        self.add("lost_writes", status["lost_writes"])
        for name, link in status["neighbours"].items():
            self.add("neighbour_connected", link["connected"], neighbour=name)

    def add_experiment(self, status: Mapping[str, Any]) -> None:
        named = {"experiment": status["experiment"]}
        for name, value in (
            ("running", status["status"] == "running"),
            ("failed", status["status"] == "failed"),
            ("evicted", status["status"] in ("evicted", "removed")),
            ("decided", status["decided"]),
            ("held", len(status["held"])),
            ("error_bound", status["error_bound"]),
            ("evidence_requests", status.get("requests")),
            ("evidence_age_seconds", status["evidence_age_seconds"]),
            ("reward_window_seconds", status["reward_window"]),
            ("rounds_total", status["rounds"]),
            ("pending_choices", status["pending"]),
            ("keys", status["keys"]),
            ("passed_over_requests_total", status.get("requests_here", {}).get("passed_over")),
            ("warnings", len(status["warnings"])),
        ):
            self.add(name, value, **named)
        self.add("requests_total", status["counted"], counted="true", **named)
        self.add("requests_total", status["uncounted"], counted="false", **named)
        for reason, count in status["ignored_rewards"].items():
            self.add("ignored_rewards_total", count, reason=reason, **named)
        for kind, arms in status["alarms"].items():
            for arm in arms or [""]:
                self.add("alarm", 1, kind=kind, arm=arm, **named)
        for site in status["waiting_for_sites"]:
            self.add("waiting_for", 1, awaited=site, **named)
        self._add_arms(status, named)

    def add_requests(self, requests: RequestMetrics) -> None:
        for family in *requests.errors.collect(), *requests.durations.collect():
            family.samples = [
                sample._replace(labels={"site": self._site, **sample.labels})
                for sample in family.samples
                if not sample.name.endswith("_created")
            ]
            self._families[family.name] = family

    def _add_arms(self, status: Mapping[str, Any], named: dict[str, str]) -> None:
        candidates = set(status["candidates"])
        for arm, counts in status["rewards"].items():
            self.add("leader", arm == status["best_arm"], arm=arm, **named)
            self.add("candidate", arm in candidates, arm=arm, **named)
            self.add("choices_total", counts["served"], arm=arm, **named)
            for outcome, count in counts.items():
                if outcome not in _NO_OUTCOMES:
                    self.add("rewards_total", count, arm=arm, outcome=outcome, **named)
        for arm, share in (status.get("shares") or {}).items():
            self.add("share", share, arm=arm, **named)
        for name, intervals in ("estimate", status["estimates"]), ("gap", status.get("gaps") or {}):
            for arm, interval in intervals.items():
                for part in "mean", "low", "high":
                    self.add(f"{name}_{part}", interval[part], arm=arm, **named)

    def _family(self, name: str, kind: str) -> Metric:
        if name not in self._families:
            stem = name.removesuffix("_total")
            self._families[name] = Metric(f"meshbandit_{stem}", DESCRIPTIONS[name], kind)
        return self._families[name]
