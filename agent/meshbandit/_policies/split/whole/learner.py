"""Counts a finished log at one site: the parts go up the tree once, and the answer comes down."""

from functools import cached_property

from meshbandit._base import RunError
from meshbandit._mesh.masking import as_words
from meshbandit._mesh.messages import Body, Checkpoint, Estimates, Report, SiteFindings
from meshbandit._mesh.tree import BlockLayout, PartialSum
from meshbandit._policies.learning import Gathered, Host, RoundTotals, Snapshot, TreeLearner
from meshbandit._policies.split.findings import rules_of
from meshbandit._policies.split.whole.answer import LogResult, answer_from, findings_at
from meshbandit._policies.split.whole.parts import log_part, part_length
from meshbandit._serving import Replay, Source
from meshbandit._stats import Integers
from meshbandit._storage import Schema, dumps, read_schema


class LogTotals(RoundTotals, tag="log-totals"):
    """Up: the sum of the parts of the sender's subtree."""


class LogAnswer(Body, tag="log-answer"):
    """Down: what the sum of all parts says."""

    answer: LogResult


class CountState(Schema):
    gathered: Gathered[LogTotals]
    answer: LogResult | None


class WholeLearner(TreeLearner[LogTotals, LogAnswer]):
    """It has a single round."""

    up, down = LogTotals, LogAnswer

    def __init__(self, host: Host, source: Source) -> None:
        super().__init__(host)
        if not isinstance(source, Replay):
            raise RunError(
                "the run counts finished logs, and this agent has none. Give it --rewards or"
                " --counts, or start the coordinator with --replay sample"
            )
        self._log = source.whole_log()
        self._launch = launch = host.config.launch
        sizes = (len(launch.metrics), len(launch.segments)) if launch else (1, 0)
        if (len(self._log.metrics), len(self._log.segments)) != sizes:
            raise RunError("the table that the coordinator has sent does not fit the run")
        self._answer: LogResult | None = None
        self._sites, self._arms = len(host.mesh.sites), len(host.config.arms)
        self._rules = rules_of(host.config.policy, host.assignment.error_share)

    def layouts(self) -> list[BlockLayout]:
        return [BlockLayout(part_length(self._sites, self._arms, self._launch), None)]

    def sample(self) -> None:
        """The log was added up when it was read."""

    def own_part(self) -> PartialSum:
        config, site = self.host.config, self.host.tree.site
        by_name = None if config.weights == "traffic" else 1.0
        weight = config.relative_weights[site] if config.relative_weights else by_name
        return (as_words(log_part(site, self._sites, self._log, weight, self._launch)),)

    def judge(self, totals: LogTotals, *blocks: Integers) -> LogAnswer:
        absent = self._sites - self.host.tree.sites
        try:
            return LogAnswer(
                answer_from(blocks[0], self._sites, self._arms, self._rules, self._launch, absent)
            )
        except ValueError as error:
            raise RunError(f"the sums of the sites' logs were not counted: {error}") from None

    def fits_verdict(self, verdict: LogAnswer) -> bool:
        return verdict.answer.view.fits(self._arms) and verdict.answer.findings.fits(self._arms)

    def follow(self, verdict: LogAnswer) -> LogAnswer:
        self._answer, self.finished = verdict.answer, True
        return verdict

    def view(self) -> Estimates | None:
        return self._answer.view if self._answer else None

    @cached_property
    def _own_findings(self) -> SiteFindings:
        assert self._answer is not None
        return findings_at(self._log, self._answer.view, self._sites, self._rules, self._launch)

    def add_to_report(self, report: Report) -> None:
        visitors = self._log.metrics[0].counts.sum(axis=0).astype(int)
        report.marks = [Checkpoint(self.host.tree.epoch, visitors.tolist())]
        if self._answer is not None:
            report.findings = self._answer.findings
            report.site_findings = self._own_findings

    def error_bound(self) -> float:
        return self._rules.delta

    def snapshot(self) -> Snapshot:
        return Snapshot(dumps(CountState(self.gathered, self._answer)))

    def restore(self, snapshot: Snapshot) -> None:
        state = read_schema(snapshot.often, CountState)
        self.gathered, self._answer = state.gathered, state.answer
