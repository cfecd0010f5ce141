"""``plan`` as a command: from its flags to the facts, and from those to words."""

import json
from typing import Any

from meshbandit._base import InputError, limits, number, quoted, time_text
from meshbandit._config import (
    Metric,
    PolicySettings,
    Scale,
    TableSettings,
    flag,
    require_companions,
)
from meshbandit._inputs.tables import TableOptions, as_number, narrower_range, read_history
from meshbandit._policies import DEFAULT_ERROR
from meshbandit_coordinator._scenario import SERVED_MIN_DURATION, SERVED_WINDOW
from meshbandit_deploy._cli.plan_settings import PLAN_SETTINGS, TABLE_FLAGS
from meshbandit_deploy._tables import show_table
from meshbandit_lab._launches import PastValues, Planner


def plan_of(flags: dict[str, Any]) -> dict[str, Any]:
    """The facts that ``plan --json`` prints."""
    if (share := _percentage(flags.get("baseline") or "")) is not None:
        flags = flags | {"baseline": share}
    given = {
        name: PLAN_SETTINGS[name].convert(value, flag(name))
        for name, value in flags.items()
        if value is not None
    }
    if ("baseline" in given) == ("rewards" in given):
        raise InputError("give either today's rate with --baseline, or a past log with --rewards")
    require_companions(given, PLAN_SETTINGS, {})
    minimize, per_day = given.get("minimize", False), given.get("per_day")
    lift = _lift(given["lift"], minimize=minimize)
    if "rewards" in given:
        history, scale, log = _read_log(given, minimize=minimize)
    else:
        history, scale, log = PastValues.of_rate(given["baseline"]), Scale(minimize=minimize), None
    minimum = given.get("min_duration", SERVED_MIN_DURATION) if per_day else 0.0
    window = given.get("reward_window", SERVED_WINDOW) if per_day else None
    policy = PolicySettings("split", delta=given.get("delta", DEFAULT_ERROR), min_duration=minimum)
    arms = given.get("arms", PLAN_SETTINGS["arms"].default)
    forecast = Planner(
        history, Metric("", "", scale, window=window), policy, arms, lift, per_day
    ).forecast()
    saving = forecast.pop("saving")
    return {
        "format": 1,
        **forecast,
        "baseline": history.mean,
        "lift": lift,
        "arms": arms,
        "per_day": per_day,
        "range": [scale.low, scale.high],
        "delta": policy.delta,
        "min_duration": minimum,
        "reward_window": window,
        "log": log,
        "covariates_save": saving if given.get("covariates") else None,
    }


def _percentage(text: str) -> float | None:
    """As a share. None if the text is no percentage."""
    value = as_number(text.strip()) if text.strip().endswith("%") else None
    return None if value is None else value / 100


def _lift(text: str, *, minimize: bool) -> float:
    """As a share of the baseline. It is negative if smaller is better."""
    lift = _percentage(text)
    if lift is None or not 0 < abs(lift) < 1e6:
        raise InputError(
            f"--lift cannot be {quoted(text)}: give a percentage other than 0, as in 5%"
        )
    if lift < 0 and not minimize:
        raise InputError("--lift is that of the best arm; if smaller is better, give --minimize")
    if minimize and abs(lift) > 1:
        raise InputError("with --minimize, --lift is how far the mean falls, so at most 100%")
    return -abs(lift) if minimize else lift


def _read_log(given: dict[str, Any], *, minimize: bool) -> tuple[PastValues, Scale, dict[str, Any]]:
    path, names = given["rewards"], given.get("covariates", [])
    column = given.get("metric", PLAN_SETTINGS["metric"].default)
    if len(names) > limits.COVARIATES:
        raise InputError(f"an experiment may have {limits.COVARIATES} covariates")
    if len({each.casefold() for each in (column, *names)}) <= len(names):
        raise InputError("--metric and --covariates must name different columns")
    table = {name: given[name] for name in TABLE_FLAGS if name in given}
    options = TableOptions.of(TableSettings(**table))
    values, covariates, reading = read_history(path, column, names, options)
    history = PastValues.of_log(values)
    if history.mean <= 0 or values.min() == values.max():
        raise InputError(
            f"{path}: {quoted(column)} must vary and have a mean above 0, and its mean is"
            f" {number(history.mean)}; the log needs all visitors, with and without events"
        )
    advised = Scale(*history.advised_range(), minimize)
    scale = Scale.parse(given["range"], minimize) if "range" in given else advised

    def facts(each: Scale) -> dict[str, Any]:
        visitors, total = history.clipped(each)
        return {
            "range": [each.low, each.high],
            "visitors_clipped": visitors,
            "total_clipped": total,
        }

    narrow = narrower_range(advised, values)
    log = {
        "input": reading.facts(),
        "advised": facts(advised),
        "narrower": facts(Scale.parse(narrow, minimize)) if narrow else None,
        "used": facts(scale),
    }
    return history.with_covariates(covariates, scale) if names else history, scale, log


def show_plan(facts: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    if log := facts["log"]:
        print(log["input"]["text"])
        print(f"Use {_range_text(log['advised'])}.")
        if log["narrower"]:
            print(
                f"A few values set that range: compare {_range_text(log['narrower'])}."
                " If those are mistakes, correct them in the log and plan again."
            )
        if log["used"] != log["advised"]:
            print(f"The plan is for {_range_text(log['used'])}.")
    baseline, best = facts["baseline"], facts["baseline"] * (1 + facts["lift"])
    print(f"One of {facts['arms']} arms takes the mean from {number(baseline)} to {number(best)}.")
    names = ("requests", "days") if facts["per_day"] else ("requests",)
    rows = (
        (f"{chance}%", *(_roughly(facts[name][chance]) for name in names))
        for chance in facts["requests"]
    )
    show_table(("chance of having decided", *names), rows)
    if saving := facts["covariates_save"]:
        print(f"That is with the covariates, which save about {saving:.0%} of the requests.")
    elif saving is not None:
        print("The covariates save no requests.")
    if facts["per_day"]:
        print(
            f"This allows for a minimum duration of {time_text(facts['min_duration'])}, and the"
            f" days for a window of {time_text(facts['reward_window'])}."
        )
    else:
        print("Give --per-day for the days, and to allow for the minimum duration.")


def _range_text(facts: dict[str, Any]) -> str:
    text, visitors = f"the range {Scale(*facts['range'])}, which clips", facts["visitors_clipped"]
    if not visitors:
        return f"{text} nothing in this log"
    total = facts["total_clipped"]
    return f"{text} {100 * visitors:.2g}% of the visitors and {100 * total:.2g}% of the total"


def _roughly(value: float | None) -> str:
    return "out of reach" if value is None else number(float(f"{value:.3g}"))
