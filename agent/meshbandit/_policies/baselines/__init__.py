"""Policies to compare with: the three that the paper measures itself against, and a yardstick."""

from dataclasses import replace

from meshbandit._policies import Description
from meshbandit._policies.baselines.central import CentralOptions, simulate_central
from meshbandit._policies.baselines.policies import DisUcb, Dpe2, GossipUcb
from meshbandit._policies.description import Needs, Parameters, Simulator
from meshbandit._policies.lockstep import Policy, describe_lockstep

__all__ = ["DESCRIPTIONS"]


def _baseline(
    name: str, kind: type[Policy], *, edges: bool = False, alike_sites: bool = False
) -> Description:
    described = describe_lockstep(name, lambda context, *_: kind(context))
    needs = Needs(mixing=True, undirected=True, edges=edges, alike_sites=alike_sites)
    return replace(described, needs=needs)


DESCRIPTIONS = (
    _baseline("gossip-ucb", GossipUcb, edges=True),
    _baseline("dis-ucb", DisUcb),
    _baseline("dpe2", Dpe2, alike_sites=True),
    Description(
        name="central",
        learner=None,
        simulator=Simulator(
            simulate_central, lambda job: max(64, job.agents) * job.arms, takes_changing_graph=True
        ),
        parameters=Parameters(options=CentralOptions),
        needs=Needs(bounded_rewards=lambda settings: settings.options.get("sampler") == "coins"),
    ),
)
