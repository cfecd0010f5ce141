"""Policies to compare with: the three that the paper measures itself against, and a yardstick."""

from dataclasses import replace

from meshbandit._policies import Description
from meshbandit._policies.baselines.central import CentralOptions, simulate_central
from meshbandit._policies.baselines.policies import DisUcb, Dpe2, GossipUcb
from meshbandit._policies.lockstep import Policy, describe_lockstep

__all__ = ["DESCRIPTIONS"]


def _baseline(name: str, kind: type[Policy]) -> Description:
    described = describe_lockstep(name, lambda context, *_: kind(context))
    return replace(described, needs_undirected=True)


DESCRIPTIONS = (
    replace(_baseline("gossip-ucb", GossipUcb), needs_edges=True),
    # Dis_UCB's own paper was not available.
    replace(_baseline("dis-ucb", DisUcb), remark="reconstruction"),
    replace(_baseline("dpe2", Dpe2), needs_alike_sites=True),
    Description(
        name="central",
        learner=None,
        simulate=simulate_central,
        trial_cells=lambda job: max(64, job.agents) * job.arms,
        options=CentralOptions,
        needs_bounded_rewards=lambda settings: settings.options.get("sampler") == "coins",
    ),
)
