"""What an application holds of a live agent: it asks for choices, and reports their rewards."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakSet

import msgspec
from msgspec import Struct

from meshbandit._base import (
    InputError,
    OutOfRangeError,
    RunError,
    UnknownExperimentError,
    canonical,
    limits,
    position_of,
    suggestion,
)
from meshbandit._config import DEFAULT_EXPERIMENT, ExperimentConfig
from meshbandit._serving import Context
from meshbandit._site.core import TrackedExperiment, live_status
from meshbandit._site.runtime import Agent

_PLAIN_NUMBERS = frozenset((float, bool))  # An int may be too large for a float.
_handles: WeakSet["LiveAgent"] = WeakSet()


# A Struct is made several times faster than a frozen dataclass. The decorator adds only the list of
# fields, which ``dataclasses.asdict`` and web frameworks look for.
@dataclass(init=False, repr=False, eq=False, match_args=False)
class Choice(Struct, frozen=True, gc=False):
    """An arm to use, and the id under which to report how it went.

    ``probability`` is the chance that the request had of this arm, if the policy draws at random.
    ``counted`` says whether its reward goes into the evidence.
    ``is_repeat`` says that the request's key had this choice already. It still equals the first.
    ``ticket`` is what the visitor should keep from now on, and bring to any site.
    """

    id: str
    arm: str
    probability: float | None = None
    counted: bool = False
    is_repeat: bool = False
    ticket: str | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and (self.id, self.arm) == (other.id, other.arm)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.id, self.arm))


class JoinedRun:
    """What is fixed for one run. A handle swaps it whole when a new run supersedes the old."""

    def __init__(self, agent: Agent) -> None:
        experiments = agent.core.experiments
        assert experiments is not None
        self.agent, self.by_name = agent, experiments.by_name
        self.visits = experiments.visits
        self.is_stored = bool(agent.options.state)

    def find(self, name: str | None) -> TrackedExperiment:
        name = DEFAULT_EXPERIMENT if name is None else name
        if isinstance(name, str):
            if name in self.by_name:
                return self.by_name[name]
            if (position := position_of(name, self.by_name)) is not None:
                return list(self.by_name.values())[position]
        hint = suggestion(str(name)[: limits.NAME_CHARACTERS], self.by_name)
        raise UnknownExperimentError(
            f"there is no experiment {name!r:.80}; {hint if self.by_name else 'none has begun'}"
        )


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
        if context is not None and not isinstance(context, Mapping):
            raise InputError(f"a context must be a dict of names and values, not {context!r:.40}")
        if key is not None:
            _check_key(key)
        run = self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = run.find(experiment)
            config, allowed = found.config, _arm_numbers(among, found.config)
            id, arm, *rest = run.visits.choose(found, agent.now(), key, allowed, context, ticket)
            if run.is_stored and found.tracker.has_changes:
                agent.commit(config.number)
        return Choice(id, config.arms[arm], *rest)  # type: ignore[arg-type]

    def reward(self, id: str, value: float) -> bool:
        """Report a choice's outcome, at any time and in any order.

        With ``state`` it is stored before this returns. False means that the choice was not
        waiting, as for a repeat or a reward that came after the window. That does no harm.
        """
        value = float(value) if type(value) in _PLAIN_NUMBERS else _number(value)
        run = self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = run.visits.experiment_of(id)
            try:
                return run.visits.reward_id(found, id, value, agent.now())
            finally:
                if run.is_stored or found.tracker.sampler.is_ready:
                    agent.commit(found.config.number)

    def reward_key(
        self, key: str, value: float, *, experiment: str | None = None, ticket: str | None = None
    ) -> bool:
        """``reward``, for the choice that this key was last shown here, or that its ticket has."""
        _check_key(key)
        value, run = _number(value), self._run
        agent = run.agent
        with agent.call_guard:
            if self._is_closed or agent.failure is not None:
                raise self._refusal(agent)
            found = run.find(experiment)
            try:
                return run.visits.reward_key(found, key, value, agent.now(), ticket)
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
        _check_key(key)
        _check_key(event, "an event's name")
        if id is not None:
            _check_key(id, "an event's id")
        value, run = _number(value, "an event's value"), self._run
        if not abs(value) <= limits.EVENT_VALUE:
            raise OutOfRangeError(f"an event's value must be a finite number, not {value!r}")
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
        run = self._run
        with run.agent.lock:
            is_meant = experiment is not None or DEFAULT_EXPERIMENT in run.by_name
            found = run.find(experiment) if is_meant else None
            return live_status(run.agent.core, found, run.agent.failure, run.agent.now())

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


def _number(value: Any, what: str = "a reward") -> float:
    try:
        if isinstance(value, (str, bytes, bytearray)):
            raise TypeError
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a number, not {value!r:.40}") from None


def _check_key(key: object, what: str = "a key") -> None:
    if not (isinstance(key, str) and 0 < len(key) <= limits.KEY_CHARACTERS):
        raise InputError(
            f"{what} must be text of 1 to {limits.KEY_CHARACTERS} characters, not {key!r:.40}"
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} must be valid Unicode, unlike {key!r:.40}") from None


def _arm_numbers(among: Iterable[str] | None, config: ExperimentConfig) -> list[int] | None:
    if among is None:
        return None
    if isinstance(among, str | bytes) or not isinstance(among, Iterable):
        raise InputError(f"among must be a list of arms' names, not {among!r:.40}")
    numbers = []
    for name in among:
        arm = position_of(name, config.arms) if isinstance(name, str) else None
        if arm is None:
            hint = suggestion(str(name)[: limits.NAME_CHARACTERS], config.arms)
            raise InputError(f"among names {name!r:.80}, which is not an arm; {hint}")
        numbers.append(arm)
    return numbers
