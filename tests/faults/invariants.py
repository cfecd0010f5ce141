"""What must hold after every step, whatever the faults."""

from functools import lru_cache

import msgpack
import msgspec
import numpy as np

from faults.private_invariants import LeakWatcher
from meshbandit._base import limits
from meshbandit._mesh.messages import Assigned, Released, unpack_reply
from meshbandit._mesh.routes.seals import Seals
from meshbandit._policies.learning.progress import StoredProgress
from meshbandit._policies.lockstep import LockstepLearner
from meshbandit._policies.split.horizon import HorizonLearner
from meshbandit._policies.tally.learner import TallyLearner
from meshbandit._site.core.records import read_placement
from meshbandit._site.core.replayed import ReplayedExperiment
from meshbandit._storage import read_schema

_read_directive = lru_cache(64)(unpack_reply)  # Most are repeats.


def unsealed(source, relayed):
    """What a site has sent by a relay. Both ends have the same key for it."""
    record, ends = source.core.record, (relayed["source"], relayed["target"])
    key = source.core.experiments.router.key_of(relayed["target"])
    return Seals(record.secret, record.mesh.run).open(*ends, key, relayed["sealed"])


class Watcher:
    """Is told of all that the processes do, and raises at the first thing that is wrong."""

    expects_refusals = False  # As when a site is started twice, or has lost writes.

    def __init__(self, messages=None):
        # Starting from an undisturbed run's messages holds this run to the very same bits.
        self.messages = dict(messages or {})
        self._rounds, self._answers, self._parsed = {}, {}, {}
        self.leaks = LeakWatcher()

    def warned(self, process, text):
        is_refusal = text.startswith(("refused a message", "refused a request"))
        is_failure = "learns no more" in text
        assert self.expects_refusals or not is_refusal, f"an honest message was refused: {text}"
        assert self.expects_refusals or not is_failure, text

    def stored(self, site):
        """A site has written to its disk, so all that it holds now would survive a crash."""

    def stepped(self, site):
        for experiment in site.core.experiments or ():
            host = experiment.host
            if not experiment.is_active:
                continue
            for channel in host.channels.values():
                held = max(len(channel.outbox), len(channel.inbox))
                assert held <= limits.UNACKNOWLEDGED_MESSAGES
            if isinstance(host.learner, LockstepLearner | TallyLearner):
                self._check_rounds(experiment, host)
            elif isinstance(host.learner, HorizonLearner):
                period = (host.assignment.epoch, host.learner.steps)
                evidence = host.learner.run.evidence
                assert evidence == self._rounds.setdefault(period, evidence), "verdicts differ"

    def _check_rounds(self, experiment, host):
        learner, epoch = host.learner, (experiment.config.number, host.assignment.epoch)
        is_lockstep = isinstance(learner, LockstepLearner)
        if is_lockstep and not hasattr(learner.policy, "columns"):
            return  # A baseline has no candidates to agree on.
        candidates = (learner.policy.columns if is_lockstep else learner.plan).tolist()
        agreed = self._rounds.setdefault((epoch, learner.steps), candidates)
        assert candidates == agreed, "agents differ on the candidates of a round"
        if learner.finished and (view := learner.view()) and view.decided_at is not None:
            answer = self._answers.setdefault(epoch, view.leader)
            assert view.leader == answer, "two answers were certified in one epoch"
        if epoch == (0, 0) and isinstance(experiment, ReplayedExperiment) and not learner.finished:
            used, arms, repeats, _ = experiment.replay.position()
            drawn = np.frombuffer(used, np.int64).sum() + repeats * (len(arms) // 8)
            counted = learner.policy.slot if is_lockstep else learner.seen.total_count
            assert drawn == counted, "a sample was lost or counted twice"

    def packet_sent(self, site, receiver, data):
        fields = msgpack.unpackb(data, strict_map_key=False)
        _, _, epoch, _, sequence, acknowledged, body, *rest = fields
        number = rest[0] if rest else 0
        if body is not None and body["type"] == "relayed" and body["source"] == site.number:
            self.packet_sent(site, body["target"], unsealed(site, body))
        if body is not None and body["type"] in (
            "relayed",
            "adverts",
            "link-check",
            "events",
            "events-taken",
        ):
            return
        if body is not None and body["type"] == "heartbeat":
            for number, (epoch, consumed, sent, *_) in body["channels"].items():
                self._check_stored(site, receiver, number, epoch, sent, consumed)
            return
        self._check_stored(site, receiver, number, epoch, sequence, acknowledged)
        if sequence:
            self.leaks.message_sent(site, number, epoch, body)
        if sequence and not self.expects_refusals:
            first = self.messages.setdefault((number, epoch, site.number, receiver, sequence), body)
            assert body == first, "one message number was used for two different messages"

    def _check_stored(self, site, receiver, number, epoch, sequence, acknowledged):
        placement = self._read(
            site, f"{number}/placement", lambda _: read_placement(site.disk, number)
        )
        assert placement.assignment.epoch == epoch, "an epoch was used before it was stored"
        progress = self._read(
            site, f"{number}/progress", lambda data: read_schema(data, StoredProgress)
        )
        delivered, consumed, outbox = progress.channels[receiver]
        assert sequence <= delivered + len(outbox), "a message was sent before it was stored"
        assert acknowledged <= consumed, "a message was acknowledged before its effect was stored"

    def directive_sent(self, hub, data):
        directive = _read_directive(data)
        if not isinstance(directive, Assigned | Released):
            return
        self.leaks.directive_sent(hub)
        parts = hub.disk.parts
        mesh = self._read(hub, "mesh", msgspec.msgpack.decode)
        if isinstance(directive, Released):
            is_stored = mesh["outcome"] is not None or directive.superseded
            assert is_stored, "agents were released before the end was stored"
            return
        assert directive.revision <= mesh["revision"], "a change was issued before it was stored"
        for number, assignment in directive.assignments.items():
            epochs = self._read(hub, f"experiment {number}", msgspec.msgpack.decode)["epochs"]
            assert not epochs or assignment.epoch <= epochs[-1]["number"], (
                "an epoch was issued before it was stored"
            )
            if directive.acknowledged:
                report = parts.get(f"report {number} {directive.site}")
                is_stored = report is not None and msgspec.msgpack.decode(report)["finished"]
                assert is_stored, "a report was acknowledged before it was stored"

    def restarted(self, site):
        """All that the site has ever acknowledged is still in its counts."""
        for name, acknowledged in site.acknowledged.items():
            experiment = site.experiment(name)
            if experiment is not None and site.disk.parts:
                acknowledged.check_against(experiment.tracker.counts, site.key)

    def _read(self, process, part, parse):
        data = process.disk.parts[part]
        if self._parsed.get((process, part), (None,))[0] is not data:
            self._parsed[process, part] = (data, parse(data))
        return self._parsed[process, part][1]
