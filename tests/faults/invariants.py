"""What must hold after every step, whatever the faults."""

import msgpack

from meshbandit._base import limits
from meshbandit._core import read_record
from meshbandit._policies.lockstep import LockstepLearner
from meshbandit._protocol import Assigned, Released
from meshbandit._state import loads
from meshbandit_coordinator._membership import read_journal


class Watcher:
    def __init__(self, messages=None):
        # Starting from an undisturbed run's messages holds this run to the very same bits.
        self.messages = dict(messages or {})
        self.acknowledged_rewards = {}
        self._rounds, self._answers, self._parsed = {}, {}, {}

    def stepped(self, site):
        node = site.member.node
        if node is None:
            return
        learner, epoch = node.learner, node.assignment.epoch
        assert not node.complaints, f"an honest message was refused: {node.complaints}"
        is_rounds = isinstance(learner, LockstepLearner)
        candidates = (learner.policy.columns if is_rounds else learner._plan).tolist()
        agreed = self._rounds.setdefault((epoch, learner.steps), candidates)
        assert candidates == agreed, "agents differ on the candidates of a round"
        if learner.finished and (view := learner.view()) and view.decided_at is not None:
            answer = self._answers.setdefault(epoch, view.leader)
            assert view.leader == answer, "two answers were certified in one epoch"
        if epoch == 0 and site.member.tracker is None and not learner.finished:
            source = node.source
            drawn = source._used.sum() + source._row * len(source._arms)
            counted = learner.policy.slot if is_rounds else learner._counts.sum()
            assert drawn == counted, "a sample was lost or counted twice"
        for link in node.channels.values():
            assert max(len(link.outbox), len(link.inbox)) <= limits.UNACKNOWLEDGED_MESSAGES

    def packet_sent(self, site, receiver, data):
        _, _, epoch, _, sequence, acknowledged, body = msgpack.unpackb(data)
        place = self._read(
            site, "agent", lambda _: read_record(site.disk, None, site.member.record.feed, "")
        ).place
        assert place.epoch == epoch, "an epoch was used before it was stored"
        delivered, consumed, outbox = self._read(site, "node", loads)[1][
            place.neighbours.index(receiver)
        ]
        assert sequence <= delivered + len(outbox), "a message was sent before it was stored"
        assert acknowledged <= consumed, "a message was acknowledged before its effect was stored"
        if sequence:
            first = self.messages.setdefault((epoch, site.number, receiver, sequence), body)
            assert body == first, "one message number was used for two different messages"

    def directive_sent(self, hub, directive):
        if isinstance(directive, Assigned | Released):
            record, seats, _ = read_journal(hub.disk)
        if isinstance(directive, Released):
            assert record.outcome is not None, "agents were released before the end was stored"
        elif isinstance(directive, Assigned):
            assert directive.place.epoch < len(record.epochs), (
                "an epoch was issued before it was stored"
            )
            (seat,) = (seat for seat in seats if seat.site == directive.place.site)
            is_stored = seat.report is not None and seat.report.finished
            assert is_stored or not directive.acknowledged, (
                "a report was acknowledged before it was stored"
            )

    def restarted(self, site):
        tracker = site.member.tracker
        acknowledged = self.acknowledged_rewards.get(site.number, set())
        if tracker is not None:
            assert acknowledged.isdisjoint(tracker._waiting), "an acknowledged reward was lost"
            assert sum(tracker.counts.rewarded) + tracker.pending == tracker.serial
        assert (tracker.serial if tracker else 0) > max(acknowledged, default=-1), (
            "a choice was lost"
        )

    def _read(self, site, part, parse):
        data = site.disk.parts[part]
        if self._parsed.get((site.number, part), (None,))[0] is not data:
            self._parsed[site.number, part] = (data, parse(data))
        return self._parsed[site.number, part][1]
