"""Turns a problem and one of its policies into the plain value that a simulator takes."""

from meshbandit._config import PolicySettings
from meshbandit._policies import Job
from meshbandit._serving import Rewards
from meshbandit._site.plugins import find_policy
from meshbandit_coordinator._membership import consensus_error
from meshbandit_coordinator._scenario import Problem


def job_of(problem: Problem, policy: PolicySettings) -> Job:
    mesh, simulation, table = problem.scenario.mesh, problem.scenario.simulation, problem.table
    assert table is not None
    draw = problem.draw_for(policy)
    site_means, table = table.means, table.played(draw)
    mixing = problem.mixing(policy) if find_policy(policy).needs.mixing else None
    _ = problem.graph.centre  # Cached now, so that no worker has to find it again.
    return Job(
        policy=policy,
        graph=problem.graph,
        mixing=mixing,
        consensus_error=consensus_error(mixing, policy) if mixing else 0.0,
        rewards=Rewards(draw, table.values, table.offsets, policy.sigma),
        means=problem.global_means,
        horizon=mesh.horizon,
        seed=mesh.seed,
        delay=simulation.delay,
        rates=problem.rates,
        drift=problem.drift,
        link_loss=simulation.link_loss,
        link_delay=simulation.link_delay,
        rule=simulation.rule or ("live" if simulation.delay or simulation.traffic > 1 else None),
        launch=problem.launch,
        link_up=simulation.link_up,
        personal=simulation.personal,
        site_means=site_means if simulation.personal else None,
        scale=problem.scale,
    )
