"""One experiment as the coordinator sees it: its epochs, and the sites' latest reports."""

import dataclasses
from typing import Any

import numpy as np
from msgspec.structs import replace

from meshbandit._base import canonical
from meshbandit._config import ExperimentConfig
from meshbandit._mesh.messages import Assignment, Estimates, Findings, Report
from meshbandit._results import combine
from meshbandit._serving import is_shuffled
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._membership.assignments import lay_out
from meshbandit_coordinator._membership.records import (
    Edge,
    Epoch,
    ExperimentRecord,
    LateCounts,
    Records,
)
from meshbandit_coordinator._membership.topology import MeshGraphs
from meshbandit_coordinator._scenario import Problem, against_whole_log, require_private_graph
from meshbandit_coordinator._settings import SETTINGS

_REMEMBERED_EPOCHS = 100  # Of a live experiment, which may see any number.
_MOST_HALVINGS = 100  # Of an epoch's share of the error. After 1,075 it would be rounded to zero.


class MeshExperiment:
    """Begins an experiment's epochs, and keeps what its result is made from."""

    def __init__(
        self, record: ExperimentRecord, problem: Problem, topology: MeshGraphs, records: Records
    ) -> None:
        self.record, self._problem, self._topology = record, problem, topology
        self._records = records
        self.reports = records.reports.setdefault(record.config.number, {})  # By site.
        self.failures: dict[int, str] = {}  # By site, why it cannot go on there.
        self.write_failure: str | None = None  # Why its final result could not be written.
        self.assignments = self._lay_out(record.epochs[-1]) if record.epochs else {}

    @property
    def config(self) -> ExperimentConfig:
        return self.record.config

    @property
    def keeps_evidence(self) -> bool:
        """Whether it goes on where it was in a new epoch, or starts over."""
        return self.config.horizon is None and find_policy(self.config.policy).can.keep_evidence

    @property
    def problem(self) -> Problem:
        """Its problem, with the sites, links and arms that it has by now."""
        epochs, first = self.record.epochs, self._problem
        graph = self._topology.whole(epochs[-1].edges if epochs else None)
        if graph is first.graph and len(self.config.arms) == len(first.arms):
            return first
        return dataclasses.replace(first, graph=graph, arms=tuple(self.config.arms))

    @property
    def graph(self) -> Graph:
        """That of the latest epoch."""
        return self._graph_of(self.record.epochs[-1]) if self.record.epochs else self.problem.graph

    def began_with(self, settings: dict[str, Any]) -> bool:
        """Whether `experiment start` with these settings repeats the command that started it."""
        stored = self.record.settings
        return stored is not None and _with_plain_names(stored) == _with_plain_names(settings)

    def reconfigure(self, **changes: Any) -> None:
        self.record.config = replace(self.config, **changes)
        self._records.save(self.record)

    def next_epoch(
        self, members: list[int], edges: list[Edge] | None, reason: str | None
    ) -> tuple[Epoch, dict[int, Assignment]]:
        """An epoch on these sites and links, not yet begun. Raises InputError if it cannot be."""
        epoch = Epoch(0, members, edges=edges, reason=reason)
        self.check_graph(self._graph_of(epoch), "the graph")
        if self.record.epochs:
            last = self.record.epochs[-1]
            slots = [self.reports[site].slot for site in members if site in self.reports]
            latest = max([last.start_slot, *slots])
            epoch.number = last.number + 1
            epoch.start_slot = min(latest, self.config.horizon or latest)
            epoch.earlier_error = last.earlier_error + self._spent_error()
            epoch.absent_epoch = self.absent_epoch(members)
        return epoch, self._lay_out(epoch)

    def check_graph(self, graph: Graph, what: str) -> None:
        """Raises InputError if it cannot run on a connected graph, which ``what`` names."""
        if self.config.private:
            require_private_graph(graph, what)

    def absent_epoch(self, members: list[int]) -> int | None:
        """The latest epoch whose evidence none of these sites can hold, though another site may.

        The coordinator does not know whether that epoch counted anything. The members find out.
        """
        for epoch in reversed(self.record.epochs) if self.keeps_evidence else ():
            holders = set(epoch.members) - set(epoch.forgotten)
            if holders and holders.isdisjoint(members):
                return epoch.number
        return None

    def forget(self, site: int) -> None:
        """Whatever the site has stored of the epochs so far is gone for good."""
        for epoch in self.record.epochs:
            if site in epoch.members and site not in epoch.forgotten:
                epoch.forgotten.append(site)
        self._records.save(self.record)

    def begin(self, epoch: Epoch, assignments: dict[int, Assignment]) -> None:
        record = self.record
        if record.epochs:
            last = record.epochs[-1]
            last.edges = None
            last.error_bound = None if self.keeps_evidence else self._spent_error()
            if (estimates := self.estimates()) is not None:
                record.earlier_estimates = (last.number, estimates)
        record.epochs.append(epoch)
        if self.config.horizon is None:
            del record.epochs[:-_REMEMBERED_EPOCHS]
        self.assignments, self.failures = assignments, {}
        self._records.save(record)

    def hear(self, site: int, report: Report) -> None:
        """Keep a site's report, unless one that came before it is newer.

        A history is most of a report, and each site sends one. Only the one that is shown stays.
        """
        known = self.reports.get(site)
        if known is not None and (report == known or report.age < known.age):
            return
        before, self.reports[site] = {site: known}, report
        if report.findings and report.findings.history:
            shown = self.findings()
            for other, each in self.reports.items():
                if each.findings and each.findings.history and each.findings is not shown:
                    before.setdefault(other, each)
                    self.reports[other] = _without_history(each)
        for other, earlier in before.items():
            if self.reports[other] != earlier:
                self._records.save_report(self.config.number, other, self.reports[other])

    def set_aside_report(self, site: int) -> None:
        """A site has a new agent, which counts from zero. The old one's counts still count."""
        report = self.reports.pop(site, None)
        self.record.former_reports.append((site, report and _without_history(report)))
        self._records.save(self.record)
        self._records.save_report(self.config.number, site, None)

    def end(self, serve: int, overview: dict[str, Any], late: LateCounts) -> None:
        """The result has been written. All that it was made from goes, once no agent is awaited."""
        record, self.assignments, self.failures = self.record, {}, {}
        record.harmful = sorted(self.harmful_arms())
        record.overview, record.late = overview, late if late.awaited else None
        self.reconfigure(state="ended", serve=serve)
        if record.late is None:
            for site in self.reports:
                self._records.save_report(self.config.number, site, None)
            self.reports.clear()
            record.epochs, record.former_reports, record.earlier_estimates = [], [], None

    def awaits(self, identity: bytes) -> bool:
        """Whether it has ended, and would still add this agent's final counts to its result."""
        return self.record.late is not None and identity in self.record.late.awaited

    def takes_report_of(self, identity: bytes) -> bool:
        return self.config.state != "ended" or self.awaits(identity)

    def current_reports(self) -> list[Report]:
        """Those that speak of the evidence that the experiment has now."""
        number = self.record.epochs[-1].number if self.record.epochs else None
        # In the sites' order, as the order of arrival would show in the last bits of an average.
        reports = [self.reports[site] for site in sorted(self.reports)]
        return (
            [each for each in reports if each.epoch == number or self.keeps_evidence]
            if self.record.epochs
            else []
        )

    def newest_reports(self) -> list[Report]:
        """Those with the newest evidence and, among them, the most changes of arms."""

        def news(report: Report) -> tuple[int, int, float]:
            arms = len(report.view.means) if report.view else 0
            return report.steps, arms, report.error_bound or 0.0  # A retirement raises the bound.

        reports = self.current_reports()
        newest = max(map(news, reports), default=None)
        return [report for report in reports if news(report) == newest]

    def findings(self) -> Findings | None:
        """The newest. A site that has come late has a shorter history than the others."""
        newest = (each.findings for each in self.newest_reports() if each.findings)
        return max(newest, key=lambda each: len(each.history), default=None)

    def estimates(self) -> Estimates | None:
        """The newest that any site has reported of the current evidence."""
        view = combine([each.view for each in self.newest_reports() if each.view])
        if view is not None and (means := self._means_of_whole_log()) is not None:
            view = against_whole_log(view, means, self.config.policy.tolerance)
        return view and view.with_arms(len(self.config.arms))  # Its site may not know them all.

    def _means_of_whole_log(self) -> Floats | None:
        """If it is played row by row, and once. A private run checks this in its masked sums."""
        problem, members = self.problem, self.record.epochs[-1].members
        if not is_shuffled(self.config.draw):
            return None
        if problem.table is not None:
            return problem.weights.mean(problem.table.means, members)
        means = [self.reports[site].logged_means for site in members if site in self.reports]
        return np.mean(means, axis=0) if len(means) == len(members) and all(means) else None

    def harmful_arms(self) -> set[int]:
        view = self.estimates() if self.record.epochs else None
        return {*self.record.harmful, *(view.launch.harmful if view and view.launch else ())}

    def certified_arm(self) -> int | None:
        view = self.estimates()
        is_certified = (
            view and view.decided_at is not None and view.leader not in self.config.retired
        )
        return view.leader if view and is_certified else None

    def has_had(self, site: int) -> bool:
        """Whether the site may have served choices in this experiment."""
        return site in self.reports or any(site in each.members for each in self.record.epochs)

    def has_final_report_of(self, site: int) -> bool:
        return site in self.reports and self.reports[site].is_final

    def is_finished_at(self, site: int) -> bool:
        report = self.reports.get(site)
        is_current = report is not None and report.epoch == self.assignments[site].epoch
        return report is not None and is_current and report.finished

    def _spent_error(self) -> float:
        """The latest epoch's error bound: 1 if it has none, and 0 if no agent was seen in it."""
        bounds = [] if self.keeps_evidence else [r.error_bound for r in self.current_reports()]
        return max((1.0 if bound is None else bound for bound in bounds), default=0.0)

    def _graph_of(self, epoch: Epoch) -> Graph:
        return self._topology.among(epoch.members, epoch.edges, epoch.cuts)

    def _lay_out(self, epoch: Epoch) -> dict[int, Assignment]:
        # Each epoch that starts over gets half the error of the last. A given --delta covers all.
        is_reserved = self.config.may_evict and self.config.policy.delta is not None
        halvings = min(epoch.number + is_reserved, _MOST_HALVINGS)
        share = 1.0 if self.keeps_evidence else 0.5**halvings
        return lay_out(self._problem, self.config.policy, epoch, self._graph_of(epoch), share)


def _with_plain_names(settings: dict[str, Any]) -> dict[str, Any]:
    names = SETTINGS["arm_names"].convert(settings.get("arm_names", []), "--arm-names")
    return settings | {"arm_names": [canonical(name) for name in names]}


def _without_history(report: Report) -> Report:
    return replace(report, findings=report.findings and replace(report.findings, history=[]))
