"""Recomputes the counts and the gaps of a split experiment from its sites' decision logs alone.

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
    files = [path for folder in folders for path in folder.glob("periods/*.json")]
    periods = [json.loads(path.read_bytes()) for path in files]
    periods = [each for each in periods if each["experiment"] == experiment]
    periods.sort(key=lambda each: (each["epoch"], each["period"]))
    return choices[choices.experiment == experiment], periods


def counted_periods(periods):
    """A site that was stopped before it heard of a period's fate says null. Others then know."""
    known = {(each["epoch"], each["period"]) for each in periods if each["counted"]}
    return [
        each
        for each in periods
        if each["counted"] is not False and (each["epoch"], each["period"]) in known
    ]


def score(choices, periods):
    """A row for each period: its requests, and what each arm would have earned on all of them.

    With n requests at a site, the guess g and the share p, an arm's score is n·g + Σ(r − g)/p over
    the rewards r of the requests that got it. An arm with no share has no score.
    """
    groups = dict(list(choices[choices.counted].groupby(["site", "epoch", "period"])))
    requests, scores = {}, {}
    for period in counted_periods(periods):
        name = period["epoch"], period["period"]
        own = groups.get((period["site"], *name), choices[:0])
        rewards = own.reward.astype(float)
        if period["threshold"] is not None:
            meets = rewards.ge if period["threshold_side"] == "at or above" else rewards.le
            rewards = meets(period["threshold"]).astype(float)
        requests[name] = requests.get(name, 0) + len(own)
        row = scores.setdefault(name, {})
        for arm, share in period["shares"].items():
            if share and not period["decided"]:
                guess = period["guesses"][arm]
                residuals = (rewards[own.arm == arm] - guess).sum()
                row[arm] = row.get(arm, 0) + len(own) * guess + residuals / share
    return pd.Series(list(requests.values())), pd.DataFrame(list(scores.values()))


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

    arms = [arm for arm in scores if arm not in last_period["retired"]]
    candidates = [arm for arm in arms if arm not in dropped]
    leader = last_period["winner"] or min(candidates, key=lambda arm: behind(arm, candidates[0]))
    return leader, {arm: behind_leader(arm) for arm in arms if arm != leader}


def recompute(folders, experiment="default"):
    choices, periods = read(folders, experiment)
    requests, scores = score(choices, periods)
    last_counted = [each for each in periods if each["counted"]][-1]
    leader, behind = gaps(requests, scores, last_counted)
    counts = pd.crosstab(choices.arm, choices.outcome).reindex(columns=OUTCOMES, fill_value=0)
    return {
        "best_arm": leader,
        "requests": int(requests.sum()),
        "gaps": behind,
        "outcomes": counts.to_dict("index"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--experiment", default="default")
    arguments = parser.parse_args()
    print(json.dumps(recompute(arguments.folders, arguments.experiment), indent=2))
