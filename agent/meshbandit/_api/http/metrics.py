"""What an agent's experiments and its sidecar report to Prometheus."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import asdict
from prometheus_client import Counter, Histogram
from prometheus_client.utils import floatToGoString

from meshbandit._mesh.messages import EventCounts
from meshbandit._results import Answer, Decision, ExperimentStatus, LiveStatus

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
    "metric_mean": "An arm's estimated mean on a metric.",
    "difference_mean": "An arm's mean on a metric, less the control's.",
    "difference_low": "The lower end of the difference's interval.",
    "difference_high": "The upper end of the difference's interval.",
    "lift_mean": "The difference over the control's mean: 0.1 is 10% more.",
    "lift_low": "The lower end of the lift's interval.",
    "lift_high": "The upper end of the lift's interval.",
    "safe": "1 for an arm that is shown to be within the margin of every guardrail.",
    "harmful": "1 for an arm that this guardrail has stopped.",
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
    "rewards_total": "By outcome. The rewarded include the clipped, and the missing the defaulted.",
    "ignored_rewards_total": "Rewards for which no choice was waiting.",
    "events_total": "Events of an experiment's visitors, by whether they counted.",
    "odd_contexts_total": "Visitors whose context had a missing or odd value for an attribute.",
    "unmatched_events_total": "Events that no experiment took.",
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
_OUTCOMES = ("rewarded", "missing", "untracked", "defaulted", "clipped", "refused")
_LINES_IN_A_PIECE = 2_000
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


class Scrape:
    """Gathers the samples of one scrape. Each has the label ``site``.

    They are kept as text. An object for each of 100,000 would set off long collections of garbage.
    """

    def __init__(self, site: str | None) -> None:
        self._site = site or ""
        self._lines: dict[str, list[bytes]] = {}  # By family.

    def pieces(self) -> list[bytes]:
        """The text, in parts that take no time to send."""
        return [
            b"".join(lines[first : first + _LINES_IN_A_PIECE])
            for lines in self._lines.values()
            for first in range(0, len(lines), _LINES_IN_A_PIECE)
        ]

    def add(self, name: str, value: float | None, **labels: str) -> None:
        """A value of None is not known yet, and is left out."""
        if value is not None:
            kind = "counter" if name.endswith("_total") else "gauge"
            self._add_sample(name, kind, f"meshbandit_{name}", labels, value)

    def add_site(self, status: LiveStatus) -> None:
        """Add what belongs to the agent, and is the same in the status of every experiment."""
        self.add("lost_writes", status.lost_writes)
        for event, count in status.unmatched_events.items():
            self.add("unmatched_events_total", count, event=event)
        for name, link in status.neighbours.items():
            self.add("neighbour_connected", link.connected, neighbour=name)

    def add_experiment(self, status: LiveStatus) -> None:
        experiment = status.experiment
        assert experiment is not None
        add = partial(self.add, experiment=experiment.experiment)
        add("running", status.status == "running")
        add("failed", status.status == "failed")
        add("evicted", status.status in ("evicted", "removed"))
        add("warnings", len(status.warnings))
        add("evidence_age_seconds", experiment.evidence_age_seconds)
        add("reward_window_seconds", experiment.reward_window)
        add("rounds_total", experiment.rounds)
        for kind, arms in experiment.alarms.items():
            for arm in arms or [""]:
                add("alarm", 1, kind=kind, arm=arm)
        for site in experiment.waiting_for_sites:
            add("waiting_for", 1, awaited=site)
        _add_answer(add, experiment.answer)
        _add_decision(add, experiment.answer.decision)
        _add_counts(add, experiment)

    def add_requests(self, requests: RequestMetrics) -> None:
        for family in *requests.errors.collect(), *requests.durations.collect():
            suffix = "_total" if family.type == "counter" else ""
            name = family.name.removeprefix("meshbandit_") + suffix
            self._family(name, family.type)
            for sample in family.samples:
                if not sample.name.endswith("_created"):
                    self._add_sample(name, family.type, sample.name, sample.labels, sample.value)

    def _add_sample(
        self, family: str, kind: str, name: str, labels: dict[str, str], value: float
    ) -> None:
        pairs = ",".join(map(_label, sorted([("site", self._site), *labels.items()])))
        number = floatToGoString(value)  # type: ignore[no-untyped-call]
        self._family(family, kind).append(f"{name}{{{pairs}}} {number}\n".encode())

    def _family(self, name: str, kind: str) -> list[bytes]:
        if name not in self._lines:
            head = f"# HELP meshbandit_{name} {DESCRIPTIONS[name]}\n# TYPE meshbandit_{name} {kind}"
            self._lines[name] = [f"{head}\n".encode()]
        return self._lines[name]


def _label(pair: tuple[str, str]) -> str:
    text = pair[1].replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{pair[0]}="{text}"'


def _add_answer(add: Callable[..., None], answer: Answer) -> None:
    """What the whole mesh has found."""
    add("decided", answer.decided)
    add("held", len(answer.held))
    add("error_bound", answer.error_bound)
    add("evidence_requests", answer.requests)
    candidates = set(answer.candidates)
    for arm, estimate in answer.estimates.items():
        add("leader", arm == answer.best_arm, arm=arm)
        add("candidate", arm in candidates, arm=arm)
        for part, value in asdict(estimate).items():
            add(f"estimate_{part}", value, arm=arm)
    if answer.comparison is not None:
        for arm, share in answer.comparison.shares.items():
            add("share", share, arm=arm)
        for arm, gap in answer.comparison.gaps.items():
            for part, value in asdict(gap).items():
                add(f"gap_{part}", value, arm=arm)


def _add_decision(add: Callable[..., None], decision: Decision) -> None:
    for name, metric in decision.metrics.items():
        for arm, own in metric.arms.items():
            add("metric_mean", own.mean, metric=name, arm=arm)
            for kind, estimate in ("difference", own.difference), ("lift", own.lift):
                for part, value in asdict(estimate).items() if estimate else ():
                    add(f"{kind}_{part}", value, metric=name, arm=arm)
            if metric.role == "guardrail":
                add("harmful", decision.harmful.get(arm) == name, metric=name, arm=arm)
    guardrail = next((each for each in decision.metrics.values() if each.role == "guardrail"), None)
    for arm in guardrail.arms if guardrail else ():
        add("safe", arm in decision.safe, arm=arm)


def _add_counts(add: Callable[..., None], experiment: ExperimentStatus) -> None:
    """What this site has served."""
    add("pending_choices", experiment.pending)
    add("keys", experiment.keys)
    add("requests_total", experiment.counted, counted="true")
    add("requests_total", experiment.uncounted, counted="false")
    if experiment.own_evidence is not None:
        add("passed_over_requests_total", experiment.own_evidence.requests_here.passed_over)
    rewards, ignored = experiment.counts.rewards, experiment.counts.ignored_rewards
    assert rewards is not None and ignored is not None  # Only a summary may lack them.
    for arm, counts in rewards.items():
        add("choices_total", counts.served, arm=arm)
        for outcome in _OUTCOMES:
            add("rewards_total", getattr(counts, outcome), arm=arm, outcome=outcome)
    for reason, count in asdict(ignored).items():
        add("ignored_rewards_total", count, reason=reason)
    declared = {each.event: EventCounts() for each in experiment.answer.decision.metrics.values()}
    for event, own in (declared | (experiment.counts.events or {})).items():
        for outcome in "counted", "late", "repeated":
            add("events_total", getattr(own, outcome), event=event, outcome=outcome)
    for attribute, count in (experiment.counts.odd_contexts or {}).items():
        add("odd_contexts_total", count, attribute=attribute)
