"""What a live agent says about one experiment, and about the mesh."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from meshbandit._base import counted, listing, quoted
from meshbandit._results import (
    NO_FINDINGS,
    ExperimentStatus,
    Learned,
    LiveStatus,
    NeighbourStatus,
    OwnEvidence,
    Setup,
    answer_of,
    as_json,
    counts_of,
    site_means,
    site_requests,
)
from meshbandit._results.alarms import Alarm, arms_by_kind, equal_weights_warning
from meshbandit._site.core.phases import Phase
from meshbandit._site.core.site_core import SiteCore
from meshbandit._site.core.tracked import TrackedExperiment

_SILENT_PINGS = 3
_ENOUGH_CHOICES, _NOTABLY_UNUSED = 1_000, 0.9
_STATUS_OF_PHASE = {
    Phase.LEFT_OUT: "evicted",
    Phase.FAILED: "failed",
    Phase.CLOSED: "ending",
    Phase.ENDED: "complete",
}


def live_status(
    core: SiteCore, experiment: TrackedExperiment | None, failure: Exception | None, now: float
) -> dict[str, Any]:
    """A ``LiveStatus`` as JSON data. With no experiment, only what concerns the site."""
    return as_json(read_status(core, experiment, failure, now)())


def read_status(
    core: SiteCore, experiment: TrackedExperiment | None, failure: Exception | None, now: float
) -> Callable[[], LiveStatus]:
    """Copy what the status needs. The function then builds it, while the core may move on.

    Building takes far longer with many arms, and no choice should wait for that.
    """
    experiments = core.experiments
    assert experiments is not None
    links, sites = experiments.links, experiments.mesh.sites
    silent = links.silent(now, _SILENT_PINGS * links.ping_seconds)
    is_linked = not (core.released or failure)
    warnings = [str(failure)] if failure else []
    warnings += _site_warnings(core)
    status = LiveStatus(
        status=_status(core, experiment, failure),
        site=core.site_name,
        experiments=list(experiments.by_name),
        lost_writes=core.record.lost_writes,
        unmatched_events=dict(experiments.visits.unmatched),
        ignored_tickets=dict(experiments.visits.ignored_tickets),
        neighbours={
            sites[site]: NeighbourStatus(
                connected=is_linked and neighbour.has_greeted and site not in silent,
                silent_seconds=round(now - neighbour.heard_at, 1),
            )
            for site, neighbour in links.neighbours.items()
        },
        experiment=None,
        warnings=warnings,
    )
    if experiment is None:
        return lambda: status
    waiting = ([], None) if failure else _waiting_for(core, experiment, silent)
    build = _read_experiment(experiment, waiting, now)
    find_alarms = experiment.read_alarms(core.site_name)
    other_alarms = _decision_log_alarms(experiment) + _shared_key_alarms(experiment)
    other_warnings = _experiment_warnings(core, experiment)

    def whole() -> LiveStatus:
        alarms = find_alarms() + other_alarms
        texts = [*warnings, *(alarm.text for alarm in alarms), *other_warnings]
        return replace(status, experiment=build(alarms), warnings=texts)

    return whole


def _status(core: SiteCore, experiment: TrackedExperiment | None, failure: Exception | None) -> str:
    if failure:
        return "failed"
    if core.released:
        return core.released.status
    if core.record.membership in ("evicted", "removed"):
        return core.record.membership
    return _STATUS_OF_PHASE.get(experiment.phase, "running") if experiment else "running"


def _read_experiment(
    experiment: TrackedExperiment, waiting: tuple[list[str], str | None], now: float
) -> Callable[[list[Alarm]], ExperimentStatus]:
    config, host, tracker = experiment.config, experiment.host, experiment.tracker
    setup, report = Setup.of(config, experiment.mesh.sites), experiment.report()
    bound = host.learner.error_bound() if host else None
    learned = Learned.of(
        experiment.estimates(),
        (report.findings or NO_FINDINGS) if report.site_findings else None,
        min(1.0, host.assignment.earlier_error + bound) if host and bound else None,
        [report.slot] * (host.assignment.agents if host else 0),
    )
    newest = host.evidence_time() if host else None
    counts, own, served = (
        tracker.counts.with_arms(len(config.arms)),
        report.site_findings,
        tracker.serial,
    )
    own_site = {setup.sites[host.assignment.site]: own} if host else {}
    status_with = partial(
        ExperimentStatus,
        experiment=config.name,
        epoch=host.assignment.epoch if host else None,
        rounds=host.message_counts.rounds if host else 0,
        evidence_age_seconds=round(max(0.0, now - (newest or experiment.started_at)), 1),
        waiting_for_sites=waiting[0],
        waiting_for=waiting[1],
        choices=tracker.serial,
        counted=sum(counts.counted),
        uncounted=tracker.serial - sum(counts.counted) - tracker.pending,
        pending=tracker.pending,
        keys=tracker.keys,
        held_out=experiment.held_out,
        shared_keys=experiment.shared_keys.shares(),
        reward_window=tracker.window_seconds,
        sticky_for=tracker.sticky_seconds,
    )
    return lambda alarms: status_with(
        answer=answer_of(setup, learned, own_site),
        counts=counts_of(counts, config.arms),
        own_evidence=None
        if own is None
        else OwnEvidence(
            requests_here=site_requests(own, served), means_here=site_means(setup, own)
        ),
        alarms=arms_by_kind(alarms),
    )


def _unused_traffic_warnings(experiment: TrackedExperiment) -> list[str]:
    """A policy that takes as many samples from every site leaves most of a busy one's unused."""
    host, tracker, config = experiment.host, experiment.tracker, experiment.config
    if host is None or config.weights == "traffic" or not experiment.is_learning:
        return []
    unused = 1 - host.pull_counter.slot / max(tracker.serial, 1)
    is_held_up = host.blockers() != [host.assignment.site]
    if tracker.serial < _ENOUGH_CHOICES or unused < _NOTABLY_UNUSED or not is_held_up:
        return []
    return [equal_weights_warning(config.policy.name, unused, "this site's")]


def _decision_log_alarms(experiment: TrackedExperiment) -> list[Alarm]:
    outbox = experiment.tracker.outbox
    lost = outbox.dropped and f"{counted(outbox.dropped, 'line')} could not be kept, and are lost"
    return [
        Alarm("decision_log", (), f"--decision-log: {text}")
        for text in (outbox.error, lost)
        if text
    ]


def _shared_key_alarms(experiment: TrackedExperiment) -> list[Alarm]:
    """They are in the status alone, since a key must not reach the log or the coordinator."""
    return [
        Alarm(
            "shared_key",
            (),
            f"the key {quoted(key)} has {share:.0%} of the recent requests here. If many visitors"
            " share it, they all get one arm and count as one. Give each a key of their own",
        )
        for key, share in experiment.shared_keys.shares().items()
    ]


def _site_warnings(core: SiteCore) -> list[str]:
    lost = core.record.lost_writes
    rollback = f"this site's journal has lost {counted(lost, 'write')}, and any counts in them"
    return [text for text in (core.refusal, lost and rollback) if text]


def _experiment_warnings(core: SiteCore, experiment: TrackedExperiment) -> list[str]:
    warnings = _unused_traffic_warnings(experiment) + experiment.warnings()
    if experiment.phase is Phase.FAILED:
        warnings.append(f"this site learns no more: {experiment.failure}")
    if experiment.phase is Phase.LEFT_OUT and not core.released:
        evicted = "this site was evicted, and serves from what it had learned by then"
        is_member = core.record.membership == "member"
        warnings.append(f"{evicted}; `meshbandit site add` takes it back" if is_member else evicted)
    return warnings


def _waiting_for(
    core: SiteCore, experiment: TrackedExperiment, silent: list[int]
) -> tuple[list[str], str | None]:
    host, tracker, names = experiment.host, experiment.tracker, experiment.mesh.sites
    if experiment.phase is Phase.WAITING:
        return [], f"the other sites to join ({core.joined} of {len(names)} joined)"
    if host is None or not experiment.is_learning:
        return [], None
    own, silent = host.assignment.site, [site for site in silent if site in host.channels]
    # What a silent neighbour last said about a third site is stale, and it is itself the obstacle.
    others = [names[site] for site in silent or host.blockers() if site != own]
    owed = {"choice": tracker.sampler.owed(), "reward": tracker.sampler.awaited()}
    needs = [f"{counted(count, f'more {what}')} here" for what, count in owed.items() if count]
    sites = [names[own], *others] if needs else others
    if others:
        needs.append(f"{'contact with' if silent else 'samples from'} {listing(others)}")
    return sites, " and ".join(needs) or "the next plan"
