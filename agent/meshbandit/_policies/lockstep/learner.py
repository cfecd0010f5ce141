"""Runs a lockstep policy at one site: pull, send, wait for the neighbours, merge."""

from collections.abc import Mapping
from enum import Enum
from operator import add
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import RunError, limits
from meshbandit._learning import Host, Learner, Snapshot
from meshbandit._links import Channel
from meshbandit._numerics import Floats, Integers
from meshbandit._policies.lockstep.checks import check_message, check_plan
from meshbandit._policies.lockstep.policy import Context, MakePolicy, policy_streams
from meshbandit._protocol import Body, Estimates, round_type
from meshbandit._state import Schema, dumps, read_schema


class Phase(Enum):
    """Where a round stands. It goes through these in order, and skips merging if it sends nothing.

    The values are stored.
    """

    PLANNING = "planning"
    SAMPLING = "sampling"  # The plan's rewards are awaited.
    MERGING = "merging"  # The neighbours' messages are awaited.


class _StoredRound(Schema, omit_defaults=True):
    """A ``LockstepLearner`` in the journal."""

    phase: Phase
    slots_left: int
    has_samples: bool
    policy: Any  # By the policy's own schema.
    plan: list[int] | None = None  # While sampling.
    sent: Any = None  # While merging: the agent's own message.


class LockstepLearner(Learner):
    """Drives one agent's lockstep policy, a round at a time."""

    def __init__(self, host: Host, make: MakePolicy, is_checked: bool = False) -> None:
        super().__init__(host)
        config, assignment = host.config, host.assignment
        self._slots_left = host.pull_counter.horizon - assignment.start_slot
        own, shared = policy_streams(config.seed, np.array(0), np.array(assignment.rank))
        context = Context(
            shape=(),
            agents=assignment.agents,
            arms=len(config.arms),
            horizon=config.horizon,
            diameter=assignment.diameter,
            lambda2=assignment.lambda2,
            site=np.array(assignment.rank),
            degree=np.array(len(assignment.hears_from)),
            edges=np.array(assignment.edges, np.int64).reshape(-1, 2),
            options=config.policy.options,
            sigma=config.policy.sigma,
            _own=own,
            _shared=shared,
        )
        self.policy = make(
            context, config.policy, assignment.consensus_error, assignment.error_share
        )
        self.bodies = round_type(self.policy.fields)
        self._is_checked = is_checked
        self._in = [host.channels[site] for site in assignment.hears_from]
        self._out = [host.channels[site] for site in assignment.sends_to]
        self._inbox = _Neighbourhood(assignment.weights)
        self._phase = Phase.PLANNING
        self._has_samples = False
        self._plan: Integers = np.zeros(0, np.int64)
        self._arms = self._plan  # The plan's pulls, without the places that it leaves empty.
        self._sent = Body()

    def advance(self) -> bool:
        if self._phase is Phase.MERGING:
            return self._merge(self._sent)
        for channel in self._out:
            if len(channel.outbox) >= limits.UNACKNOWLEDGED_MESSAGES:
                return False
        if self._phase is Phase.SAMPLING:
            return self._pull()
        plan = self.policy.plan()
        if self._is_checked:
            check_plan(self.policy, plan)
        if plan is not self._plan or self._is_checked:  # A user's plan may change in place.
            self._follow(plan)
        self._phase = Phase.SAMPLING
        self._pull()
        return True

    def _follow(self, plan: Integers) -> None:
        self._plan, self._arms = plan, plan[plan >= 0]

    def _pull(self) -> bool:
        host, plan, arms = self.host, self._plan, self._arms
        if not 0 < len(arms) <= self._slots_left:
            host.pull_counter.pull_round(arms[: self._slots_left])
            self.finished = True
            return True
        rewards = host.source.each(arms)
        if rewards is None:
            return False
        if len(arms) < len(plan):
            given, rewards = rewards, np.zeros(len(plan))
            rewards[plan >= 0] = given
        host.pull_counter.pull_round(arms)
        self._slots_left -= len(arms)
        self._has_samples = True
        message = self.policy.message(rewards.copy() if self._is_checked else rewards)
        if message is None:
            self._phase = Phase.PLANNING
        else:
            self._send(message)
            self._phase = Phase.MERGING
        return True

    def _send(self, message: Mapping[str, Floats]) -> None:
        if self._is_checked:
            check_message(self.policy, message)
            message = {name: np.asarray(values, np.float64) for name, values in message.items()}
        self._sent = self.bodies(**{name: values.tolist() for name, values in message.items()})
        self.host.post(self._out, self._sent)

    def _merge(self, sent: Body) -> bool:
        bodies = [sent]
        for channel in self._in:
            body = channel.inbox.get(channel.consumed + 1)
            if body is None:
                return False
            bodies.append(body)
        columns, names = {}, sent.__struct_fields__
        for name in names:
            rows = [getattr(body, name) for body in bodies]
            if rows.count(None) < len(rows):
                width = len(rows[0] or getattr(sent, names[0]))
                for index, row in enumerate(rows):
                    if row is not None and len(row) != width:
                        reason = f"sent {len(row)} values, not {width}"
                        self.host.reject(self._in[index - 1], reason)
                        return False
                columns[name] = rows
        for channel in self._in:
            channel.consume()
        self._inbox.columns = columns
        self.policy.merge(self._inbox)
        self._phase = Phase.PLANNING
        self.steps += 1
        self.host.message_counts.rounds += 1
        return True

    def awaited(self) -> list[Channel]:
        if self._phase is not Phase.MERGING:
            return [
                channel
                for channel in self._out
                if len(channel.outbox) >= limits.UNACKNOWLEDGED_MESSAGES
            ]
        awaited = [channel for channel in self._in if channel.peek() is None]
        if any(channel.last_message == channel.consumed for channel in awaited):
            raise RunError("the policy ended at a neighbour but not here: all must end together")
        return awaited

    def view(self) -> Estimates | None:
        if not self._has_samples:
            return None
        policy = self.policy
        low, high = policy.intervals() or (None, None)
        left_at = policy.eliminated()
        left_at = np.where(left_at > 0, left_at + self.host.assignment.start_slot, 0)
        return view_of(int(policy.leader()), policy.estimates(), low, high, left_at)

    def guidance(self) -> tuple[int | None, list[int]]:
        return int(self.policy.leader()) if self._has_samples else None, self._arms.tolist()

    def error_bound(self) -> float | None:
        return self.policy.error_bound()

    def describe(self, body: Body) -> dict[str, Any]:
        return {"round": self.steps + 1, **msgspec.structs.asdict(body)}

    def snapshot(self) -> Snapshot:
        often, seldom = self.policy._to_journal()
        state = _StoredRound(self._phase, self._slots_left, self._has_samples, often)
        if self._phase is Phase.SAMPLING:
            state.plan = self._plan.tolist()
        elif self._phase is Phase.MERGING:
            state.sent = self._sent
        return Snapshot(dumps(state), None if seldom is None else dumps(seldom))

    def restore(self, often: bytes, seldom: bytes | None) -> None:
        state = read_schema(often, _StoredRound)
        self._restore_round(state)
        self.policy._from_journal(state.policy, seldom)

    def restore_format_1(self, position: Any, rest: Any) -> None:
        slots_left, has_samples, plan, sent, policy = position
        phase = Phase.PLANNING if plan is None else Phase.SAMPLING
        phase = phase if sent is None else Phase.MERGING
        self._restore_round(_StoredRound(phase, slots_left, has_samples, None, plan, sent))
        self.policy._from_format_1(policy, rest)

    def _restore_round(self, state: _StoredRound) -> None:
        self._phase, self._slots_left = state.phase, state.slots_left
        self._has_samples = state.has_samples
        if state.phase is Phase.SAMPLING:
            self._follow(np.array(state.plan, np.int64))
        elif state.phase is Phase.MERGING:
            self._sent = read_schema(state.sent, self.bodies)


def view_of(
    leader: int, means: Floats, low: Floats | None, high: Floats | None, left_at: Integers
) -> Estimates:
    """A lockstep policy's view. It has decided when one arm is left."""
    return Estimates(
        leader=leader,
        decided_at=int(left_at.max()) if np.count_nonzero(left_at == 0) == 1 else None,
        means=[None if np.isnan(mean) else mean for mean in np.asarray(means, float).tolist()],
        low=None if low is None else np.clip(low, 0.0, 1.0).tolist(),
        high=None if high is None else np.clip(high, 0.0, 1.0).tolist(),
        left_at=left_at.tolist(),
    )


class _Neighbourhood:
    """One agent's inbox. It adds in the simulator's order, own value first, so the bits agree."""

    def __init__(self, weights: list[float]) -> None:
        self._weights = weights
        self.columns: dict[str, list[list[float] | None]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def mix(self, name: str) -> Floats:
        return self._sum(name, self._weights)

    def total(self, name: str) -> Floats:
        return self._sum(name, [1.0] * len(self._weights))

    def minimum(self, name: str) -> Floats:
        least: Floats = self._rows(name).min(axis=0)
        return least

    def maximum(self, name: str) -> Floats:
        greatest: Floats = self._rows(name).max(axis=0)
        return greatest

    def _rows(self, name: str) -> Floats:
        return np.array([row for row in self.columns[name] if row is not None], np.float64)

    def _sum(self, name: str, weights: list[float]) -> Floats:
        """The rows arrive as lists, and adding them as they are is cheaper than converting them."""
        total = None
        for index, row in enumerate(self.columns[name]):
            if row is not None:
                terms = map(weights[index].__mul__, row)
                total = list(terms if total is None else map(add, total, terms))
        return np.array(total, np.float64)
