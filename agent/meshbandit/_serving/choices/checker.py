"""Runs a site's tests of its own draws and rewards, and records what they find."""

from math import inf

from meshbandit._mesh.messages import RewardChange
from meshbandit._serving.checks import ChangeTest, ShareTest
from meshbandit._serving.choices import records
from meshbandit._serving.choices.event_log import EventLog

_CHECK_SECONDS = 0.5


class Checker:
    """Whoever makes a counted choice at random adds it to ``share_test``."""

    def __init__(self, log: EventLog) -> None:
        self._log, self._state, self._sampler = log, log.state, log.state.sampler
        self.share_test = ShareTest(self._sampler.arms)
        self._checked_at = -inf
        self._checked_leader: int | None = None

    def tick(self, now: float) -> None:
        if not self._checked_at <= now < self._checked_at + _CHECK_SECONDS:
            self._checked_at = now
            self.check()

    def check(self) -> None:
        state = self._state
        if state.closed is not None:
            return
        state.history.catch_up(state.settled_below())
        # The leader comes from the mesh, and may do so after the site's last reward.
        if state.history.untested or self._sampler.leader != self._checked_leader:
            self._checked_leader = self._sampler.leader
            test = ChangeTest(state.history, self._sampler.arms)
            if self._sampler.assumes_no_drift:
                self._look_for_changes(test)
            else:
                self._look_for_a_fall(test)
            state.history.untested.clear()
        for arm in self.share_test.find():
            if arm not in state.counts.mismatched:
                self._log.record(records.MismatchFound(arm))

    def _look_for_changes(self, test: ChangeTest) -> None:
        """Any change voids the estimates, so one that has been found stays on record."""
        known = self._state.counts.changes
        arms = sorted(self._state.history.untested - {change.arm for change in known})
        if found := [change for arm in arms if (change := test.change(arm))]:
            self._log.record(records.ChangesFound([*known, *found]))

    def _look_for_a_fall(self, test: ChangeTest) -> None:
        """Rewards may drift, so only a leader that falls behind is on record, until it recovers."""
        sampler, known = self._sampler, next(iter(self._state.counts.changes), None)
        leader = sampler.leader
        found = None if leader is None else test.fall(leader, sampler.arms_in_play())
        if found is None and known is not None:
            self._log.record(records.ChangesFound([]))
        elif found is not None and _is_news(found[0], known):
            self._log.record(records.ChangesFound([found[0]], mark=found[1]))


def _is_news(fall: RewardChange, known: RewardChange | None) -> bool:
    """A fall that goes on is recorded again only when it rests on twice as many rewards."""
    if known is None:
        return True
    is_same = (fall.arm, fall.is_rival_tried) == (known.arm, known.is_rival_tried)
    return not is_same or fall.count >= 2 * known.count
