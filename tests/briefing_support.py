"""Answers about launches, from split's own evidence on drawn visitors, and their result folders."""

import json

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._config import Launch, Margin, Metric, PolicySettings, Scale, Segment
from meshbandit._policies.learning import History
from meshbandit._policies.split.evidence import Evidence, PeriodTime, PeriodTotals
from meshbandit._policies.split.findings import estimates_of, findings_of, served_rules
from meshbandit._results import Counts, Learned, Setup, answer_of, as_json, from_json
from meshbandit._results.answer import LIVE
from meshbandit._stats import LeftOut, Residuals
from meshbandit_coordinator._results import ELIMINATION_COLUMNS, REGRET_COLUMNS
from meshbandit_coordinator._summaries import EpochSummary, GraphMeasures, MeshRun, Result, Summary

ARMS, SITES = ["classic", "wallet", "one-click"], ["berlin", "lima"]
MONDAY, DAY = 1_799_053_200, 86_400  # 2027-01-04 09:00 UTC.
REVENUE = Metric("revenue", "purchase", Scale(0, 100))
CONVERSION = Metric("conversion", "purchase", Scale(), "any")
ERRORS = Metric("errors", "error", Scale(minimize=True), "any", 600, Margin(0.005))
PHONE = Segment("device", "phone")
_NO_COUNTS = dict.fromkeys(("rewards", "ignored_rewards", "events", "odd_contexts"))


def launched(metrics, *, days=14, visitors=20_000, arms=ARMS, control=0, segments=None, **setup):
    """``metrics`` has, for each, the size of its event and each arm's chance of one.

    ``segments`` has other chances of the first metric's event, for a fifth of the visitors each.
    """
    segments, policy = segments or {}, PolicySettings("split", min_duration=7 * DAY)
    launch = Launch((*metrics,), control, (), (*segments,))
    evidence = Evidence.begin(
        len(arms), served_rules(policy, len(arms), launch, launch.metrics[0].scale)
    )
    random = np.random.default_rng(0)
    for day in range(days):
        allocation = evidence.allocation()
        drawn = random.choice(len(arms), visitors, p=allocation.shares)
        for place, (metric, (size, chances)) in enumerate(metrics.items()):
            chance, groups = np.array(chances)[drawn], []
            for index, own in enumerate(segments.values() if place == 0 else ()):
                groups.append(np.arange(visitors) % 5 == index)
                chance = np.where(groups[-1], np.array(own)[drawn], chance)
            values = size * (random.random(visitors) < chance)
            totals, *parts = (
                _totals(metric.scale, allocation.shares, drawn[group], values[group])
                for group in (slice(None), *groups)
            )
            if place:
                evidence = evidence.count_metric(place, allocation, totals)
            else:
                time = PeriodTime(DAY, MONDAY + day * DAY, MONDAY + (day + 1) * DAY)
                totals = PeriodTotals(**vars(totals) | {"segments": (*parts,)})
                evidence = evidence.count(allocation, totals, time)
    view = estimates_of(evidence) if days else None
    learned = Learned.of(view, findings_of(evidence, History()), evidence.error_bound, [])
    names = {"arms": arms, "sites": SITES, "launch": launch, "scale": launch.metrics[0].scale}
    return answer_of(
        Setup(label="split", policy=policy, weights="traffic", **names, **setup), learned
    )


def _totals(scale, shares, drawn, values):
    kept, guess = scale.to_unit(values.clip(scale.low, scale.high)), scale.to_unit(0.0)
    residuals = Residuals.of(len(shares), drawn, kept - guess)
    totals = PeriodTotals.of(shares, np.full(len(shares), guess), residuals)
    excess = np.bincount(drawn, (scale.to_unit(values) - kept) / shares[drawn], len(shares))
    return PeriodTotals(**vars(totals) | {"left_out": LeftOut.known("range", excess)})


def shop(buy=(0.10, 0.11, 0.12), fail=(0.01, 0.01, 0.03), **options):
    """By default one-click sells best and fails most, so that wallet wins."""
    return launched({REVENUE: (60.0, buy), CONVERSION: (1.0, buy), ERRORS: (1.0, fail)}, **options)


def hostile():
    """The second arm wins but for one segment, and the last is harmful. Every name is awkward."""
    arms = ["W" * 200, '"><img src=x>', "it's $(rm) `x` 東京", "\u202bשלום {{ 7 * 7 }}"]
    metrics = {
        replace(REVENUE, name="<script>alert(1)</script>"): (60.0, (0.1, 0.14, 0.1, 0.1)),
        replace(ERRORS, name="M" * 200): (1.0, (0.01, 0.01, 0.01, 0.05)),
    }
    segments = {Segment("a b", "$(x);'y"): (0.18, 0.1, 0.1, 0.1)}
    return launched(metrics, arms=arms, segments=segments)


def status_of(answer, experiment="checkout", status="running"):
    """A site's status with this answer, at which 8,222 visitors of each arm bought nothing."""
    counts = {"served": 9_000, "rewarded": 778, "missing": 8_222, "defaulted": 8_222}
    counts |= dict.fromkeys(("untracked", "pending", "counted", "clipped", "refused"), 0)
    zeros = "epoch rounds evidence_age_seconds choices counted uncounted pending keys lost_writes"
    return {
        **as_json(answer),
        "held_out": 0,
        **dict.fromkeys(zeros.split(), 0),
        **dict.fromkeys(("waiting_for", "reward_window", "sticky_for")),
        **{name: [] for name in ("waiting_for_sites", "warnings")},
        **{name: {} for name in ("alarms", "neighbours", "ignored_rewards", "shared_keys")},
        **{name: {} for name in ("events", "odd_contexts", "unmatched_events", "ignored_tickets")},
        "rewards": dict.fromkeys(answer.estimates, counts),
        "site": SITES[0],
        "experiment": experiment,
        "experiments": [experiment],
        "status": status,
    }


def saved(folder, answer, experiment="checkout", status="running", **basis):
    """Write a live result with this answer, and give its summary."""
    epoch = EpochSummary(epoch=0, start_slot=0, sites=SITES, cuts=[], reason=None, error_bound=0.05)
    run = MeshRun(
        epochs=[epoch],
        experiment=experiment,
        counts=from_json(_NO_COUNTS, Counts),
        alarms={},
        incomplete_sites={},
        private=None,
    )
    result = Result(
        policy="split",
        agents=len(SITES),
        answer=answer,
        basis=replace(LIVE, **basis),
        graph=GraphMeasures(1, 0.0, 1),
        regret=None,
        communication={"messages": 0, "rounds": 0},
        run=run,
    )
    summary = as_json(Summary(status=status, reason=None, of_run=result, warnings=[]))
    instance = as_json(answer.question) | {
        "format": 1,
        "sites": SITES,
        "arms": list(answer.estimates),
        "directed": False,
        "edges": [[0, 1]],
        "means": None,
        "policies": {"split": msgspec.to_builtins(PolicySettings("split"))},
    }
    files = {
        "summary.json": json.dumps(summary),
        "instance.json": json.dumps(instance),
        "scenario.toml": "",
        "regret.csv": ",".join(REGRET_COLUMNS),
        "eliminations.csv": ",".join(ELIMINATION_COLUMNS),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return summary
