"""Fills in the keys that earlier releases did not write into a result folder.

All results have format 1, since keys were only ever added. Values of a wrong type are passed on as
they are, for the reader to refuse.
"""

from typing import Any

Document = dict[str, Any]

_QUESTION = {"weights": "equal", "threshold": None, "threshold_side": None}
_RESULT = {
    **_QUESTION,
    "objective": "mean over sites, weighted equally",
    "certificate_about": None,
    "ran_out": None,
    "more_rows_needed": None,
    "counted_whole": False,
    "sizes_differ": False,
}
_ANSWER: Document = {
    "held": [],
    "retired": [],
    "serving": None,
    "dates": None,
    "control": None,
    "metrics": {},
    "safe": [],
    "harmful": {},
    "exceptions": {},
    "serving_instead": {},
    "exposure": 1.0,
    "layer": None,
    "paused": False,
}
_RUN: Document = {
    "experiment": "default",
    "ignored_rewards": None,
    "events": None,
    "odd_contexts": None,
    "alarms": {},
    "incomplete_sites": {},
    "private": None,
}
_NO_REQUESTS = {"requests": None, "requests_to_decision": None}


def complete_instance(instance: Document) -> Document:
    """``instance.json`` with all of today's keys."""
    return {**_QUESTION, "paces": None, "drifted_means": None, **instance}


def complete_summary(summary: Document) -> Document:
    """``summary.json`` with all of today's keys."""
    summary = {"warnings": [], **summary}
    if isinstance(summary.get("results"), list):
        return summary | {"results": [_result(each) for each in summary["results"]]}
    return _result(summary) if "policy" in summary else summary


def _result(result: Any) -> Any:
    if not isinstance(result, dict):
        return result
    result = _RESULT | result
    is_split = str(result.get("policy")).partition("[")[0] == "split"
    result = {"test": "drift" if is_split and not result["counted_whole"] else None, **result}
    if "best_arm" in result:
        result = _ANSWER | result
        if "requests" not in result:
            result |= _requests(result)
    if "shares" in result:
        result = {"compared_over": {}, **result}
    if isinstance(result.get("sd"), dict):
        result = {"ran_out_trials": 0, **_NO_REQUESTS, **result, "sd": _NO_REQUESTS | result["sd"]}
    if "epochs" in result:
        result = _RUN | result
    if isinstance(result.get("rewards"), dict):
        result["rewards"] = {arm: _counts(each) for arm, each in result["rewards"].items()}
    return result


def _requests(result: Document) -> Document:
    """Before requests were counted, every site served one in each slot."""
    try:
        sites = result["epochs"][-1]["sites"] if result.get("epochs") else result["pulls"]
        to_decision = result["decided_at"] and result["decided_at"] * len(sites)
        pulls = sum(sum(site.values()) for site in result["pulls"].values())
    except (LookupError, TypeError, AttributeError):
        return {}
    return {"requests": to_decision or pulls, "requests_to_decision": to_decision}


def _counts(counts: Any) -> Any:
    try:
        pending = counts["served"] - counts["rewarded"] - counts["missing"]
    except (KeyError, TypeError):
        return counts
    return {"untracked": 0, "pending": pending, "counted": None, "defaulted": None, **counts}
