"""Reads live choices from a journal of format 1: its part ``ledger``, and its events."""

from typing import Any

import msgspec

from meshbandit._protocol import RewardCounts
from meshbandit._rewards import records
from meshbandit._rewards.plan_filler import Plan, PlanFillerState, Sample, Taken, Wanted
from meshbandit._rewards.sampler import Pick
from meshbandit._state import Stored

PART = "ledger"

_PENDING, _LOST = -1.0, -2.0
_UNTRACKED, _TRACKED, _COUNTED = range(3)
_CHOSEN, _REWARDED, _EXPIRED, _REFUSED, _WANTED, _TAKEN, _FAILED = range(7)

_Entry = tuple[int, int, bool, float]  # Serial number, arm, whether it counts, and reward.
_Plan = tuple[bool, list[int], list[float], list[float]]
_Snapshot = tuple[int, list[list[int]], list[_Entry], _Plan]


def read(stored: Stored, now: float) -> tuple[records.TrackerState | None, list[records.Event]]:
    """The same state in today's records. Format 1 has no times, so choices are dated ``now``."""
    state = _state(stored.parts[PART], now) if PART in stored.parts else None
    serial = state.serial if state else 0
    events = []
    for batch in stored.events:
        for kind, *details in msgspec.msgpack.decode(batch, type=list[list[Any]]):
            events.append(_event(kind, details, serial, now))
            serial += kind == _CHOSEN
    return state, events


def _state(part: bytes, now: float) -> records.TrackerState:
    serial, counts, entries, plan = msgspec.msgpack.decode(part, type=_Snapshot)
    queues: list[list[Sample]] = [[] for _ in counts[0]]
    waiting = []
    for number, arm, counted, value in entries:
        if counted:
            queues[arm].append(Sample(number, value))
        if value == _PENDING:
            waiting.append(records.Chosen(number, Pick(arm, counted), now, True))
    sampler = PlanFillerState(queues, Plan(*plan[1:]) if plan[0] else None)
    return records.TrackerState(serial, RewardCounts(*counts), [], None, waiting, _raw(sampler))


def _event(kind: int, details: list[Any], serial: int, now: float) -> records.Event:
    if kind == _CHOSEN:
        arm, tracking = details
        return records.Chosen(serial, Pick(arm, tracking == _COUNTED), now, tracking != _UNTRACKED)
    if kind == _EXPIRED:
        return records.Expired(details[0], None if details[1] == _LOST else details[1])
    if kind in (_WANTED, _TAKEN):
        return records.SamplerChanged(_raw(Wanted(*details) if kind == _WANTED else Taken()))
    event: records.Event = {
        _REWARDED: records.Rewarded,
        _REFUSED: records.Refused,
        _FAILED: records.Failed,
    }[kind](*details)
    return event


def _raw(value: msgspec.Struct) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(value))
