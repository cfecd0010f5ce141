"""The context of a lockstep policy that stands for all agents at once."""

from dataclasses import replace

import numpy as np

from meshbandit._config import PolicySettings
from meshbandit._policies import Job, SimulatedGraph
from meshbandit._policies.lockstep.policy import Context, policy_streams
from meshbandit._stats import Integers


def whole_mesh(
    graph: SimulatedGraph,
    lambda2: float,
    policy: PolicySettings,
    arms: int,
    horizon: int,
    seed: int,
    trials: Integers,
) -> Context:
    agents = len(graph.sites)
    sites = np.arange(agents)[:, None]
    own, shared = policy_streams(seed, trials, sites)
    return Context(
        shape=(agents, len(trials)),
        agents=agents,
        arms=arms,
        horizon=horizon,
        diameter=graph.diameter,
        lambda2=lambda2,
        site=sites,
        degree=np.bincount(graph.arcs[:, 1], minlength=agents)[:, None],
        edges=graph.edges.copy(),
        directed=len(graph.arcs) == len(graph.edges) > 0,
        options=policy.options,
        sigma=policy.sigma,
        _own=own,
        _shared=shared,
    )


def batch_context(job: Job, trials: Integers) -> Context:
    assert job.mixing is not None
    context = whole_mesh(
        job.graph, job.mixing.lambda2, job.policy, job.arms, job.horizon, job.seed, trials
    )
    return replace(context, link_up=job.link_up, personal=job.personal)
