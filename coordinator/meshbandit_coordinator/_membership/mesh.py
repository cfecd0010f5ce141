"""The configuration that the coordinator holds: sites, links and experiments, with a revision.

Every change is made here. It takes effect whole or, with an InputError, not at all.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from meshbandit._base import InputError, position_of
from meshbandit._config import DEFAULT_EXPERIMENT, MeshConfig, Revision
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._membership.configs import experiment_config, first_experiment
from meshbandit_coordinator._membership.experiment import MeshExperiment
from meshbandit_coordinator._membership.records import Edge, ExperimentRecord, MemberRecord, Records
from meshbandit_coordinator._membership.resuming import as_begun
from meshbandit_coordinator._membership.topology import MeshGraphs
from meshbandit_coordinator._scenario import Problem, experiment_problem, with_other_defaults


class Mesh:
    """Sites, links and experiments. It knows nothing of agents, messages or time."""

    def __init__(self, problem: Problem, records: Records) -> None:
        assert records.mesh is not None
        problem = as_begun(problem, records)
        self.problem, self.record, self._records = problem, records.mesh, records
        self.topology = MeshGraphs(problem, self.record)
        self.experiments = {each.config.name: self._load(each) for each in records.experiments}
        may_evict = problem.scenario.mesh.on_loss == "evict"
        for experiment in self.unended():  # A restart may come with another --on-loss.
            if experiment.config.may_evict != may_evict:
                experiment.reconfigure(may_evict=may_evict)
                self.revise()

    def _load(self, record: ExperimentRecord) -> MeshExperiment:
        problem = self.problem
        if record.settings is not None and (record.config.state != "ended" or record.late):
            problem = experiment_problem(problem, record.settings, record.config)
        return MeshExperiment(record, problem, self.topology, self._records)

    def name_of(self, site: int) -> str:
        return self.record.sites[site].name

    def number_of(self, name: str) -> int | None:
        return position_of(name, (site.name for site in self.record.sites))

    def unended(self) -> list[MeshExperiment]:
        return [each for each in self.experiments.values() if each.config.state != "ended"]

    def running(self) -> list[MeshExperiment]:
        return [each for each in self.experiments.values() if each.config.state == "running"]

    def awaiting_counts(self) -> list[MeshExperiment]:
        """The ended experiments whose results may yet get a site's late counts."""
        return [each for each in self.experiments.values() if each.record.late is not None]

    def has_final_counts_of(self, site: int) -> bool:
        """Whether a site has handed them in, for each running experiment that it has served."""
        return all(each.has_final_report_of(site) for each in self.running() if each.has_had(site))

    def present(self) -> list[int]:
        """The sites that take part."""
        sites = enumerate(self.record.sites)
        return [number for number, site in sites if site.membership in ("member", "leaving")]

    @cached_property
    def config(self) -> MeshConfig:
        """What agents are told."""
        settings, record = self.problem.scenario.mesh, self.record
        return MeshConfig(
            run=record.run,
            sites=[site.name for site in record.sites],
            revision=record.revision,
            history=record.history,
            is_live=settings.live,
            patience_seconds=settings.patience,
            trace=settings.trace,
            durable=bool(settings.durable),
            ticket_secret=record.ticket_secret,
            experiments=[each.config for each in self.experiments.values()],
        )

    def config_for(self, identity: bytes) -> MeshConfig:
        """An agent must not forget an experiment before it has handed in its final counts.

        So to one that missed the end, the experiment is still closing.
        """
        experiments = [
            replace(each.config, state="closing", serve=None)
            if each.awaits(identity)
            else each.config
            for each in self.experiments.values()
        ]
        return replace(self.config, experiments=experiments)

    @cached_property
    def neighbours(self) -> dict[int, set[int]]:
        """Of each site that takes part. A link runs both ways, also on a directed edge."""
        record, present = self.record, self.present()
        neighbours: dict[int, set[int]] = {site: set() for site in present}
        for a, b in self.topology.links(present, record.edges):
            neighbours[a].add(b)
            neighbours[b].add(a)
        return neighbours

    def revise(self) -> None:
        """Store a change, under a revision that agents will be brought up to."""
        record, author = self.record, self._records.author
        record.revision += 1
        if record.revision_at(record.revision).author != author:
            record.history = [*record.history, Revision(record.revision, author)]
        self._records.save(self.record)
        for cached in ("config", "neighbours"):
            vars(self).pop(cached, None)

    def sign_tickets_with(self, secret: bytes) -> None:
        self.record.ticket_secret = secret
        self._records.save(self.record)
        if self._records.agents:  # They joined under an earlier release.
            self.revise()

    def expect_measurements(self) -> None:
        """The first agent measures its arms, which has other defaults than serving or a log."""
        problem = with_other_defaults(self.problem, agents_measure=True)
        earlier = self.experiments.get(DEFAULT_EXPERIMENT)
        if problem is not self.problem and earlier and earlier.record.settings is None:
            self.problem = problem
            record = first_experiment(problem, earlier.record.started_at)
            self.experiments[DEFAULT_EXPERIMENT] = self._load(record)
            self._records.save(record)
            self.revise()

    def start(self) -> None:
        """All the first sites have agents."""
        self.rewire(self.present(), self.record.edges, None)
        self.record.has_started = True

    def rewire(
        self,
        members: list[int],
        edges: list[Edge] | None,
        reason: str | None,
        *,
        renews: bool = False,
        must_include: Collection[int] = (),
    ) -> None:
        """Go on with these sites and links. The caller then sets the sites' memberships.

        An experiment that would lose its evidence keeps its epoch for as long as it can: unless
        ``renews``, until it loses a site or a link, or lacks a site that it ``must_include``.
        """
        self.topology.among(members, edges).require_connected("what is left of the graph")
        links = self.topology.links(members, edges)
        moves = []
        for experiment in self.running():
            if experiment.record.epochs and not renews:
                last = experiment.record.epochs[-1]
                own = self.topology.links(last.members, last.edges, last.cuts)
                is_intact = set(must_include) <= set(last.members) <= set(members) and own <= links
                is_whole = last.members == members and own == links
                is_whole &= last.absent_epoch == experiment.absent_epoch(members)
                if is_whole or (is_intact and not experiment.keeps_evidence):
                    continue
            moves.append((experiment, experiment.next_epoch(members, edges, reason)))
        for experiment, move in moves:
            experiment.begin(*move)
        self.record.edges = edges
        self.revise()

    def start_experiment(self, name: str, settings: dict[str, Any], now: float) -> None:
        problem, mesh = experiment_problem(self.problem, settings), self.record
        numbers = [each.config.number for each in self.experiments.values()]
        number = 0 if name == DEFAULT_EXPERIMENT else max(numbers, default=0) + 1
        config = experiment_config(problem, number, name, [each.config for each in self.running()])
        record = ExperimentRecord(config, now, settings, len(config.arms))
        experiment = MeshExperiment(record, problem, self.topology, self._records)
        if mesh.has_started:
            experiment.begin(*experiment.next_epoch(self.present(), mesh.edges, None))
        else:
            experiment.check_graph(self.problem.graph, "the graph")
        self.experiments[name] = experiment
        self._records.save(record)
        self.revise()

    def invite(self, entry: MemberRecord) -> int:
        """Make room for a site, new or removed before, and give its number."""
        sites, site = self.record.sites, self.number_of(entry.name)
        site, before = len(sites) if site is None else site, list(sites)
        sites[site : site + 1] = [entry]
        try:
            members, edges = sorted([*self.present(), site]), self.topology.edges_with(site)
            self._check_graph(self.topology.among(members, edges), f"the graph with {entry.name}")
        except InputError:
            sites[:] = before
            raise
        self.revise()
        return site

    def add_site(self, site: int) -> None:
        """An invited site's agent has come."""
        members, name = sorted([*self.present(), site]), self.name_of(site)
        self.rewire(members, self.topology.edges_with(site), f"{name} was added", renews=True)
        self.record.sites[site].membership = "member"

    def take_back(
        self, site: int, reason: str, *, renews: bool = False, waiting: Collection[int] = ()
    ) -> None:
        """Let a site take part again. If its links lead nowhere, the operator's word adds some.

        Some sites can only return together, as on a directed ring. So if this one cannot alone,
        those of the ``waiting`` that it is linked to come with it.
        """
        record, entry = self.record, self.record.sites[site]
        members, edges = sorted({*self.present(), site}), record.edges
        if not self._would_do(self.topology.among(members, edges)):
            if entry.is_awaited:
                edges = self.topology.edges_with(site)
            elif waiting:
                members = sorted({*members, *self._linked_to(site, {*members, *waiting})})
        returning = {site} | set(members).difference(self.present())
        awaited = [each for each in returning if record.sites[each].is_awaited]
        self.rewire(members, edges, reason, renews=renews, must_include=awaited)
        for each in returning:
            entry = record.sites[each]
            entry.membership, entry.reason, entry.is_awaited = "member", None, False

    def _linked_to(self, site: int, among: set[int]) -> list[int]:
        """Those of some sites that can reach this one, and that it can reach."""
        sites = sorted(among)
        parts = self.topology.among(sites, self.record.edges).parts()
        return next([sites[rank] for rank in part] for part in parts if sites.index(site) in part)

    def check_removal(self, site: int) -> tuple[list[int], list[Edge] | None]:
        """The members and edges that would be left."""
        name, members = self.name_of(site), [each for each in self.present() if each != site]
        if not members:
            raise InputError(f"{name} is the last site that takes part; end the mesh with stop")
        edges = self.topology.edges_without(site)
        graph = self.topology.among(members, edges)
        graph.require_connected(f"without {name}, the graph")
        self._check_graph(graph, f"the graph that {name} would leave")
        return members, edges

    def _check_graph(self, graph: Graph, what: str) -> None:
        graph.require_connected(what)
        for experiment in self.running():
            experiment.check_graph(graph, what)

    def _would_do(self, graph: Graph) -> bool:
        try:
            self._check_graph(graph, "the graph")
        except InputError:
            return False
        return True

    def remove_site(self, site: int) -> None:
        entry = self.record.sites[site]
        if entry.membership != "invited":
            members, edges = self.check_removal(site)
        else:  # It has no links yet.
            members, edges = self.present(), self.record.edges
        for experiment in self.unended():
            experiment.forget(site)
        self.rewire(members, edges, f"{entry.name} was removed")
        entry.membership, entry.is_open, entry.is_awaited = "removed", False, False
