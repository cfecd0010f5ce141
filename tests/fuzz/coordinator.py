"""Agents' statuses and operators' commands at the coordinator.

The core must raise nothing, write its results, and start again on what it has stored.
"""

import json

from fuzz.scenes import chosen, moments, mutate, numbered, start_coordinator
from meshbandit_coordinator._commands import Incoming
from meshbandit_coordinator._membership import Outcome

__all__ = ["mutate", "run", "seeds"]


def seeds():
    found = moments(at_coordinator=True)
    return [numbered(number, each.arrival.data) for number, each in enumerate(found)]


def run(data):
    moment, message = chosen(data, moments(at_coordinator=True))
    return deliver(moment, message)


def deliver(moment, message):
    arrivals = moment.around(message)
    disk, now = arrivals[0][0].disk.in_memory(), arrivals[0][0].now
    core, warnings = start_coordinator(moment.process, disk, now), []
    core.session.ends_when_finished = moment.process.ends_when_finished
    for arrival, data in arrivals:
        effects = core.handle([Incoming(arrival.route, data, is_operator=True)], arrival.now)
        disk.apply(effects.changes)
        warnings += [notice.text for notice in effects.notices]
    start_coordinator(moment.process, disk, arrival.now)
    conclude(core, arrival.now)
    return "refused" if any("refused" in each for each in warnings) else "accepted"


def conclude(core, now):
    """End the run, whose results are where a bad report would show."""
    core.session.end(Outcome("interrupted"), now)
    for seconds in (1, 100, 101, 200, 201):
        core.handle([], now + seconds)
    assert core.result is not None, "the run never ended"
    json.dumps(core.result.summary, allow_nan=False)
