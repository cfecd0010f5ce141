"""The shape of a policy whose agents pull and exchange in rounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from meshbandit._config import PolicySettings
from meshbandit._policies.lockstep.draws import UniformsAhead
from meshbandit._policies.lockstep.outbox import Outbox, neighbour_table
from meshbandit._policies.lockstep.traffic import bytes_of
from meshbandit._stats import Flags, Floats, Integers, Purpose, Streams, streams
from meshbandit._storage import attributes, dumps, loads

NO_PULL = -1


@dataclass(frozen=True)
class Context:
    """What a policy knows before the first pull.

    Over sockets a policy object is one agent, and ``shape`` is ``()``. In the simulator it is many,
    and ``shape`` is ``(agents, trials)``. Code that keeps the arms on the last axis serves both.
    """

    shape: tuple[int, ...]
    agents: int
    arms: int
    horizon: int | None
    diameter: int
    lambda2: float
    site: Integers  # Each agent's number, from 0. Broadcasts to ``shape``, like ``degree``.
    degree: Integers  # How many neighbours each agent hears from.
    edges: Integers  # Pairs of site numbers.
    options: Mapping[str, str] = field(default_factory=dict)  # From ``MODULE:CLASS[key=value]``.
    sigma: float | None = field(default=None, kw_only=True)  # Of Gaussian rewards, if they are.
    directed: bool = field(default=False, kw_only=True)  # An edge is then sender and receiver.
    settings: Any = field(default=None, kw_only=True)  # The options, as a ``Policy.settings_type``.
    link_up: float = field(default=1.0, kw_only=True)  # The chance of each link in each round.
    personal: float = field(
        default=0.0, kw_only=True
    )  # The share of a site's own means in its aim.
    _own: Streams | None = field(default=None, repr=False)
    _shared: Streams | None = field(default=None, repr=False)

    @cached_property
    def neighbours(self) -> Integers:
        """The sites that each agent can send to, in rising order along the last axis.

        That axis is as long as the most that any agent has. -1 fills the places left over.
        """
        return self._table(self.edges)

    @cached_property
    def senders(self) -> Integers:
        """Likewise, the sites that each agent can hear from. A directed graph makes them differ."""
        return self._table(self.edges[:, ::-1])

    def _table(self, pairs: Integers) -> Integers:
        both = pairs if self.directed else np.concatenate([pairs, pairs[:, ::-1]])
        rows = neighbour_table(both, self.agents)[self.site]
        table = np.broadcast_to(rows, (*self.shape, rows.shape[-1])).copy()  # Quicker to work with.
        table.flags.writeable = False
        return table

    def random(self, index: int, *, shared: bool = False) -> Floats:
        """Uniform draw number ``index``: each agent's own, or one that all agents see alike."""
        own, common = self._draws
        return (common if shared else own).draw(index)

    @cached_property
    def _draws(self) -> tuple[UniformsAhead, UniformsAhead]:
        assert self._own is not None and self._shared is not None
        return UniformsAhead(self._own, self.shape), UniformsAhead(self._shared, self.shape)


@dataclass(frozen=True)
class Pulls:
    """A plan that says how often to pull each arm, which costs the same however long it is.

    ``counts`` has the shape ``context.shape + (arms,)``. The arms are pulled in their order, and
    ``Policy.message`` gets the sum of each one's rewards.
    """

    counts: Integers


def policy_streams(seed: int, trial: Integers, site: Integers) -> tuple[Streams, Streams]:
    """The last two fields of a context."""
    return streams(seed, Purpose.POLICY, trial, site), streams(seed, Purpose.SHARED, trial)


class Inbox(Protocol):
    """One round's messages. Each method combines an agent's own value with its neighbours'."""

    @property
    def heard(self) -> Flags:
        """For each place of ``context.senders``, whether a message came in this round."""

    def __contains__(self, name: str) -> bool:
        """Whether any message has this field. The other methods pass over messages without it."""

    def mix(self, name: str) -> Floats:
        """The average under the mixing weights W. An agent keeps the weight of an absent link."""

    def total(self, name: str) -> Floats: ...

    def minimum(self, name: str) -> Floats: ...

    def maximum(self, name: str) -> Floats: ...


class Policy(ABC):
    """A round is ``plan``, then ``message``, then ``merge``. Rewards lie in [0, 1].

    Keep all state in attributes that are numbers or numpy arrays: those are what a journal stores.
    """

    fields: ClassVar[Mapping[str, tuple[float, float]]]
    """The fields of a message, with the least and greatest value that a receiver accepts."""
    settings_type: ClassVar[type | None] = None
    """A dataclass whose fields may be set in brackets. ``context.settings`` is then one of it.

    Values are converted to the fields' types. Its ``__post_init__`` may raise a ValueError.
    """
    batches_trials: ClassVar[bool] = False
    """True lets the simulator run many trials in one object, which is many times faster.

    It is a promise that one trial never affects another. Above all, whether ``message`` returns
    None must not depend on rewards or random draws, since that answer holds for all the trials.
    A subclass must make the promise again.
    """
    takes_gaussian_rewards: ClassVar[bool] = False
    """True if it can learn from rewards that are unbounded, with ``context.sigma``."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def plan(self) -> Integers | Pulls:
        """The arms to pull this round, in order along the last axis, or how often to pull each.

        All agents must pull equally many. -1 is no pull, and a plan without any pull ends the
        learning: the agent plays its leader from then on.
        """

    @abstractmethod
    def message(self, rewards: Floats) -> Mapping[str, Floats] | Outbox | None:
        """Take the plan's rewards and say what to send. All agents must answer in the same form.

        A mapping goes to every neighbour, an ``Outbox`` goes to those that it names, and None
        skips this round's exchange.
        """

    @abstractmethod
    def merge(self, inbox: Any) -> None:
        """Take in what the neighbours sent: an ``Inbox``, or a ``Received`` after an ``Outbox``."""

    @abstractmethod
    def estimates(self) -> Floats:
        """Each arm's estimated global mean, or NaN where there is none."""

    def leader(self) -> Integers:
        """The arm that each agent holds to be best."""
        leader: Integers = np.fmax(self.estimates(), -np.inf).argmax(axis=-1)  # It skips NaN.
        return leader

    def intervals(self) -> tuple[Floats, Floats] | None:
        """Bounds on each global mean, from a policy that can prove them."""
        return None

    def eliminated(self) -> Integers:
        """The slot at which each arm was proved worse, or 0. One arm left is a decision."""
        return np.zeros((*self.context.shape, self.context.arms), np.int64)

    def error_bound(self) -> float | None:
        """A proved bound on the chance that the run certifies a wrong arm."""
        return None

    def _message_bytes(self, message: Mapping[str, Floats]) -> int | Integers:
        """For the simulator: the size of each agent's message, as it would be over sockets."""
        return bytes_of(message)

    # The built-in policies replace these two, to store their state by a declared schema.

    def _to_journal(self) -> tuple[Any, Any]:
        """The state that changes in every round, and the rest, or None if that has not changed."""
        return dumps(attributes(self)), None

    def _from_journal(self, often: Any, seldom: Any) -> None:
        vars(self).update(loads(often))


MakePolicy = Callable[[Context, PolicySettings, float, float], Policy]
"""Given also the consensus error, and the share of the run's error that this epoch may spend."""
