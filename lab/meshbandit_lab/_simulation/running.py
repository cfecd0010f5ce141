"""Checks that a problem can be simulated, and runs the trials of all its policies."""

from collections.abc import Iterator

from meshbandit._base import InputError, listing
from meshbandit._base.system import log
from meshbandit._policies import Trial
from meshbandit._serving import checkpoints
from meshbandit._site.plugins import find_policy, plugin_class
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._settings import flag
from meshbandit_lab._simulation.jobs import job_of
from meshbandit_lab._simulation.workers import run_trials

_WORKING_ARRAYS = 30  # Of sites × arms, in one worker's trial.


def trials_of(
    problem: Problem, workers: int | None, scheduler: str | None
) -> Iterator[tuple[str, dict[int, Trial]]]:
    """A policy's label and some of its trials by number, as they finish."""
    numbers = range(problem.scenario.simulation.trials)
    for label, policy in problem.policies.items():
        if (
            policy.is_custom
            and len(numbers) > 1
            and "batches_trials" not in vars(plugin_class(policy))
        ):
            log.info("%s runs a trial at a time; see batches_trials for a faster way", label)
    orders = {label: (job_of(problem, each), numbers) for label, each in problem.policies.items()}
    return run_trials(orders, workers, scheduler)


def check_simulable(problem: Problem, workers: int | None, scheduler: str | None) -> None:
    """Refuse what cannot be simulated, or would not fit into memory."""
    settings, policies = problem.scenario.simulation, problem.policies
    if problem.table is None:
        raise InputError("a simulation needs rewards: give --means or --rewards, not --arm-names")
    if workers is not None and (workers < 1 or scheduler is not None):
        raise InputError("--workers must be 1 or more, and is not used with --scheduler")
    for name, is_set in (("delay", settings.delay > 0), ("traffic", settings.traffic > 1)):
        for label, policy in policies.items():
            if is_set and not find_policy(policy).can.serve_live:
                raise InputError(f"{flag(name)} models live use, which {label} does not have")
    for label, policy in policies.items():
        if settings.link_up < 1 and not find_policy(policy).simulator.takes_changing_graph:
            raise InputError(
                f"--link-up takes links away, and {label} needs every link of its tree in every"
                " round; for messages that are lost and sent again, use --link-loss"
            )
    if settings.personal and settings.drift:
        raise InputError("--personal needs means that do not change, so it cannot go with --drift")
    if settings.rule and not any(
        find_policy(each).simulator.has_live_rule for each in policies.values()
    ):
        raise InputError(f"--rule is not used by {listing(policies)}, which learn alike either way")
    sites, arms = len(problem.sites), len(problem.arms)
    kept = (
        2
        * settings.trials
        * len(policies)
        * (len(checkpoints(problem.scenario.mesh.horizon)) + arms)
    )
    import psutil  # `check` does without it.

    needed, free = 8 * sites * (kept + _WORKING_ARRAYS * arms), psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{settings.trials:,} trials of {sites:,} sites and {arms:,} arms need about"
            f" {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free"
        )
