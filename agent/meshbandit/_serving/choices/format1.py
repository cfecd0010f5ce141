"""Reads live choices from a journal of format 1: its part ``ledger``, and its events."""

from typing import Any

import msgspec

from meshbandit._mesh.messages import RewardCounts
from meshbandit._serving.choices import records
from meshbandit._serving.choices.counters import Counters
from meshbandit._serving.choices.state import Snapshot
from meshbandit._serving.plan_filler import Plan, PlanFillerState, Sample, Taken, Wanted
from meshbandit._serving.sampler import Pick
from meshbandit._storage import Stored, dumps, read_schema

PART = "ledger"

_PENDING, _LOST = -1.0, -2.0
_UNTRACKED, _TRACKED, _COUNTED = range(3)
_CHOSEN, _REWARDED, _EXPIRED, _REFUSED, _WANTED, _TAKEN, _FAILED = range(7)

_Entry = tuple[int, int, bool, float]  # Serial number, arm, whether it counts, and reward.
_Plan = tuple[bool, list[int], list[float], list[float]]


class _Part(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """The part ``ledger``, which is a snapshot."""

    serial: int
    counts: list[list[int]]
    entries: list[_Entry]
    plan: _Plan


def is_in(stored: Stored) -> bool:
    return PART in stored.parts or bool(stored.events)


def read(
    stored: Stored, arms: int, now: float
) -> tuple[Snapshot, list[records.Chosen], list[records.Event]]:
    """A snapshot, the choices that waited then, and later events.

    Format 1 has no times, so choices are dated ``now``. They stay out of the test for changes,
    which has not seen them being made.
    """
    part = stored.parts.get(PART)
    snapshot, waiting = (Snapshot.empty(arms), []) if part is None else _snapshot(part, now)
    serial, events = snapshot.serial, []
    for batch in stored.events:
        for kind, *details in read_schema(batch, list[list[Any]]):
            events.append(_event(kind, details, serial, now))
            serial += kind == _CHOSEN
    return snapshot, waiting, events


def _snapshot(part: bytes, now: float) -> tuple[Snapshot, list[records.Chosen]]:
    serial, columns, entries, plan = msgspec.structs.astuple(read_schema(part, _Part))
    counts = RewardCounts(*columns)
    counts.untracked, counts.imputed = counts.pending(), list(counts.defaulted)
    queues: list[list[Sample]] = [[] for _ in counts.served]
    waiting = []
    for number, arm, counted, value in entries:
        if counted:
            queues[arm].append(Sample(number, value))
        if value == _PENDING:
            waiting.append(records.Chosen(number, Pick(arm, counted), now, True, is_free=False))
            counts.untracked[arm] -= 1
    sampler = PlanFillerState(queues, Plan(*plan[1:]) if plan[0] else None)
    return Snapshot(Counters(counts, []), dumps(sampler), serial), waiting


def _event(kind: int, details: list[Any], serial: int, now: float) -> records.Event:
    if kind == _CHOSEN:
        arm, tracking = details
        pick = Pick(arm, tracking == _COUNTED)
        return records.Chosen(serial, pick, now, tracking != _UNTRACKED, is_free=False)
    if kind == _REWARDED:
        number, reward, clipped = details
        return records.Rewarded(number, reward, reward, clipped)
    if kind == _EXPIRED:
        number, reward = details
        if reward == _LOST:
            return records.Expired(number, number, "missing")
        return records.Expired(number, number, "defaulted", reward)
    if kind in (_WANTED, _TAKEN):
        event = Wanted(*details) if kind == _WANTED else Taken()
        return records.SamplerChanged(msgspec.Raw(dumps(event)))
    return records.Refused(*details) if kind == _REFUSED else records.Failed(*details)
