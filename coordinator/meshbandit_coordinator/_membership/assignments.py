"""Cuts one epoch's topology, and the table, into the part that each agent is told."""

import numpy as np

from meshbandit._base import InputError
from meshbandit._config import PolicySettings
from meshbandit._inputs.tables import RewardTable
from meshbandit._mesh.messages import Assignment
from meshbandit._site.plugins import find_policy
from meshbandit_coordinator._graphs import Graph, Mixing, build_mixing
from meshbandit_coordinator._membership.records import Epoch
from meshbandit_coordinator._scenario import Problem


def consensus_error(mixing: Mixing, policy: PolicySettings) -> float:
    """c, for the settings that use it. It is costly on a large graph."""
    return mixing.consensus_error if find_policy(policy).needs.consensus_error(policy) else 0.0


def graph_facts(problem: Problem, policy: PolicySettings, graph: Graph) -> dict[str, float | None]:
    """A summary's ``graph``. λ₂ is None where no mixing weights can be found."""
    try:
        lambda2: float | None = round(_mixing(problem, policy, graph).lambda2, 6)
    except InputError:
        lambda2 = None
    return {"diameter": graph.diameter, "lambda2": lambda2, "edges": len(graph.edges)}


def lay_out(
    problem: Problem, policy: PolicySettings, epoch: Epoch, graph: Graph, error_share: float
) -> dict[int, Assignment]:
    """Each member's assignment, by site. ``graph`` numbers the members by their rank."""
    members = np.array(epoch.members)
    description = find_policy(policy)
    mixing = _mixing(problem, policy, graph) if description.needs.mixing else None
    report_to, verdict_from = graph.trees()
    senders, receivers = graph.arcs.T
    edges = [(a, b) for a, b in graph.edges.tolist()] if description.needs.edges else []
    assignments = {}
    for rank, site in enumerate(epoch.members):
        heard = senders[receivers == rank]
        row = None if mixing is None else mixing.row(rank)
        assignments[site] = Assignment(
            epoch=epoch.number,
            start_slot=epoch.start_slot,
            error_share=error_share,
            earlier_error=min(1.0, epoch.earlier_error),
            site=site,
            rank=rank,
            agents=len(members),
            diameter=graph.diameter,
            lambda2=0.0 if mixing is None else mixing.lambda2,
            consensus_error=0.0 if mixing is None else consensus_error(mixing, policy),
            sends_to=members[receivers[senders == rank]].tolist(),
            hears_from=members[heard].tolist(),
            weights=[] if row is None else row[[rank, *heard]].tolist(),
            edges=edges,
            report_to=None if report_to[rank] < 0 else epoch.members[report_to[rank]],
            verdict_from=None if verdict_from[rank] < 0 else epoch.members[verdict_from[rank]],
            reporters=members[report_to == rank].tolist(),
            listeners=members[verdict_from == rank].tolist(),
            absent_epoch=epoch.absent_epoch,
        )
    return assignments


def table_piece(table: RewardTable, site: int, start: int, size: int) -> tuple[bytes, int]:
    """A site's rows travel as the offsets of its cells, then their values.

    Gives the next piece from byte ``start`` on, and the size of the whole.
    """
    arms = len(table.arms)
    offsets = table.offsets[site * arms : (site + 1) * arms + 1]
    head = (offsets - offsets[0]).astype("<i8").tobytes()
    values = table.values[offsets[0] : offsets[-1]].astype("<f8", copy=False).data.cast("B")
    at = max(start - len(head), 0)
    return head[start:] + values[at : at + size], len(head) + len(values)


def _mixing(problem: Problem, policy: PolicySettings, graph: Graph) -> Mixing:
    if graph is problem.graph:
        return problem.mixing(policy)
    return build_mixing(graph, policy.mixing, policy.perron_beta)
