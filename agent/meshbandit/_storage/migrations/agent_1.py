"""An agent's journal from format 1 to 2. Format 1 has one experiment, and no times."""

from typing import Any

import numpy as np

from meshbandit._storage.changes import Changes
from meshbandit._storage.migrations.values import Record, numbers_in, only, read, write

EVENTS_PREFIX = "event "  # Of the parts that hold what was the table of events.

_OF_THE_MESH = ("run", "sites", "patience_seconds", "trace")
_OWN_PULLS = ("slot", "chosen", "counts", "means")
_OF_A_BASELINE = {
    "gossip-ucb": (*_OWN_PULLS, "consensus", "most", "change"),
    "dis-ucb": (*_OWN_PULLS, "consensus", "most", "change"),
    "dpe2": (*_OWN_PULLS, "news", "queue", "starts_phase"),
}
_COUNTS = ("served", "rewarded", "clipped", "clipped_bad", "refused", "missing", "defaulted")
_PENDING, _LOST = -1.0, -2.0
_UNTRACKED, _TRACKED, _COUNTED = range(3)
_CHOSEN, _REWARDED, _EXPIRED, _REFUSED, _WANTED, _TAKEN, _FAILED = range(7)
_SERIALS_IN_A_ROW = 6


def convert(parts: dict[str, bytes], changes: Changes, now: float) -> dict[str, bytes]:
    """Gives the new parts, and adds the rows and logs of live choices to ``changes``."""
    if "agent" not in parts:
        return parts
    agent = read(parts["agent"])
    new = {"site": write(_site(agent))}
    for old_name, name in (("data", "data"), ("marks", "0/checkpoints")):
        if old_name in parts:
            new[name] = parts[old_name]
    if agent["place"] is not None:
        new["0/placement"] = write({"assignment": agent["place"]})
        new |= _learning(parts, agent["terms"]["policy"]["name"], agent["place"])
    batches = [read(parts[name]) for name in sorted(parts) if name.startswith(EVENTS_PREFIX)]
    if "ledger" in parts or batches:
        serial = _add_ledger(parts.get("ledger"), len(agent["terms"]["arms"]), changes, now)
        events = []
        for kind, *details in (event for batch in batches for event in batch):
            events.append(_event(kind, details, serial, now))
            serial += kind == _CHOSEN
        changes.logs[0] = write(events)
    return new


def _site(agent: Record) -> Record:
    record = only(agent, "secret", "contact", "feed", "contacts", "acknowledged")
    record["name"] = agent["site"]
    if (terms := agent["terms"]) is not None:
        experiment = {name: value for name, value in terms.items() if name not in _OF_THE_MESH}
        is_live = terms["horizon"] is None
        record["mesh"] = only(terms, *_OF_THE_MESH) | {"is_live": is_live}
        record["mesh"]["experiments"] = [experiment]
    if (place := agent["place"]) is not None:
        record |= {"site": place["site"], "revision": place["epoch"]}
    return record


def _learning(parts: dict[str, bytes], policy: str, place: Record) -> dict[str, bytes]:
    (finished, steps, own), channels, samples, pulls, rest = read(parts["node"])
    own = read(own) if isinstance(own, bytes) else own
    neighbours = sorted({*place["sends_to"], *place["hears_from"]})
    _, by_arm, last_round, repeats = pulls
    slot = int(np.frombuffer(by_arm, np.int64).sum()) + repeats * (len(last_round) // 8)
    progress = {
        "finished": finished,
        "steps": steps,
        "learner": write(_batch(own, place["site"]) if policy == "tally" else _round(own, policy)),
        "channels": dict(zip(neighbours, channels, strict=True)),
        "samples": samples,
        "pulls": [*pulls, slot],
        **dict(zip(("counts", "linked_at", "exchanged_at"), rest, strict=True)),
    }
    new = {"0/progress": write(progress)}
    if policy == "drrb":
        seldom = only(read(parts["policy"]), "columns", "candidates", "left_at", "at_leaving")
        new["0/policy"] = write(seldom)
    return new


def _batch(stored: list[Any], site: int) -> Record:
    (plan, counts, sums, spare, has_reported), view, totals, planner = stored
    evidence = ("counts", "plan", "sums", "deviations")
    conclusions = ("low", "high", "left_at", "leader", "decided_at")
    return {
        "test": "intervals",
        "phase": "reported" if has_reported else "gathering" if site in totals else "planned",
        "plan": plan,
        "counts": counts,
        "sums": sums,
        "spare": spare,
        "view": view,
        "totals": totals,
        "planner": planner and only(planner, *evidence, *conclusions),
    }


def _round(stored: list[Any], policy: str) -> Record:
    slots_left, has_samples, plan, sent, state = stored
    if policy == "drrb":
        state = dict(zip(("samples", "slot", "estimates", "labels", "rewards"), state, strict=True))
    else:
        state = only(state, *_OF_A_BASELINE[policy]) if policy in _OF_A_BASELINE else write(state)
    return {
        "phase": "merging" if sent is not None else "planning" if plan is None else "sampling",
        "slots_left": slots_left,
        "has_samples": has_samples,
        "policy": state,
        "plan": plan and numbers_in(plan),
        "sent": sent,
    }


def _add_ledger(part: bytes | None, arms: int, changes: Changes, now: float) -> int:
    """Turn the ledger into a snapshot and rows of waiting choices. Gives the next serial number."""
    empty: Any = 0, [[0] * arms] * len(_COUNTS), [], [False]
    serial, columns, entries, (has_plan, *plan) = empty if part is None else read(part)
    counts = dict(zip(_COUNTS, columns, strict=True))
    untracked = np.subtract(counts["served"], np.add(counts["rewarded"], counts["missing"]))
    queues: list[list[Any]] = [[] for _ in range(arms)]
    rows: dict[int, list[Any]] = {}
    for number, arm, is_counted, reward in sorted(entries):
        if is_counted:
            queues[arm].append([number, reward])
        if reward == _PENDING:
            chosen = _chosen(number, arm, _COUNTED if is_counted else _TRACKED, now)
            rows.setdefault(number // _SERIALS_IN_A_ROW, []).append(chosen)
            untracked[arm] -= 1
    counts |= {"untracked": untracked.tolist(), "imputed": counts["defaulted"]}
    filled = dict(zip(("wanted", "sums", "squares"), plan, strict=True)) if has_plan else None
    snapshot = {
        "counters": {"counts": counts, "measured": []},
        "sampler": write({"queues": queues, "plan": filled}),
        "serial": serial,
        "waiting": {"count": sum(map(len, rows.values())), "first": 0, "end": serial},
    }
    changes.rows[bytes(4) + b"s"] = write(snapshot)
    for row, choices in rows.items():
        changes.rows[bytes(4) + b"c" + row.to_bytes(6)] = write(choices)
    return int(serial)


def _chosen(serial: int, arm: int, tracking: int, now: float) -> list[Any]:
    """It is dated now, and marked as not free, since the test for changes never saw it."""
    return [0, serial, [arm, tracking == _COUNTED], now, tracking != _UNTRACKED, False]


def _event(kind: int, details: list[Any], serial: int, now: float) -> list[Any]:
    if kind == _CHOSEN:
        arm, tracking = details
        return _chosen(serial, arm, tracking, now)
    if kind == _REWARDED:
        number, reward, clipped = details
        return [1, number, reward, reward, clipped]
    if kind == _EXPIRED:
        number, reward = details
        return [2, number, number, *(["missing"] if reward == _LOST else ["defaulted", reward])]
    if kind in (_WANTED, _TAKEN):
        return [5, ["wanted", *details] if kind == _WANTED else ["taken"]]
    return [3 if kind == _REFUSED else 4, *details]
