"""Scenarios of format 1, which releases 0.1 and 0.2 wrote. They have today's keys."""

import re
from collections.abc import Mapping
from typing import Any

_TALLY = re.compile(r"\s*tally\s*\[(.*)\]\s*")


def convert_scenario(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without tally's option ``test``, which is no longer a choice.

    >>> convert_scenario({"policy": ["tally", "tally[test=pairs]", "tally[delta=.1, test=pairs]"]})
    {'policy': ['tally', 'tally[delta=.1]']}
    """
    if "policy" not in settings:
        return dict(settings)
    return {**settings, "policy": list(dict.fromkeys(map(_without_test, settings["policy"])))}


def _without_test(spec: str) -> str:
    if (match := _TALLY.fullmatch(spec)) is None:
        return spec
    pairs = match[1].split(",")
    kept = [pair for pair in pairs if pair.partition("=")[0].strip() != "test"]
    if kept == pairs:
        return spec
    return f"tally[{','.join(kept)}]" if kept else "tally"


def earlier_defaults(format: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that a scenario of this format has, where today's may be others."""
    if format > 1:
        return {}
    unweighted = "tally" if given.get("live") or given.get("private") else "drrb"
    return {
        "policy": [unweighted if given.get("weights", "equal") == "equal" else "split"],
        "min_duration": 0.0,
        "private": False,
        "clip": False,
        "replay": "sample",
        "reward_window": 300.0,
        "default_reward": "skip",
        "sticky_for": 30 * 86_400.0,
        "on_loss": "wait",
    }
