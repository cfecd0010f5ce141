"""What an application holds of a live agent: it asks for choices, and reports their rewards."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast
from weakref import WeakSet

import msgspec

from meshbandit._api.calls import (
    Choice,
    Listing,
    arm_numbers,
    check_context,
    check_key,
    checked_event,
    find_experiment,
    number_of,
)
from meshbandit._api.python.listings import listing_of
from meshbandit._base import (
    Context,
    RunError,
    canonical,
)
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._results import LiveStatus, as_json
from meshbandit._site.core import read_status
from meshbandit._site.runtime import Agent

_PLAIN_NUMBERS = frozenset((float, bool))  # An int may be too large for a float.
_handles: WeakSet["LiveAgent"] = WeakSet()


class JoinedRun:
    """What is fixed for one run. A handle swaps it whole when a new run supersedes the old."""

    def __init__(self, agent: Agent) -> None:
        experiments = agent.core.experiments
        assert experiments is not None
        self.agent, self.by_name = agent, experiments.by_name
        self.visits = experiments.visits
        self.is_stored = bool(agent.options.state)


class LiveAgent:
    """One site's handle on a live mesh. Get it from ``join``. Its methods suit any thread.

    Wherever no experiment is named, the one called ``default`` is meant.
    """

    def __init__(self, agent: Agent) -> None:
        self._run = JoinedRun(agent)
        self._is_closed = False
        _handles.add(self)

    def __repr__(self) -> str:
        status = self.status()
        fields = ", ".join(f"{key}={status.get(key)!r}" for key in ("site", "best_arm", "decided"))
        return f"LiveAgent({fields})"

    def choose(
        self,
        key: str | None = None,
        *,
        experiment: str | None = None,
        among: Iterable[str] | None = None,
        context: Context | None = None,
        ticket: str | None = None,
    ) -> Choice:
        """The arm to use now. It never waits for the network.

        A ``key``, such as a visitor's id, gets the same choice again at this site, and counts once.
        ``among`` limits the arms. If that rules out one that is still being tried, the request gets
        the best of the others, and is not counted. ``context`` has the request's covariates and
        segments, and stays at this site. With its ``ticket``, a key has one arm at every site.
        """
        if context is not None:
            check_context(context)
        if key is not None:
            check_key(key)
        run = self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = find_experiment(experiment, run.by_name)
            config = found.config
            allowed = None if among is None else arm_numbers(among, config.arms)
            visit = run.visits.choose(found, agent.now(), key, allowed, context, ticket)
            if run.is_stored and (key is None or found.tracker.has_changes):
                agent.commit(config.number)
        arm = config.arms[visit.arm]
        return Choice(
            visit.id, arm, visit.probability, visit.counted, visit.is_repeat, visit.ticket
        )

    def reward(self, id: str, value: float, *, event_id: str | None = None) -> bool:
        """Report a choice's outcome, at any time and in any order.

        With ``state`` it is stored before this returns. False means that the choice was not
        waiting, as for a repeat or a reward that came after the window. That does no harm. With
        an ``event_id``, a repeat is not taken for a further reward, such as a second order.
        """
        if event_id is not None:
            check_key(event_id, "an event's id")
        value = float(value) if type(value) in _PLAIN_NUMBERS else number_of(value)
        run = self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = run.visits.experiment_of(id)
            now = agent.now() if found.config.launch else 0.0  # Only metrics go by the time.
            try:
                return run.visits.reward_id(found, id, value, now, event_id)
            finally:
                if run.is_stored or found.tracker.sampler.is_ready:
                    agent.commit(found.config.number)

    def reward_key(
        self,
        key: str,
        value: float,
        *,
        experiment: str | None = None,
        ticket: str | None = None,
        event_id: str | None = None,
    ) -> bool:
        """``reward``, for the choice that this key was last shown here, or that its ticket has."""
        check_key(key)
        if event_id is not None:
            check_key(event_id, "an event's id")
        value, run = number_of(value), self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = find_experiment(experiment, run.by_name)
            try:
                return run.visits.reward_key(found, key, value, agent.now(), ticket, event_id)
            finally:
                agent.commit(found.config.number)

    def track(
        self,
        key: str,
        event: str,
        value: float = 1.0,
        *,
        id: str | None = None,
        ticket: str | None = None,
    ) -> bool:
        """Report something that a visitor did, to every experiment that holds the key.

        With an ``id``, such as an order's, it counts once however often it is reported. False means
        that no experiment counted it, as for a repeat or a visitor who is in none. With the
        visitor's ``ticket``, it is sent on to the sites that made the choices.
        """
        value, run = checked_event(key, event, value, id), self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            taken = run.visits.track(key, canonical(event), value, id, agent.now(), ticket)
            if taken:
                agent.commit(*taken)
        return any(taken.values())

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Store all the block's choices and rewards in one transaction, at its end.

        Until then none of them is safe, so act on none. The block holds up the mesh and all other
        threads, and must not ``await``.
        """
        agent = self._run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            with agent.committing_together():
                yield

    def experiments(self) -> list[str]:
        """The names of all experiments that this site answers for, ended ones too."""
        run = self._run
        with run.agent.lock:
            return list(run.by_name)

    def status(self, experiment: str | None = None) -> dict[str, Any]:
        """The leader, the intervals, the neighbours and what the mesh waits for, as JSON data.

        In a mesh with no default experiment, naming none gives only what concerns the mesh.
        """
        return as_json(status_of(self, experiment))

    def sites(self) -> dict[str, dict[str, Any]]:
        """Each site's state, release, traffic and links that are down, as JSON data.

        It never waits. Each call asks the other sites, and a later one has their answers.
        """
        agent = self._run.agent
        with agent.lock:
            overviews: dict[str, dict[str, Any]] = msgspec.to_builtins(
                agent.core.sites(agent.now())
            )
        return overviews

    def _listing(self, experiment: str, arm: str | None = None) -> Listing:
        """For OpenFeature, as a ``Client`` has it. Here it is never without the newest arm."""
        run = self._run
        with run.agent.lock:
            return listing_of(find_experiment(experiment, run.by_name))

    def _refusal(self, agent: Agent) -> RunError:
        if self._is_closed:
            return RunError("this agent has left the run; use it inside its `with` block")
        return RunError(f"the agent has failed: {agent.failure}")


class _Forked:
    """Takes the place of each handle's run in a forked process, and refuses every use.

    A copy of an agent would repeat its ids, and write to its journal.
    """

    def __getattr__(self, name: str) -> Any:
        raise RunError(
            "this agent joined before the process forked. Let worker processes share one"
            " `meshbandit agent --http`"
        )


def _after_fork() -> None:
    for handle in _handles:
        handle._run = cast(JoinedRun, _Forked())


os.register_at_fork(after_in_child=_after_fork)


def status_of(live: LiveAgent, experiment: str | None = None) -> LiveStatus:
    """``LiveAgent.status``, before it is made plain data."""
    run = live._run
    with run.agent.lock:
        is_meant = experiment is not None or DEFAULT_EXPERIMENT in run.by_name
        found = find_experiment(experiment, run.by_name) if is_meant else None
        build = read_status(run.agent.core, found, run.agent.failure, run.agent.now())
    return build()
