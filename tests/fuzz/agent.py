"""Messages to an agent, from neighbours and from the coordinator.

The core may end the agent with an error that is meant for a person, as when it is told that it
has been refused. It may raise nothing else, and must start again on what it has stored.
"""

from contextlib import nullcontext, suppress

from fuzz.scenes import chosen, moments, mutate, numbered, start_agent
from meshbandit._base import InputError, MeshbanditError, PeerError
from meshbandit._mesh.messages import Directive, unpack_reply
from meshbandit._site.core import COORDINATOR, events

__all__ = ["mutate", "run", "seeds"]


def seeds():
    found = moments(at_coordinator=False)
    return [numbered(number, each.arrival.data) for number, each in enumerate(found)]


def run(data):
    moment, message = chosen(data, moments(at_coordinator=False))
    return deliver(moment, message)


def deliver(moment, message):
    arrivals = moment.around(message)
    disk, now = arrivals[0][0].disk.in_memory(), arrivals[0][0].now
    core, warnings = start_agent(moment.process, disk, now), []
    try:
        for arrival, data in arrivals:
            warnings += step(core, disk, _event(arrival.sender, data), arrival.now)
        warnings += carry_on(core, disk, arrival.now)
    except MeshbanditError:
        return "refused"
    # The coordinator may give settings that the agent refuses only when it next starts.
    with suppress(InputError) if moment.arrival.sender == COORDINATOR else nullcontext():
        start_agent(moment.process, disk, arrival.now)
    return "refused" if any("refused" in each for each in warnings) else "accepted"


def _event(sender, data):
    if sender != COORDINATOR:
        return events.PacketsReceived([(sender, data)])
    try:
        reply = unpack_reply(data)
    except PeerError:
        return events.Ticked()
    return events.Directed(reply) if isinstance(reply, Directive) else events.Ticked()


def step(core, disk, event, now):
    """Handle an event, store what follows, and give the warnings."""
    effects = core.handle(event, now)
    if effects.changes:
        disk.apply(effects.changes)
    for experiment in core.experiments or ():
        if experiment.failure and ".py, line " in experiment.failure:  # A live agent caught it.
            raise AssertionError(experiment.failure)
    return [notice.text for notice in effects.notices]


def carry_on(core, disk, now):
    """Serve a choice in each experiment, let time pass, and report."""
    if core.is_admitted and core.experiments is not None:
        for number, experiment in core.experiments.tracked.items():
            experiment.tracker.choose(now, "last" if experiment.config.launch else None)
            step(core, disk, events.Served((number,)), now)
    later = [(events.Ticked(), now + 2), (events.Stopping(None), now + 2)]
    return [text for event, time in later for text in step(core, disk, event, time)]
