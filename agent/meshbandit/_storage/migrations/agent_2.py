"""An agent's journal from format 2 to 3, with the messages that it has yet to deliver."""

from typing import Any

from meshbandit._storage.changes import Changes, Stored
from meshbandit._storage.migrations.values import (
    Record,
    as_array,
    numbers_in,
    read,
    rewritten,
    with_relative_weights,
    write,
)

_NEW_NAMES = {
    "agenda": "order",
    "duty": "reported",
    "has_sent_holdings": "has_sent_inventory",
    "heir_of": "delegate_of",
    "heirs": "delegates",
    "interval_threshold": "pairs_threshold",
    "stretches": "counted_ranges",
}


def convert(parts: dict[str, bytes], stored: Stored, changes: Changes) -> None:
    """Changes the parts in place, and adds the rows that differ to ``changes``."""
    if "site" not in parts:
        return
    site = rewritten(read(parts["site"]), with_relative_weights)
    parts["site"] = write(site)
    for experiment in (site.get("mesh") or {}).get("experiments", ()):
        number = experiment.get("number", 0)
        if f"{number}/progress" in parts:
            _convert_learning(parts, f"{number}/", site["site"])
        key = number.to_bytes(4) + b"s"
        if (snapshot := stored.rows.get(key)) is not None:
            changes.rows[key] = write(_snapshot(read(snapshot)))


def _convert_learning(parts: dict[str, bytes], prefix: str, site: int) -> None:
    for name in [name for name in parts if name.startswith((prefix + "+", prefix + "p"))]:
        parts[name] = _with_new_names(parts[name])
    progress = read(parts[prefix + "progress"])
    if progress["samples"] is not None:
        progress["samples"].append(False)  # Its shuffle goes by the seed alone.
    for *_, outbox in progress["channels"].values():
        outbox[:] = map(_message, outbox)
    learner = read(_with_new_names(progress["learner"]))
    if "planner" in learner:
        learner = _batch(learner, site)
    elif "parts" in learner:
        learner = _period(learner, site)
        if prefix + "policy" in parts:
            run = read(parts[prefix + "policy"])
            run["seen"] = _pop_moments(run)
            parts[prefix + "policy"] = write(run)
    elif "agreement" in learner:
        _convert_open_sums(parts, prefix + "+")
    parts[prefix + "progress"] = write(progress | {"learner": write(learner)})


def _with_new_names(body: bytes) -> bytes:
    def rename(record: Record) -> Record:
        is_watch = "rivals" in record
        names = {"periods": "blocks"} if is_watch else _NEW_NAMES
        renamed = {names.get(name, name): value for name, value in record.items()}
        return renamed | {"type": "inventory"} if record.get("type") == "holdings" else renamed

    return write(rewritten(read(body), rename))


def _pop_moments(record: Record) -> Record:
    """Where no squares were kept none are needed, and the sums are an upper bound on them."""
    counts, sums = (
        as_array(each if isinstance(each, list) else numbers_in(each))
        for each in (record.pop("counts"), record.pop("sums"))
    )
    squares = as_array(record.pop("squares")) if "squares" in record else sums
    return {"counts": counts, "sums": sums, "squares": squares}


def _message(body: Record) -> Record:
    match body["type"]:
        case "totals":
            return _batch_totals(body)
        case "slot-totals":
            return _slot_totals(body["slot"], body["sums"])
        case "period-totals":
            return _subtotal(body["period"], body["served"], body.get("masked"))
        case "handover":
            totals = _subtotal(body["period"], body["served"], None)
            return {"type": "handover", "site": body["site"], "totals": totals}
    return body


# Tally.


def _batch_totals(old: Record) -> Record:
    sum = [old["masked"], b""] if old.get("masked") else [old["sums"] + old["deviations"], []]
    new = {"type": "totals", "round": old["batch"], "slot": old["slot"], "spare": old["spare"]}
    return new | {"sum": sum if old["complete"] else None}


def _batch(state: Record, site: int) -> Record:
    heard = {sender: _batch_totals(totals) for sender, totals in state.pop("totals").items()}
    own = heard.pop(site, {}).get("sum")
    has_reported = state["phase"] == "reported"
    seen = _pop_moments(state)
    return state | {
        "phase": "gathering" if has_reported else state["phase"],
        "seen": seen,
        "own": own and own[0],
        "gathered": {"heard": heard, "has_reported": has_reported},
    }


# Split.


def _block(sums: Record | bytes) -> list[float] | bytes:
    if isinstance(sums, bytes):
        return sums
    pairs = zip(sums["scores"], sums["squares"], strict=True)
    return [sums["requests"], sums.get("imbalance", 0.0), *(x for pair in pairs for x in pair)]


def _slot_totals(slot: int, sums: Record | bytes) -> Record:
    return {"type": "slot-totals", "round": slot, "sum": [_block(sums)]}


def _period(state: Record, site: int) -> Record:
    heard = {sender: _slot_totals(0, sums) for sender, sums in state["parts"].items()}
    own = heard.pop(site, {}).get("sum")
    has_reported = state["has_reported"]
    return {
        "rewards": _pop_moments(state) if own or has_reported else None,
        "own": own,
        "gathered": {"heard": heard, "has_reported": has_reported},
    }


def _subtotal(period: list[int], served: Record | None, masked: bytes | None) -> Record:
    header = dict(served or {})
    sums = header.pop("sums", {"requests": 0, "scores": [], "squares": []})
    sum: list[Any] = [masked, b""] if masked else [_block(sums), []]
    return {"type": "period-totals", "period": period, "header": header or None, "sum": sum}


def _convert_open_sums(parts: dict[str, bytes], prefix: str) -> None:
    """Masked sums were stored apart from their periods' shares and times."""
    old = {name: read(parts.pop(name)) for name in [*parts] if name.startswith(prefix)}
    for name, (key, value) in old.items():
        kind, suffix = name.removeprefix(prefix).split()
        if kind in ("sums", "masked"):
            name = f"{prefix}sums {suffix}"
            served, masked = (
                old.get(f"{prefix}{each} {suffix}", (key, None))[1] for each in ("sums", "masked")
            )
            value = _subtotal(key, served, masked)
        elif kind == "inherited":
            value = _subtotal(key[1], value, None)
        parts[name] = write([key, value])


def _snapshot(snapshot: Record) -> Record:
    sampler = {} if snapshot["sampler"] is None else read(snapshot["sampler"])
    if "periods" not in sampler:
        return snapshot
    for period in sampler["periods"].values():
        period["rewards"] = _pop_moments(period)
    sampler["seen"] = _pop_moments(sampler["seen"])
    sampler["counted"] = sum(sampler["counted"]["counts"])
    return snapshot | {"sampler": write(sampler)}
