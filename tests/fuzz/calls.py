"""An application's calls: tickets, the ids of choices, contexts and events.

Every site can sign a ticket, so an input has a stub that is signed here, and a ticket as it is.
No ticket or context may fail a request, and the agent must start again on what it has stored.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from faults.world import HUB

from fuzz.agent import carry_on, step
from fuzz.mutation import mutate_packed as mutate
from fuzz.scenes import record, start_agent
from meshbandit._base import MeshbanditError, Tickets, arms_in
from meshbandit._site.core import events

__all__ = ["mutate", "run", "seeds"]

_KEY = "visitor"


class Call(msgspec.Struct):
    ticket: str
    stub: bytes
    context: dict[str, Any]
    id: str
    event: str
    value: float


@cache
def _sites():
    """Two sites, each with its journal and the time, while their experiment runs."""
    return [
        (
            process,
            *next((each.disk, each.now) for each in arrivals if each.now > arrivals[0].now + 4),
        )
        for process, arrivals in record("launch").items()
        if process.number != HUB
    ][:2]


def _start(place):
    process, stored, now = _sites()[place]
    core = start_agent(process, disk := stored.in_memory(), now)
    mesh = core.record.mesh
    return core, disk, now, Tickets(mesh.ticket_secret, mesh.run)


def seeds():
    found = []
    for place in (0, 1):
        core, _, now, tickets = _start(place)
        visit = core.experiments.visits.choose(core.experiments.tracked[0], now, _KEY)
        stub = tickets.read(_KEY, visit.ticket)[0]
        found += [
            Call(visit.ticket, stub, {"spend": spend, "device": "phone"}, id, event, 9.0)
            for spend in (0.5, "12", None)
            for id in (visit.id, f"away-0-{stub.hex()}")
            for event in ("purchase", "errors", "reward")
        ]
    return [*map(msgspec.msgpack.encode, found)]


def run(data):
    try:
        call = msgspec.msgpack.decode(data, type=Call)
    except (ValueError, msgspec.DecodeError, TypeError, OverflowError):
        return "refused"
    core, disk, now, tickets = _start(0)
    visits, experiment = core.experiments.visits, core.experiments.tracked[0]
    for ticket in (call.ticket, tickets.write(_KEY, {0: call.stub})):
        arms_in(ticket, _KEY, experiment.mesh.run)
        visit = visits.choose(experiment, now, _KEY, None, call.context, ticket)
        assert visit.arm < len(experiment.config.arms), "there is no such arm"
        if abs(call.value) < 1e300:  # The interfaces refuse what is not finite.
            visits.track(_KEY, call.event, call.value, call.id, now, ticket)
    with suppress(MeshbanditError):
        visits.reward_id(visits.experiment_of(call.id), call.id, call.value, now, None)
    step(core, disk, events.Served((0,)), now)
    start_agent(_sites()[0][0], disk, now)
    carry_on(core, disk, now)
    return "refused" if visits.ignored_tickets else "accepted"
