"""Finds out which sites have been lost, from what the agents say they cannot reach."""

from collections.abc import Mapping
from dataclasses import dataclass

from meshbandit._base import listing
from meshbandit_coordinator._membership import Edge, Mesh
from meshbandit_coordinator._session.agents import POLL_SECONDS, Agents
from meshbandit_coordinator._session.polls import StatusPoll

_MOST_GRACE_SECONDS = 10.0
_SECOND_LOOK_SECONDS = 2.0


@dataclass(frozen=True)
class Loss:
    """Sites that are lost."""

    sites: set[int]
    reason: str
    is_partition: bool = False  # They answer the coordinator, but no route joins them to the rest.


class LossDetector:
    """When an agent complains of silence, it polls all of them, and compares their answers."""

    def __init__(self, mesh: Mesh, agents: Agents, now: float) -> None:
        self._mesh, self._agents = mesh, agents
        self._patience_seconds = mesh.config.patience_seconds
        cannot_evict = mesh.problem.scenario.mesh.on_loss != "evict"
        grace = POLL_SECONDS if cannot_evict else _MOST_GRACE_SECONDS
        self._poll_seconds = max(min(self._patience_seconds / 2, grace), 1.0)
        self.start_afresh(now)

    def start_afresh(self, now: float) -> None:
        self.silent: dict[int, list[int]] = {}  # By site, the neighbours that no route reaches.
        self._doubted: set[Edge] = set()
        self._poll: StatusPoll | None = None
        self._calm_at, self._neighbours = now, self._mesh.neighbours

    def tick(self, now: float) -> Loss | None:
        """A loss, once it is certain."""
        if self._neighbours != self._mesh.neighbours:  # What was said is of another graph.
            self.start_afresh(now)
        if self._poll is None:
            if self._has_cause(now):
                self._poll = self._agents.poll(now, self._poll_seconds, set(self._neighbours))
            return None
        if not self._poll.is_over:
            return None
        poll, self._poll, self._calm_at = self._poll, None, now
        return self._conclude(poll, now)

    def _has_cause(self, now: float) -> bool:
        agents, members = self._agents, self._neighbours
        busy = [site for site in members if not agents.is_done(site)]
        if len(busy) in (0, len(members)):
            self._calm_at = now
        has_left = any(agents.at(site).gone for site in busy)
        # An agent that dies after its last exchange is missed by no neighbour, only here.
        is_overdue = now - self._calm_at > self._patience_seconds
        has_cause = has_left or is_overdue or any(self.silent.values())
        return bool(busy) and has_cause

    def _conclude(self, poll: StatusPoll, now: float) -> Loss | None:
        """An agent that is only out of the coordinator's reach harms nobody.

        But once something else is lost it could not learn of the next epoch, so it goes too.
        """
        agents, members = self._agents, set(self._neighbours)
        done = {site for site in members if agents.is_done(site)}
        gone = {site: reason for site in members if (reason := agents.at(site).gone)}
        answered = poll.answered - gone.keys()
        absent = members - answered
        complaints = {(site, other) for site in answered for other in self.silent.get(site, ())}
        apart = {(min(pair), max(pair)) for pair in complaints if pair[1] in answered}
        is_last_missing = answered <= done and bool(absent - done)
        # A second poll must find the same, since two sites may just be meeting.
        is_sure, self.silent, self._doubted = bool(apart) and apart <= self._doubted, {}, apart
        if absent and (complaints or is_last_missing or gone.keys() - done):
            return Loss(absent, self._describe_sites(absent, gone))
        if is_sure and (stranded := self._stranded(apart)):
            return Loss(stranded, self._describe_partition(stranded), is_partition=True)
        if apart and not is_sure:
            self._poll = agents.poll(now + _SECOND_LOOK_SECONDS, self._poll_seconds, answered)
        return None

    def _describe_sites(self, lost: set[int], gone: Mapping[int, str]) -> str:
        name_of = self._mesh.name_of
        causes = [f"{name_of(site)} was lost: {gone[site]}" for site in sorted(lost & gone.keys())]
        if silent := [name_of(site) for site in sorted(lost - gone.keys())]:
            causes.append(f"{listing(silent)} fell silent for over {self._patience_seconds:g} s")
        return "; ".join(causes)

    def _stranded(self, apart: set[Edge]) -> set[int]:
        """The sites outside the largest part that working links hold together."""
        import networkx as nx  # It is slow to load.

        graph = nx.Graph({site: list(others) for site, others in self._neighbours.items()})
        graph.remove_edges_from(apart)
        for site, state in self._agents.site_states.items():
            graph.remove_edges_from((site, other) for other in state.links_down)
        return set(graph) - set(max(nx.connected_components(graph), key=len))

    def _describe_partition(self, stranded: set[int]) -> str:
        names = listing(map(self._mesh.name_of, sorted(stranded)))
        return f"no route reached {names} for over {self._patience_seconds:g} s"
