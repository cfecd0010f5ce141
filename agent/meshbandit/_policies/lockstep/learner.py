"""Runs a lockstep policy at one site: pull, send, wait for the neighbours, merge."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from meshbandit._base import RunError, limits
from meshbandit._mesh.links import Channel
from meshbandit._mesh.messages import Body, Estimates, round_type
from meshbandit._policies.learning import Host, Learner, Snapshot
from meshbandit._policies.lockstep.checks import check_plan, checked_message, checked_outbox
from meshbandit._policies.lockstep.neighbourhood import Neighbourhood
from meshbandit._policies.lockstep.outbox import Outbox, places_of
from meshbandit._policies.lockstep.policy import Context, MakePolicy, Pulls, policy_streams
from meshbandit._policies.lockstep.views import view_of
from meshbandit._serving import Source
from meshbandit._stats import Floats, Integers
from meshbandit._storage import Schema, dumps, read_schema

RoundPhase = Literal["planning", "sampling", "merging"]
"""Where a round stands. It goes through these in order, and skips merging if it sends nothing.

It awaits the plan's rewards while sampling, and the neighbours' messages while merging.
"""


class _StoredRound(Schema, omit_defaults=True):
    """A ``LockstepLearner`` in the journal."""

    phase: RoundPhase
    slots_left: int
    has_samples: bool
    policy: Any  # By the policy's own schema.
    plan: list[int] | None = None  # While sampling.
    sent: Any = None  # While merging: the agent's own message.
    is_addressed: bool = False  # That was an outbox, and ``sent`` gives only its widths.
    is_counts: bool = False  # The plan was given as ``Pulls``.
    taken: list[float] | None = None  # What has come so far, of a plan that repeats an arm.


class LockstepLearner(Learner):
    """Drives one agent's lockstep policy, a round at a time."""

    def __init__(
        self, host: Host, source: Source, make: MakePolicy, is_checked: bool = False
    ) -> None:
        super().__init__(host)
        self.source = source
        config, assignment = host.config, host.assignment
        self._slots_left = host.pull_counter.horizon - assignment.start_slot
        own, shared = policy_streams(config.seed, np.array(0), np.array(assignment.rank))
        edges = np.array(assignment.edges, np.int64).reshape(-1, 2)
        context = Context(
            shape=(),
            agents=assignment.agents,
            arms=len(config.arms),
            horizon=config.horizon,
            diameter=assignment.diameter,
            lambda2=assignment.lambda2,
            site=np.array(assignment.rank),
            degree=np.array(len(assignment.hears_from)),
            edges=edges,
            # Only in a directed graph is a site on more edges than it sends along.
            directed=bool(np.count_nonzero(edges == assignment.rank) > len(assignment.sends_to)),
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
        self._inbox = Neighbourhood(assignment.weights, context)
        self._phase: RoundPhase = "planning"
        self._has_samples = False
        self._follow(np.zeros(0, np.int64))
        self._sent, self._is_addressed = Body(), False

    def advance(self) -> bool:
        has_merged = self._phase == "merging"
        if has_merged and not self._merge():
            return False
        for channel in self._out:
            if len(channel.outbox) >= limits.UNACKNOWLEDGED_MESSAGES:
                return has_merged
        if self._phase == "sampling":
            return self._pull()
        plan = self.policy.plan()
        if self._is_checked:
            check_plan(self.policy, plan)
        if plan is not self._plan or self._is_checked:  # A user's plan may change in place.
            self._follow(plan)
        self._phase = "sampling"
        self._pull()
        return True

    def _follow(self, plan: Integers | Pulls) -> None:
        self._plan = plan
        # Its pulls without the places that it leaves empty or, from counts, each of its arms once.
        self._arms = np.flatnonzero(plan.counts) if isinstance(plan, Pulls) else plan[plan >= 0]
        self._distinct: list[int] = list(dict.fromkeys(self._arms.tolist()))
        self._taken: list[float] = []
        self._slots = int(plan.counts.sum()) if isinstance(plan, Pulls) else len(self._arms)

    def _pull(self) -> bool:
        plan, counter = self._plan, self.host.pull_counter
        fits, earlier = 0 < self._slots <= self._slots_left, len(self._taken)
        rewards = self._rewards() if fits else None
        if fits and rewards is None:
            return len(self._taken) > earlier
        if isinstance(plan, Pulls):
            counter.pull_batch(plan.counts.astype(np.int64))
        else:
            counter.pull_round(self._arms if fits else self._arms[: self._slots_left])
        if rewards is None:
            self.finished = True
            return True
        self._slots_left -= self._slots
        self._has_samples = True
        message = self.policy.message(rewards.copy() if self._is_checked else rewards)
        if message is None:
            self._phase = "planning"
            return True
        self._is_addressed = isinstance(message, Outbox)
        if isinstance(message, Outbox):
            self._send_outbox(message)
        else:
            self._send(message)
        self._phase = "merging"
        return True

    def _rewards(self) -> Floats | None:
        """Those of the whole plan, once the source has them."""
        plan, arms = self._plan, self._arms
        if isinstance(plan, Pulls):
            totals = self.source.totals(plan.counts.astype(np.int64))
            return None if totals is None else totals.sums
        given = self.source.each(arms) if len(self._distinct) == len(arms) else self._in_passes()
        if given is None or len(arms) == len(plan):
            return given
        rewards = np.zeros(len(plan))
        rewards[plan >= 0] = given
        return rewards

    def _in_passes(self) -> Floats | None:
        """A source gives one sample of an arm at a time: so first each arm's first, and so on."""
        passes = places_of(self._arms)
        order = np.argsort(passes, kind="stable")
        ends = np.cumsum(np.bincount(passes))
        for end in ends[ends > len(self._taken)].tolist():
            given = self.source.each(self._arms[order[len(self._taken) : end]])
            if given is None:
                return None
            self._taken += given.tolist()
        rewards = np.zeros(len(order))
        rewards[order] = self._taken
        return rewards

    def _send(self, message: Mapping[str, Floats]) -> None:
        if self._is_checked:
            message = checked_message(self.policy, message)
        self._sent = self.bodies(**{name: values.tolist() for name, values in message.items()})
        self.host.post(self._out, self._sent)

    def _send_outbox(self, outbox: Outbox) -> None:
        fields, to = checked_outbox(self.policy, outbox)

        def body(place: int) -> Body:
            rows = {name: values[place % len(values)].tolist() for name, values in fields.items()}
            made: Body = self.bodies(**rows)
            return made

        places = np.flatnonzero(to).tolist()
        if all(np.ndim(values) == 1 for values in outbox.fields.values()):
            self.host.post([self._out[place] for place in places], body(0))
        else:
            for place in places:
                self.host.post([self._out[place]], body(place))
        untold = [channel for place, channel in enumerate(self._out) if not to[place]]
        if untold:
            counts = self.host.message_counts
            before = counts.sends, counts.messages, counts.bytes
            self.host.post(untold, self.bodies([]))  # No values: do not wait for this agent.
            counts.sends, counts.messages, counts.bytes = before  # They only keep rounds in step.
            counts.acknowledgements += len(untold)
        # There is no one message of the agent's own. This one, of the least values allowed, only
        # records the fields' widths, against which the neighbours' messages are checked.
        least = {name: max(self.policy.fields[name][0], -1e300) for name in fields}
        self._sent = self.bodies(
            **{name: [least[name]] * fields[name].shape[-1] for name in fields}
        )

    def _merge(self) -> bool:
        sent = self._sent
        messages = [astuple(sent)]
        for channel in self._in:
            body = channel.inbox.get(channel.consumed + 1)
            if body is None:
                return False
            messages.append(astuple(body))
        if self._is_addressed:  # A neighbour that is silent toward this agent sends no values.
            messages[1:] = [each if each[0] else (None,) * len(each) for each in messages[1:]]
        columns = {}
        for name, rows in zip(sent.__struct_fields__, zip(*messages)):  # noqa: B905
            if rows.count(None) < len(rows):
                width = len(rows[0] or messages[0][0])
                for row in rows:
                    if row is not None and len(row) != width:
                        reason = f"sent {len(row)} values, not {width}"
                        self.host.reject(self._in[rows.index(row) - 1], reason)
                        return False
                columns[name] = rows
        for channel in self._in:
            channel.consume()
        self._inbox.columns = columns
        if self._is_addressed:
            self.policy.merge(self._inbox.received())
        else:
            self.policy.merge(self._inbox)
        self._phase = "planning"
        self.steps += 1
        self.host.message_counts.rounds += 1
        return True

    def awaited(self) -> list[Channel]:
        if self._phase != "merging":
            return [
                channel
                for channel in self._out
                if len(channel.outbox) >= limits.UNACKNOWLEDGED_MESSAGES
            ]
        awaited = []
        for channel in self._in:
            if channel.consumed + 1 not in channel.inbox:
                if channel.last_message == channel.consumed:
                    raise RunError(
                        "the policy ended at a neighbour but not here: all must end together"
                    )
                awaited.append(channel)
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
        return int(self.policy.leader()) if self._has_samples else None, self._distinct

    def error_bound(self) -> float | None:
        return self.policy.error_bound()

    def describe(self, body: Body) -> dict[str, Any]:
        return {"round": self.steps + 1, **msgspec.structs.asdict(body)}

    def snapshot(self) -> Snapshot:
        often, seldom = self.policy._to_journal()
        state = _StoredRound(self._phase, self._slots_left, self._has_samples, often)
        if self._phase == "sampling":
            plan = self._plan
            state.plan = (plan.counts if isinstance(plan, Pulls) else plan).tolist()
            state.is_counts, state.taken = isinstance(plan, Pulls), self._taken or None
        elif self._phase == "merging":
            state.sent, state.is_addressed = self._sent, self._is_addressed
        return Snapshot(dumps(state), None if seldom is None else dumps(seldom))

    def restore(self, snapshot: Snapshot) -> None:
        state = read_schema(snapshot.often, _StoredRound)
        self.policy._from_journal(state.policy, snapshot.seldom)
        self._phase, self._slots_left = state.phase, state.slots_left
        self._has_samples = state.has_samples
        if state.phase == "sampling":
            plan = np.array(state.plan, np.int64)
            self._follow(Pulls(plan) if state.is_counts else plan)
            self._taken = state.taken or []
        elif state.phase == "merging":
            self._sent = read_schema(state.sent, self.bodies)
            self._is_addressed = state.is_addressed
