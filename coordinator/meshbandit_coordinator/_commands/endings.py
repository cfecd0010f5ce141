"""Ends an experiment, and completes its result when a site that missed the end is back."""

from typing import Any

from meshbandit._base import RunError, listing
from meshbandit._results import (
    Answer,
    Basis,
    Counts,
    Coverage,
    Wording,
    from_json,
    idle_metrics,
    verdict_of,
)
from meshbandit_coordinator._commands.tasks import CommandContext, Steps
from meshbandit_coordinator._membership import AgentRecord, LateCounts, MeshExperiment, Outcome

_ASK_AGAIN_SECONDS = 3.0


def conclude(context: CommandContext, experiment: MeshExperiment) -> Steps[None]:
    """Gather a closing experiment's final counts, write its result, and only then forget them."""
    poll = yield from context.poll()
    if experiment.record.chosen_arm is None:  # A stored ending may have left the arm open.
        config, certified = experiment.config, experiment.certified_arm()
        first = next(arm for arm in range(len(config.arms)) if arm not in config.retired)
        experiment.record.chosen_arm = first if certified is None else certified
    lacking = context.session.lacking(experiment, poll.answered)
    everyone = context.session.agents.admissions.agents if context.mesh.record.has_started else {}
    awaited = [each.identity for each in _owing(context, experiment, list(everyone))]
    late = LateCounts(awaited, list(lacking), context.now)
    try:
        _write_and_end(context, experiment, experiment.record.chosen_arm, lacking, late)
    except RunError as error:
        experiment.write_failure = str(error)
        raise


def fetch_late_counts(context: CommandContext, experiment: MeshExperiment) -> Steps[None]:
    """Ask each agent that missed the end for its counts, once it has been heard from again."""
    agents = context.session.agents
    while (late := experiment.record.late) is not None:
        owing = _owing(context, experiment, late.awaited)
        back = {each.site for each in owing if each.site is not None and agents.is_up_to_date(each)}
        if back:
            yield from context.poll(back)
        add_late_counts(context, experiment)
        yield from context.pause(_ASK_AGAIN_SECONDS)


def add_late_counts(context: CommandContext, experiment: MeshExperiment) -> None:
    """Write the result again if an awaited agent has handed in its counts, or never will."""
    late, serve = experiment.record.late, experiment.config.serve
    if late is None or serve is None:
        return
    awaited = [each.identity for each in _owing(context, experiment, late.awaited)]
    if awaited != late.awaited:
        # A site that has joined since the end has no counts, and is not lacking for that.
        reasons = context.session.lacking(experiment, set())
        lacking = {site: reasons[site] for site in late.incomplete_sites if site in reasons}
        late = LateCounts(awaited, list(lacking), late.ended_at)
        _write_and_end(context, experiment, serve, lacking, late)


def _owing(
    context: CommandContext, experiment: MeshExperiment, identities: list[bytes]
) -> list[AgentRecord]:
    """Those of some agents that still serve a site, and have not handed in final counts."""
    admitted, sites = context.session.agents.admissions.agents, context.mesh.record.sites
    return [
        agent
        for agent in map(admitted.get, identities)
        if agent is not None
        and agent.site is not None
        and sites[agent.site].membership != "removed"
        and not experiment.has_final_report_of(agent.site)
    ]


def _write_and_end(
    context: CommandContext,
    experiment: MeshExperiment,
    serve: int,
    lacking: dict[str, str],
    late: LateCounts,
) -> None:
    collected = context.results.write(context.mesh, experiment, Outcome("complete"), lacking)
    experiment.end(serve, overview(experiment, collected.summary), late)
    context.mesh.revise()


def overview(experiment: MeshExperiment, summary: dict[str, Any]) -> dict[str, Any]:
    """An experiment's row of ``experiment list``."""
    answer, counts = from_json(summary, Answer), from_json(summary, Counts)
    served: int | None = sum(each.served for each in (counts.rewards or {}).values())
    if experiment.config.private:
        served = from_json(summary, Coverage).served_requests if answer.comparison else None
    wording = Wording(answer, from_json(summary, Basis), status=summary["status"])
    verdict = verdict_of(wording)[1] if wording.is_for_a_launch else wording.headline()
    if stopped := answer.decision.harmful:
        verdict += f"; {listing(stopped, 2)} stopped as harmful"
    if answer.decided and (idle := idle_metrics(wording)):
        verdict += f"; but {listing(idle, 2)} had no events"
    return {
        "verdict": verdict,
        "policy": answer.policy,
        "leader": answer.best_arm,
        "decided": answer.decided,
        "requests": answer.requests,
        "served": served,
    }
