"""Counts a finished log at one site: the parts go up the tree once, and the answer comes down."""

from typing import Any

import numpy as np

from meshbandit._base import RunError
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import add_masked, count_masked
from meshbandit._mesh.messages import Body, Checkpoint, Estimates, Report
from meshbandit._policies.learning import Host, Learner, Snapshot
from meshbandit._policies.split.findings import rules_of
from meshbandit._policies.split.whole.answer import Answer, answer_from, findings_at, part_of
from meshbandit._policies.split.whole.parts import part_length
from meshbandit._policies.split.wire import Tree, described
from meshbandit._storage import Schema, dumps, read_schema


class LogSums(Body, tag="log-sums"):
    """Up: a check word that is zero, then the sum of the parts of the sender's subtree."""

    words: bytes  # Masked, in a private experiment.


class LogAnswer(Body, tag="log-answer"):
    """Down: what the sum of all parts says."""

    answer: Answer


class CountState(Schema):
    heard: dict[int, bytes]  # By reporter.
    has_reported: bool = False
    answer: Answer | None = None


class WholeLearner(Learner):
    bodies = LogSums | LogAnswer

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        log = host.source.summed()
        if log is None:
            raise RunError(
                "the run counts finished logs, and this agent has none. Give it --rewards or"
                " --counts, or start the coordinator with --replay sample"
            )
        self._log, self._tree, self._state = log, Tree(host), CountState({})
        self._sites, self._arms = len(host.mesh.sites), len(host.config.arms)
        self._rules = rules_of(host.config.policy, host.assignment.error_share)

    def advance(self) -> bool:
        if self._state.has_reported:
            return self._hear_answer()
        if awaited := self.awaited():
            return any([self._hear_sums(channel) for channel in awaited])  # noqa: C419
        words = add_masked([self._own_words(), *self._state.heard.values()])
        self._state = CountState({}, has_reported=True)
        if self._tree.is_root:
            self._accept(LogAnswer(self._judge(words)))
        else:
            self._tree.send_up(LogSums(words))
        return True

    def _own_words(self) -> bytes:
        config, masks, site = self.host.config, self.host.masks, self._tree.site
        by_name = None if config.weights == "traffic" else 1.0
        part = part_of(
            self._log, site, self._sites, config.paces[site] if config.paces else by_name
        )
        words = np.append(0, part).astype("<u8")
        return words.tobytes() if masks is None else masks.hide((0,), words)

    def _judge(self, words: bytes) -> Answer:
        check, total = np.split(np.frombuffer(words, "<i8"), [1])
        absent = self._sites - self.host.assignment.agents
        try:
            if check.any():
                raise ValueError("their masks did not cancel")
            return answer_from(total, self._sites, self._arms, self._rules, absent)
        except ValueError as error:
            raise RunError(f"the sums of the sites' logs were not counted: {error}") from None

    def _hear_sums(self, channel: Channel) -> bool:
        if (body := channel.peek()) is None:
            return False
        length = part_length(self._sites, self._arms)
        if not (isinstance(body, LogSums) and count_masked(body.words) == length):
            self.host.reject(channel, "sent sums that do not fit the run")
            return False
        channel.consume()
        self._state.heard[channel.site] = body.words
        return True

    def _hear_answer(self) -> bool:
        (channel,) = self.awaited()
        if (body := channel.peek()) is None:
            return False
        if not (
            isinstance(body, LogAnswer)
            and body.answer.view.fits(self._arms)
            and body.answer.findings.fits(self._arms)
        ):
            self.host.reject(channel, "sent an answer that does not fit the run")
            return False
        channel.consume()
        self._accept(body)
        return True

    def _accept(self, body: LogAnswer) -> None:
        self._tree.send_down(body)
        self._state.answer, self.steps, self.finished = body.answer, 1, True
        self.host.message_counts.rounds += 1

    def awaited(self) -> list[Channel]:
        tree, state = self._tree, self._state
        if state.has_reported and tree.planner is not None:
            return [tree.planner]
        return [channel for channel in tree.reporters if channel.site not in state.heard]

    def view(self) -> Estimates | None:
        return self._state.answer.view if self._state.answer else None

    def add_to_report(self, report: Report) -> None:
        report.marks = [Checkpoint(self._tree.epoch, self._log.visitors.sum(axis=0).tolist())]
        if self._state.answer is not None:
            report.findings = self._state.answer.findings
            report.site_findings = findings_at(self._log)

    def guidance(self) -> tuple[int | None, list[int]]:
        view = self.view()
        return None if view is None else view.leader, []

    def error_bound(self) -> float:
        return self._rules.delta

    def describe(self, body: Body) -> dict[str, Any]:
        return described(body)

    def snapshot(self) -> Snapshot:
        return Snapshot(dumps(self._state))

    def restore(self, often: bytes, seldom: bytes | None) -> None:
        self._state = read_schema(often, CountState)
