"""Runs a lockstep policy at one site: pull, send, wait for the neighbours, merge."""

from collections.abc import Mapping
from operator import add
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import RunError, limits
from meshbandit._learning import Host, Learner
from meshbandit._links import Channel
from meshbandit._numerics import Floats, Integers
from meshbandit._policies.lockstep.checks import check_message, check_plan
from meshbandit._policies.lockstep.policy import Context, MakePolicy, policy_streams
from meshbandit._protocol import Body, Estimates, round_type
from meshbandit._state import attributes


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
        self._has_samples = False
        self._plan: Integers | None = None  # Set while its samples are awaited.
        self._sent: Body | None = None  # Set while the neighbours' messages are awaited.
        self._last_plan: Integers | None = None
        self._arms: Integers = np.zeros(0, np.int64)

    def advance(self) -> bool:
        if self._sent is not None:
            return self._merge(self._sent)
        for channel in self._out:
            if len(channel.outbox) >= limits.UNACKNOWLEDGED_MESSAGES:
                return False
        return self._pull()

    def _pull(self) -> bool:
        host, policy = self.host, self.policy
        is_new = self._plan is None
        plan = self._plan = policy.plan() if self._plan is None else self._plan
        if plan is not self._last_plan or self._is_checked:
            if self._is_checked:
                check_plan(policy, plan)
            self._last_plan, self._arms = plan, plan[plan >= 0]
        arms = self._arms
        if not 0 < len(arms) <= self._slots_left:
            host.pull_counter.pull_round(arms[: self._slots_left])
            self.finished = True
            return True
        rewards = host.source.each(arms)
        if rewards is None:
            return is_new
        if len(arms) < len(plan):
            given, rewards = rewards, np.zeros(len(plan))
            rewards[plan >= 0] = given
        host.pull_counter.pull_round(arms)
        self._slots_left -= len(arms)
        self._plan, self._has_samples = None, True
        message = policy.message(rewards.copy() if self._is_checked else rewards)
        if message is not None:
            self._send(message)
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
        self._sent = None
        self.steps += 1
        self.host.message_counts.rounds += 1
        return True

    def awaited(self) -> list[Channel]:
        if self._sent is None:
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

    def position(self) -> tuple[Any, Any]:
        state, rest = self._policy_position()
        return (self._slots_left, self._has_samples, self._plan, self._sent, state), rest

    def restore(self, position: Any, rest: Any) -> None:
        self._slots_left, self._has_samples, self._plan, sent, state = position
        self._sent = None if sent is None else msgspec.convert(sent, self.bodies)
        self._restore_policy(state, rest)

    def _policy_position(self) -> tuple[Any, Any]:
        return attributes(self.policy), None

    def _restore_policy(self, state: Any, rest: Any) -> None:
        vars(self.policy).update(state)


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
