"""Recomputes the counts, gaps and lifts of a split experiment from its sites' decision logs alone.

Usage: python recompute.py FOLDER... [--experiment NAME]
"""

import argparse
import json
from pathlib import Path

import pandas as pd

OUTCOMES = ["rewarded", "defaulted", "missing", "untracked", "unsettled"]


def read(folders, experiment):
    """All sites' choices as one table, and their period files in the order of the periods."""
    logs = [path for folder in folders for path in sorted(folder.glob("*.jsonl"))]
    # Without dtype=False, pandas would turn a name or a key such as "007" into a number.
    tables = [pd.read_json(path, lines=True, dtype=False, precise_float=True) for path in logs]
    choices = pd.concat(tables, ignore_index=True)
    choices = choices[choices.experiment == experiment]
    if "metrics" in choices and choices.metrics.isna().all():  # They are another experiment's.
        choices = choices.drop(columns="metrics")
    files = [path for folder in folders for path in folder.glob("periods/*.json")]
    periods = [json.loads(path.read_bytes()) for path in files]
    periods = [each for each in periods if each["experiment"] == experiment]
    periods.sort(key=lambda each: (each["epoch"], each["period"]))
    return choices, periods


def counted_periods(periods):
    """A site that was stopped before it heard of a period's fate says null. Others then know."""
    known = {(each["epoch"], each["period"]) for each in periods if each["counted"]}
    return [
        each
        for each in periods
        if each["counted"] is not False and (each["epoch"], each["period"]) in known
    ]


def values_of(choices, period):
    """Each counted visitor's value on a period's metric, and what covariates added to the guess."""
    if "metrics" not in choices:
        choices = choices[choices.counted]
        return choices.assign(value=choices.reward.astype(float), shift=0.0)
    name = period["metric"]
    choices = choices.assign(
        value=[each[name] for each in choices.metrics],
        shift=[each[name] for each in choices.shifts],
    )
    return choices.dropna(subset=["period", "value"])


def score(choices, periods):
    """A row for each period: its requests, and what each arm would have earned on all of them.

    With a request's guess g, shift s and share p, it adds g + s to every arm's score, and its own
    arm also gets (r − g − s)/p for its value r. An arm with no share has no score.
    """
    choices = values_of(choices, periods[0])
    groups = dict(list(choices.groupby(["site", "epoch", "period"])))
    requests, scores = {}, {}
    for period in counted_periods(periods):
        name = period["epoch"], period["period"]
        own = groups.get((period["site"], *name), choices[:0])
        if period.get("first_serial"):  # A pause has cut the windows of the earlier choices.
            own = own[own.serial >= period["first_serial"]]
        values = own.value
        if period["threshold"] is not None:
            meets = values.ge if period["threshold_side"] == "at or above" else values.le
            values = meets(period["threshold"]).astype(float)
        requests[name] = requests.get(name, 0) + len(own)
        row = scores.setdefault(name, {})
        for arm, share in period["shares"].items():
            if share and not period["decided"]:
                guesses = period["guesses"][arm] + own["shift"]
                residuals = (values - guesses)[own.arm == arm].sum()
                row[arm] = row.get(arm, 0) + guesses.sum() + residuals / share
    return pd.Series(list(requests.values())), pd.DataFrame(list(scores.values()))


def lifts(requests, scores, control, until=None):
    """Each arm's difference and lift over the control, in the periods that they have in common."""
    scores, found = scores[requests.cumsum() <= (until or float("inf"))], {}
    for arm in scores.columns.drop(control, errors="ignore"):
        both = scores[[arm, control]].dropna()
        own, base = both.sum() / requests[both.index].sum()
        found[arm] = {"difference": own - base, "lift": own / base - 1 if base else None}
    return found


def gaps(requests, scores, last_period):
    """The leader, and how far each other arm is behind it, as a mean over requests."""
    sign, dropped = -1 if last_period["minimize"] else 1, last_period["dropped"]
    dropped = dropped | last_period.get("settled", {})  # Those within the tolerance of the winner.

    def behind(arm, ahead, until=float("inf"), over=None):
        """Two arms are compared on the periods that they have in common."""
        counted = requests.cumsum()
        is_compared = (counted <= until) & (counted > (until - over if over else -1))
        difference = (scores[ahead] - scores[arm])[is_compared].dropna()
        return sign * difference.sum() / requests[difference.index].sum()

    def behind_leader(arm):
        """A dropped arm's gap stays as it was, to the arm that beat it."""
        if arm not in dropped:
            return behind(arm, leader)
        exit = dropped[arm]
        gap = behind(arm, exit["by"], exit["requests"], exit.get("over"))
        return gap + behind_leader(exit["by"])

    out = last_period["retired"] + last_period.get("harmful", [])
    arms = [arm for arm in scores if arm not in out]
    candidates = [arm for arm in arms if arm not in dropped]
    leader = last_period["winner"] or min(candidates, key=lambda arm: behind(arm, candidates[0]))
    return leader, {arm: behind_leader(arm) for arm in arms if arm != leader}


def recompute(folders, experiment="default"):
    choices, periods = read(folders, experiment)
    by_metric = {}
    for period in periods:
        by_metric.setdefault(period.get("metric"), []).append(period)
    deciding = [each for each in periods if each.get("decides", True)]
    requests, scores = score(choices, deciding)
    # Each metric's periods are counted in their own time, so any of them may have the latest news.
    last_counted = [each for each in deciding if each["counted"]][-1]
    last_counted["harmful"] = sorted({arm for each in periods for arm in each.get("harmful", [])})
    control, until = last_counted.get("control"), last_counted.get("requests_to_decision")
    leader, behind = gaps(requests, scores, last_counted)
    counts = pd.crosstab(choices.arm, choices.outcome).reindex(columns=OUTCOMES, fill_value=0)
    return {
        "best_arm": leader,
        "requests": int(requests.sum()),
        "gaps": behind,
        "metrics": {
            name: lifts(*score(choices, own), control, until if own[0]["decides"] else None)
            for name, own in by_metric.items()
            if control is not None
        },
        "outcomes": counts.to_dict("index"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--experiment", default="default")
    arguments = parser.parse_args()
    print(json.dumps(recompute(arguments.folders, arguments.experiment), indent=2))
