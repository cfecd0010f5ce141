"""Holds the results and the decision logs against the application's own record."""

import json
from collections import Counter

from soak import shoppers


def audit(folder, visits, results):
    """Gives every difference, and every traceback in a process's log."""
    lines = [
        json.loads(line)
        for path in folder.glob("decisions/*.jsonl")
        for line in path.read_text().splitlines()
    ]
    lines = [line for line in lines if line["experiment"] != shoppers.NAME]
    found = list(_check_log(visits, lines))
    stored = {line["id"] for line in lines if line["outcome"] == "rewarded"}
    for name, summary in results.items():
        own = [visit for visit in visits if visit.experiment == name]
        found += [f"{name}: {text}" for text in _check_result(own, stored, summary)]
    in_doubt = sum(visit.accepted is None for visit in visits)
    print(f"{len(visits):,} choices and {len(stored):,} rewards; {in_doubt} lost their answer")
    logs = folder.glob("*.log")
    return found + [f"{log.name} has a traceback" for log in logs if "Traceback" in log.read_text()]


def _check_log(visits, lines):
    """Each visit has one line, with its reward if that was accepted, and with none if not."""
    shown = Counter((each.id, each.experiment, each.site, each.key, each.arm) for each in visits)
    logged = Counter(
        tuple(map(each.get, ("id", "experiment", "site", "key", "arm"))) for each in lines
    )
    yield from _differences("lines of the decision log", shown, logged)
    if len({visit.id for visit in visits}) < len(visits):
        yield "an id was given out twice"
    rewards = {line["id"]: line["reward"] for line in lines if line["outcome"] == "rewarded"}
    for visit in visits:
        allowed = {True: [visit.reward], False: [None], None: [visit.reward, None]}[visit.accepted]
        if rewards.get(visit.id) not in allowed:
            yield f"the decision log has the reward {rewards.get(visit.id)} for {visit}"


def _check_result(visits, stored, summary):
    if summary["incomplete_sites"]:
        yield f"it lacks counts: {summary['incomplete_sites']}"
    pulls = {(site, arm): n for site, arms in summary["pulls"].items() for arm, n in arms.items()}
    served = Counter((visit.site, visit.arm) for visit in visits)
    yield from _differences("choices", served, Counter(pulls))
    rewarded = Counter({arm: counts["rewarded"] for arm, counts in summary["rewards"].items()})
    yield from _differences("rewards", Counter(v.arm for v in visits if v.id in stored), rewarded)
    if summary["decided"] and summary["best_arm"] == "poor":
        yield "the wrong arm is certified"
    if "site_requests" in summary:
        parts = [summary[each] for each in ("requests", "uncounted_requests", "waiting_requests")]
        print(f"{summary['experiment']}: {parts} requests counted, uncounted and waiting")
        if sum(parts) != len(visits):
            yield f"{parts} requests are counted, uncounted and waiting, of {len(visits)}"


def _differences(what, expected, found):
    for word, difference in (("missing", expected - found), ("too many", found - expected)):
        if difference:
            yield f"{what}: {difference.total()} {word}, such as {difference.most_common(3)}"
