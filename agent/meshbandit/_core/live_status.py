"""What a live agent says about one experiment, and about the mesh."""

from typing import Any

from meshbandit._base import counted, listing
from meshbandit._core.experiment import Experiment, Phase
from meshbandit._core.site_core import SiteCore
from meshbandit._learning import (
    answer,
    bias_warnings,
    counts_by_arm,
    equal_request_facts,
    equal_weights_warning,
    findings_facts,
    request_counts,
    site_means,
)

_SILENT_PINGS = 3
_ENOUGH_CHOICES, _NOTABLY_UNUSED = 1_000, 0.9
_STATUS_OF_PHASE = {
    Phase.LEFT_OUT: "evicted",
    Phase.FAILED: "failed",
    Phase.CLOSED: "ending",
    Phase.ENDED: "complete",
}


def live_status(
    core: SiteCore, experiment: Experiment | None, failure: Exception | None, now: float
) -> dict[str, Any]:
    """With no experiment, only what concerns the mesh."""
    experiments, record = core.experiments, core.record
    assert experiments is not None
    links, sites = experiments.links, experiments.mesh.sites
    silent = links.silent(now, _SILENT_PINGS * links.ping_seconds)
    status = {
        "status": _status(core, experiment, failure),
        "site": record.name if record.site is None else sites[record.site],
        "experiments": list(experiments.by_name),
        "neighbours": {
            sites[site]: {
                "connected": neighbour.has_greeted
                and site not in silent
                and not (core.released or failure),
                "silent_seconds": round(now - neighbour.heard_at, 1),
            }
            for site, neighbour in links.neighbours.items()
        },
    }
    warnings = [str(failure)] if failure else []
    warnings += _site_warnings(core)
    if experiment is not None:
        awaited, text = ([], None) if failure else _waiting_for(core, experiment, silent)
        status |= _experiment_status(experiment)
        status |= {"waiting_for": text, "waiting_for_sites": awaited}
        warnings += _experiment_warnings(core, experiment)
    return status | {"warnings": warnings}


def _status(core: SiteCore, experiment: Experiment | None, failure: Exception | None) -> str:
    if failure:
        return "failed"
    if core.released:
        return core.released.status
    if core.record.membership in ("evicted", "removed"):
        return core.record.membership
    return _STATUS_OF_PHASE.get(experiment.phase, "running") if experiment else "running"


def _experiment_status(experiment: Experiment) -> dict[str, Any]:
    config, host, tracker = experiment.config, experiment.host, experiment.tracker
    assert tracker is not None
    bound = host.learner.error_bound() if host else None
    return {
        "experiment": config.name,
        "policy": config.policy.name,
        "epoch": host.assignment.epoch if host else None,
        "rounds": host.message_counts.rounds if host else 0,
        **answer(experiment.estimates(), config.arms, config.scale, config.weights),
        "error_bound": min(1.0, host.assignment.earlier_error + bound) if host and bound else None,
        "retired": [config.arms[arm] for arm in config.retired],
        "serving": None if config.serve is None else config.arms[config.serve],
        "choices": tracker.serial,
        "pending": tracker.pending,
        "rewards": counts_by_arm(tracker.counts, config.arms),
        "tolerance": config.policy.tolerance * config.scale.width,
        **_request_facts(experiment),
    }


def _request_facts(experiment: Experiment) -> dict[str, Any]:
    """Only a policy that draws arms at random has shares, gaps and counts of this site's own."""
    config, report = experiment.config, experiment.report()
    if report.site_findings is None or experiment.tracker is None:
        agents = experiment.host.assignment.agents if experiment.host else 0
        return equal_request_facts([report.slot] * agents, report.view)
    return {
        **findings_facts(report.findings, config.arms, config.scale),
        "requests_here": request_counts(report.site_findings, experiment.tracker.serial),
        "means_here": site_means(report.site_findings, config.arms, config.scale),
    }


def _unused_traffic_warnings(experiment: Experiment) -> list[str]:
    """A policy that takes as many samples from every site leaves most of a busy one's unused."""
    host, tracker, config = experiment.host, experiment.tracker, experiment.config
    if host is None or tracker is None or config.weights == "traffic" or not experiment.is_learning:
        return []
    unused = 1 - host.pull_counter.slot / max(tracker.serial, 1)
    is_held_up = host.blockers() != [host.assignment.site]
    if tracker.serial < _ENOUGH_CHOICES or unused < _NOTABLY_UNUSED or not is_held_up:
        return []
    return [equal_weights_warning(config.policy.name, unused, "this site's")]


def _site_warnings(core: SiteCore) -> list[str]:
    lost = core.record.lost_writes
    rollback = f"this site's journal has lost {counted(lost, 'write')}, and any counts in them"
    return [text for text in (core.refusal, lost and rollback) if text]


def _experiment_warnings(core: SiteCore, experiment: Experiment) -> list[str]:
    assert experiment.tracker is not None
    warnings = bias_warnings(
        experiment.tracker.counts, experiment.estimates(), experiment.config.arms
    )
    warnings += _unused_traffic_warnings(experiment)
    if experiment.active_host is not None:
        warnings += experiment.active_host.learner.warnings()
    if experiment.phase is Phase.FAILED:
        warnings.append(f"this site learns no more: {experiment.failure}")
    if experiment.phase is Phase.LEFT_OUT and not core.released:
        returns = (
            "`meshbandit site add` takes it back" if core.record.membership == "member" else ""
        )
        warnings.append(
            "this site was evicted, and serves from what it had learned by then"
            + f"; {returns}" * bool(returns)
        )
    return warnings


def _waiting_for(
    core: SiteCore, experiment: Experiment, silent: list[int]
) -> tuple[list[str], str | None]:
    host, tracker, names = experiment.host, experiment.tracker, experiment.mesh.sites
    assert tracker is not None
    if experiment.phase is Phase.WAITING:
        return [], f"the other sites to join ({core.joined} of {len(names)} joined)"
    if host is None or not experiment.is_learning:
        return [], None
    own, silent = host.assignment.site, [site for site in silent if site in host.channels]
    # What a silent neighbour last said about a third site is stale, and it is itself the obstacle.
    others = [names[site] for site in silent or host.blockers() if site != own]
    owed = {"choice": tracker.sampler.owed(), "reward": tracker.sampler.awaited()}
    needs = [f"{counted(count, f'more {what}')} here" for what, count in owed.items() if count]
    sites = [names[own]] * bool(needs) + others
    if others:
        needs.append(f"{'contact with' if silent else 'samples from'} {listing(others)}")
    return sites, " and ".join(needs) or "the next plan"
