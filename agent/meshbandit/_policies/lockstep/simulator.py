"""Simulates a lockstep policy: the very class that an agent runs, on (agents, trials, arms)."""

from collections.abc import Mapping

import numpy as np

from meshbandit._base import RunError
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import ChangingLinks, Decisions, Job, NeighbourLinks, Trial
from meshbandit._policies.lockstep.checks import check_plan, checked_message, checked_outbox
from meshbandit._policies.lockstep.contexts import batch_context
from meshbandit._policies.lockstep.exchange import Exchange
from meshbandit._policies.lockstep.outbox import Outbox, Received
from meshbandit._policies.lockstep.policy import MakePolicy
from meshbandit._policies.lockstep.round_clocks import PacedClock, SlotClock
from meshbandit._policies.lockstep.traffic import Traffic, bytes_of
from meshbandit._policies.lockstep.usage import Usage
from meshbandit._policies.lockstep.views import view_of
from meshbandit._results import combine
from meshbandit._stats import Flags, Floats, Integers


def simulate_lockstep(job: Job, trials: range, make: MakePolicy, is_checked: bool) -> list[Trial]:
    return _Batch(job, trials, make, is_checked).run()


class _Batch:
    """Some trials, played together until the last has ended."""

    def __init__(self, job: Job, trials: range, make: MakePolicy, is_checked: bool) -> None:
        assert job.mixing is not None
        self._count, self._is_checked = len(trials), is_checked
        context = batch_context(job, np.array(trials))
        self._policy = policy = make(context, job.policy, job.consensus_error, 1.0)
        self._exchange = Exchange(job.graph, job.mixing, len(trials))
        self._usage, self._traffic = Usage(job, trials), Traffic(job.graph, len(trials))
        self._links = NeighbourLinks(job, trials)
        self._changes = ChangingLinks(job, trials) if job.link_up < 1 and job.agents > 1 else None
        is_paced = job.is_paced or self._links.take_time
        self._paced = PacedClock(job, self._usage, policy) if is_paced else None
        self._clock = self._paced or SlotClock(job, self._usage, policy)
        self._results: dict[int, Trial] = {}
        self._rounds, self._has_samples = 0, False

    def run(self) -> list[Trial]:
        policy, usage, clock, followed = self._policy, self._usage, self._clock, None
        while len(self._results) < self._count:
            plan = policy.plan()
            if self._is_checked:
                check_plan(policy, plan)
            if plan is not followed or self._is_checked:  # A user's plan may change in place.
                usage.follow(followed := plan)
                if not usage.is_even:
                    name = type(policy).__name__
                    raise RunError(f"{name}.plan must give all agents equally many pulls")
            if (ending := clock.book_round()) is not None:
                self._close(ending)
                if len(self._results) == self._count:
                    break
            message, self._has_samples = policy.message(usage.take(clock.is_active)), True
            if message is not None:
                policy.merge(self._carry(message))
        return [self._results[trial] for trial in range(self._count)]

    def _carry(self, message: Mapping[str, Floats] | Outbox) -> Exchange | Received:
        """Count and deliver a round's messages, and let pass the time that they take."""
        policy, exchange, traffic = self._policy, self._exchange, self._traffic
        present = exchange.present = self._changes.next_round() if self._changes else None
        inbox: Exchange | Received = exchange
        size: int | Integers
        spoken: Flags | bool = True  # By trial and arc.
        if isinstance(message, Outbox):
            fields, to = checked_outbox(policy, message)
            to, size = to if present is None else to & exchange.reachable(), bytes_of(fields)
            is_one_send = all(values.ndim == to.ndim for values in message.fields.values())
            traffic.address(to, size, is_one_send=is_one_send)
            inbox, spoken = (
                exchange.deliver(fields, to),
                self._links.take_time and exchange.by_arc(to),
            )
        else:
            exchange.message = checked_message(policy, message) if self._is_checked else message
            size = policy._message_bytes(message)
            if present is None:
                traffic.broadcast(size)
            else:
                traffic.broadcast_over(present, size)
                spoken = present.T
        self._rounds += 1
        if self._paced and self._links.take_time:
            wait = self._links.exchange(spoken, size)
            if (late := self._paced.book_wait(wait)) is not None:
                self._close(late)
        return inbox

    def _close(self, ending: Flags) -> None:
        policy, clock, links = self._policy, self._clock, self._links
        leaders, means, intervals = policy.leader(), policy.estimates(), policy.intervals()
        left_at = clock.timed(policy.eliminated())
        totals = self._traffic.totals() + [links.resends, links.resends, links.resent_bytes]  # noqa: RUF005

        def view(*at: int) -> Estimates:
            low, high = (intervals[0][at], intervals[1][at]) if intervals else (None, None)
            return view_of(int(leaders[at]), means[at], low, high, left_at[at])

        for trial in np.flatnonzero(ending).tolist():
            views = [view(site, trial) for site in range(len(leaders)) if self._has_samples]
            regret, pulls = clock.close(trial, leaders[:, trial])
            sends, messages, size = totals[:, trial].tolist()
            self._results[trial] = Trial(
                combine(views),
                policy.error_bound(),
                regret,
                pulls,
                self._rounds,
                sends,
                messages,
                ran_out=bool(clock.ran_out[trial]),
                bytes=size,
                decisions=Decisions.if_apart(views),
            )
