"""Simulates a lockstep policy: the very class that an agent runs, on (agents, trials, arms)."""

import numpy as np

from meshbandit._base import RunError
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Job, NeighbourLinks, Trial
from meshbandit._policies.lockstep.checks import check_message, check_plan, checked_outbox
from meshbandit._policies.lockstep.contexts import batch_context
from meshbandit._policies.lockstep.exchange import Exchange
from meshbandit._policies.lockstep.learner import view_of
from meshbandit._policies.lockstep.outbox import Outbox, Received
from meshbandit._policies.lockstep.policy import MakePolicy, Policy
from meshbandit._policies.lockstep.round_clocks import PacedClock, SlotClock, Usage
from meshbandit._results import combine
from meshbandit._stats import Flags, Floats, Purpose, streams


def simulate_lockstep(job: Job, trials: range, make: MakePolicy, is_checked: bool) -> list[Trial]:
    assert job.mixing is not None
    numbers, sites = np.array(trials), np.arange(job.agents)[:, None]
    policy = make(batch_context(job, numbers), job.policy, job.consensus_error, 1.0)
    exchange, usage = Exchange(job.graph, job.mixing), Usage(job.agents, len(trials), job.arms)
    links = NeighbourLinks(job, trials)
    paced = PacedClock(job, usage, policy) if job.is_paced or links.take_time else None
    clock = paced or SlotClock(job, usage, policy)
    every_stream = streams(
        job.seed, Purpose.REWARD, numbers[:, None], sites[..., None], np.arange(job.arms + 1)
    ).ravel()
    results: dict[int, Trial] = {}
    rounds, broadcasts, has_samples = 0, 0, False
    addressed_sends, addressed_messages = np.zeros((2, len(trials)), np.int64)

    def close(ending: Flags) -> None:
        views, leaders = _views(policy, ending) if has_samples else {}, policy.leader()
        for trial in np.flatnonzero(ending).tolist():
            regret, pulls = clock.close(trial, leaders[:, trial])
            view, resends = clock.timed(trial, views.get(trial)), int(links.resends[trial])
            sends = broadcasts * job.agents * (job.agents > 1) + int(addressed_sends[trial])
            messages = broadcasts * len(job.graph.arcs) + int(addressed_messages[trial])
            results[trial] = Trial(
                view,
                policy.error_bound(),
                regret,
                pulls,
                rounds,
                sends + resends,
                messages + resends,
                ran_out=bool(clock.ran_out[trial]),
            )

    while len(results) < len(trials):
        plan = policy.plan()
        if plan is not usage.plan or is_checked:
            if is_checked:
                check_plan(policy, plan)
            usage.follow(plan.copy() if is_checked else plan)
            if is_checked and (usage.pulled.sum(axis=-1) != usage.size).any():
                raise RunError(
                    f"{type(policy).__name__}.plan must give all agents equally many pulls"
                )
            cells = sites[..., None] * job.arms + np.maximum(plan, 0)
            stream = every_stream[usage.places]
        if (ending := clock.book_round()) is not None:
            close(ending)
            if len(results) == len(trials):
                break
        rewards = job.rewards.single(cells, stream, usage.next_round())
        message, has_samples = (
            policy.message(rewards * usage.pulled if is_checked else rewards),
            True,
        )
        if message is None:
            continue
        inbox: Exchange | Received = exchange
        spoken: Flags | bool = True
        if isinstance(message, Outbox):
            fields, to = checked_outbox(policy, message)
            inbox, spoken = exchange.deliver(fields, to)
            is_one_send = all(np.ndim(values) == to.ndim for values in message.fields.values())
            addressed_sends += (to.any(axis=-1) if is_one_send else to.sum(axis=-1)).sum(axis=0)
            addressed_messages += to.sum(axis=(0, 2))
        else:
            if is_checked:
                check_message(policy, message)
            exchange.message = message
            broadcasts += 1
        rounds += 1
        if paced and links.take_time:
            late = paced.book_wait(links.exchange(spoken))
            if late is not None:
                close(late)
        policy.merge(inbox)
    return [results[trial] for trial in range(len(trials))]


def _views(policy: Policy, trials: Flags) -> dict[int, Estimates | None]:
    leaders, means, left_at = policy.leader(), policy.estimates(), policy.eliminated()
    intervals = policy.intervals()

    def view(at: tuple[int, int]) -> Estimates:
        low: Floats | None = intervals[0][at] if intervals else None
        return view_of(
            int(leaders[at]), means[at], low, intervals[1][at] if intervals else None, left_at[at]
        )

    return {
        trial: combine([view((site, trial)) for site in range(len(leaders))])
        for trial in np.flatnonzero(trials).tolist()
    }
