"""Runs a policy's learner for one experiment at one site, from epoch to epoch."""

from collections.abc import Callable
from typing import Any

import msgspec

from meshbandit._base import Hold, PeerError
from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.links import Channel, ChannelSet
from meshbandit._mesh.masking import MaskKey, Masks
from meshbandit._mesh.messages import (
    Assignment,
    Body,
    ChannelState,
    Checkpoint,
    Estimates,
    MessageCounts,
    Report,
    encode,
)
from meshbandit._mesh.tree import Tree
from meshbandit._policies.learning.learner import Host, LastingLearner, Learner, Snapshot
from meshbandit._policies.learning.progress import PartNames, StoredProgress
from meshbandit._serving import PullCounter, ReplayPosition
from meshbandit._storage import Changes, Notice, Stored, read_part, read_schema

_STEPS_AT_ONCE = 64  # Then the event loop gets its turn, even if no neighbour holds this one up.
_LIVE_ARMS_AT_ONCE = 1_024  # Over all those steps, since choices wait meanwhile.


class Observations(msgspec.Struct):
    """What all of a site's experiments have to say about the current event, besides packets."""

    notices: list[Notice] = []
    trace: list[dict[str, Any]] | None = None  # The messages sent, if they are being traced.
    is_journal_stale: bool = False  # A neighbour has shown that it lacks some writes.


class LearnerHost:
    """Lends a learner its settings and channels, and stores and reports its progress."""

    def __init__(
        self,
        mesh: MeshConfig,
        config: ExperimentConfig,
        assignment: Assignment,
        secret: bytes,
        make_learner: Callable[[Host], Learner],
        observations: Observations,
        now: float,
        stamp: Callable[[float], float],
    ) -> None:
        self.mesh, self.config, self.secret = mesh, config, secret
        self.now, self.ticked_at = now, 0.0
        self.pull_counter = PullCounter(len(config.arms), config.horizon)
        self.message_counts = MessageCounts()
        self._make_learner, self._observations = make_learner, observations
        self._stamp = stamp
        most = _LIVE_ARMS_AT_ONCE // len(config.arms) if mesh.is_live else _STEPS_AT_ONCE
        self._steps_at_once = min(max(most, 1), _STEPS_AT_ONCE)
        self._linked_at: float | None = None  # A time of day, as is the next.
        self._exchanged_at: float | None = None
        self._stepped_at: float | None = None
        self._names = PartNames.of(config.number)
        self._stored_checkpoints = 0
        self._learner_parts: set[str] = set()
        self._abandoned_parts: set[str] = set()  # Those of an earlier epoch's learner.
        self._open_channels(assignment)
        self._start_learner()

    def _open_channels(self, assignment: Assignment) -> None:
        self.assignment = assignment
        number, sites = self.config.number, assignment.neighbours
        self.channel_set = ChannelSet(number, assignment.epoch, sites, self.now)
        self.channels = self.channel_set.by_site
        self.masks = Masks(self.secret, assignment) if self.config.private else None
        self.tree = Tree(assignment, self.channels, self.masks, self.post)
        self.has_changed = True  # Since it was last stored.
        self.note_greeting()

    def _start_learner(self) -> None:
        self.pull_counter.epoch = self.assignment.epoch
        self.learner = self._make_learner(self)
        # What this site or another has found against the learner's answer. It lasts as the learner.
        self.objection: Hold | None = None
        self._expect_bodies()

    def _expect_bodies(self) -> None:
        bodies = self.learner.bodies
        self.channel_set.expect(bodies if self.masks is None else bodies | MaskKey)

    def begin_epoch(self, assignment: Assignment) -> None:
        """On fresh channels. Slots and the counts of messages go on, even with a new learner."""
        if isinstance(self.learner, LastingLearner):
            self._open_channels(assignment)
            self._expect_bodies()
            self.learner.begin_epoch()
            return
        self.pull_counter.wait_until(assignment.start_slot, self.learner.guidance()[0])
        self.pull_counter.begin_epoch(assignment.epoch)
        self._open_channels(assignment)
        self._start_learner()
        self._abandoned_parts, self._learner_parts = self._learner_parts, set()

    def time_of_day(self) -> float:
        return max(0.0, self._stamp(self.now))

    def evidence_time(self) -> float | None:
        """When the newest evidence is from, by the site's clock."""
        return self.learner.evidence_time(self._stepped_at)

    def note_greeting(self) -> None:
        """Learning is timed from the moment at which all neighbours have been heard."""
        if self._linked_at is None and not self.channel_set.ungreeted:
            self._linked_at = self.time_of_day()

    def advance(self) -> bool:
        """Let the learner go as far as it can. True asks to be called again soon."""
        learner = self.learner
        if self.masks is not None:
            self._exchange_keys(self.masks)
            if self._awaited_for_masks():
                return False
        for _ in range(self._steps_at_once):
            steps = learner.steps
            if learner.finished or not learner.advance():
                return False
            self.has_changed = True
            if learner.steps != steps:
                self._exchanged_at, self._stepped_at = self.time_of_day(), self.now
        return True

    def _exchange_keys(self, masks: Masks) -> None:
        if not masks.state.has_offered:
            self.post(list(self.channels.values()), masks.offer())
            self.has_changed = True
        for channel in (self.channels[site] for site in masks.awaited()):
            if (body := channel.peek()) is None:
                continue
            try:
                masks.hear(channel.site, body)
            except PeerError as error:
                self.reject(channel, str(error))
            else:
                channel.consume()
                self.has_changed = True

    def _awaited_for_masks(self) -> list[Channel]:
        """The neighbours that must be heard before anything can be masked.

        After a restart that includes the parent. A journal that has lost writes might put a used
        mask on another value, and the parent's first heartbeat shows whether this one has.
        """
        if self.masks is None:
            return []
        sites, parent = self.masks.awaited(), self.assignment.report_to
        if self.channel_set.was_restored and parent in self.channel_set.ungreeted - {*sites}:
            sites.append(parent)
        return [self.channels[site] for site in sites]

    def _describe(self, body: Body) -> dict[str, Any]:
        if isinstance(body, MaskKey):
            return {"type": body.__struct_config__.tag, "key": body.key.hex()}
        return self.learner.describe(body)

    def post(self, channels: list[Channel], body: Body) -> None:
        if not channels:
            return
        encoded = msgspec.Raw(encode(body))
        for channel in channels:
            channel.outbox.append(encoded)
        counts = self.message_counts
        counts.sends += 1
        counts.messages += len(channels)
        counts.bytes += len(channels) * len(encoded)
        if (trace := self._observations.trace) is not None:
            names, described = self.mesh.sites, self._describe(body)
            head = {"sender": names[self.assignment.site], "epoch": self.assignment.epoch}
            head |= {"experiment": self.config.name} if self.config.number else {}
            trace.extend(
                {**head, "receiver": names[each.site], "sequence": each.sent, **described}
                for each in channels
            )

    def reject(self, channel: Channel, reason: str) -> None:
        channel.discard()
        self.message_counts.refused += 1
        self._observations.notices.append(refusal(self.mesh, channel.site, reason))

    def blockers(self) -> list[int]:
        """The sites that hold this one up: itself, or those that its neighbours have named."""
        if self.learner.finished:
            return []
        own, named = self.assignment.site, []
        for channel in self._awaited_for_masks() or self.learner.awaited():
            consumed, site = channel.blocker
            is_known = site is not None and site != own and site < len(self.mesh.sites)
            is_current = is_known and consumed == channel.consumed
            named.append(site if is_current and site is not None else channel.site)
        return list(dict.fromkeys(named)) or [own]

    def state_for(self, channel: Channel) -> ChannelState:
        blocker = next(iter(self.blockers()), None)
        state = self.channel_set.state(channel, self.learner.finished, blocker)
        state.objection = self.objection
        return state

    def object_to_answer(self, objection: Hold) -> bool:
        """Withdraw any certificate, now or later. True if that is news."""
        if self.objection is not None or not objection.fits(len(self.config.arms)):
            return False
        if self.config.private or (objection.site or 0) >= len(self.mesh.sites):
            objection = Hold(objection.cause)
        self.objection, self.has_changed = objection, True
        return True

    def view(self) -> Estimates | None:
        view = self.learner.view()
        return view if view is None or self.objection is None else view.disputed(self.objection)

    def report(self) -> Report:
        learner, estimates = self.learner, self.view()
        # The pulls after the learning are arithmetic, and they stay out of the counter itself
        # because another epoch may still follow.
        has_tail = learner.finished and self.config.horizon is not None
        report = Report(
            epoch=self.assignment.epoch,
            slot=self.pull_counter.slot,
            finished=learner.finished,
            steps=learner.steps,
            view=estimates,
            error_bound=learner.error_bound(),
            marks=self.pull_counter.closed(estimates.leader if estimates and has_tail else None),
            traffic=msgspec.structs.replace(self.message_counts),
            linked_at=self._linked_at,
            exchanged_at=self._exchanged_at,
        )
        learner.add_to_report(report)
        return report

    def add_changes(self, changes: Changes, samples: ReplayPosition | None) -> None:
        """Add the parts that have changed since the last call."""
        self.has_changed, learner, names = False, self.learner, self._names
        snapshot = learner.snapshot()
        changes.parts[names.progress] = encode(
            StoredProgress(
                learner.finished,
                learner.steps,
                snapshot.often,
                {site: channel.position() for site, channel in self.channels.items()},
                samples,
                self.pull_counter.position(),
                self.message_counts,
                self._linked_at,
                self._exchanged_at,
                None if self.masks is None else self.masks.state,
                self.objection,
                self._stepped_at,
            )
        )
        if snapshot.seldom is not None:
            changes.parts[names.policy] = snapshot.seldom
        while self._abandoned_parts:
            changes.put(names.learner_prefix + self._abandoned_parts.pop(), None)
        for name, body in snapshot.parts.items():
            changes.put(names.learner_prefix + name, body)
            (self._learner_parts.discard if body is None else self._learner_parts.add)(name)
        if len(self.pull_counter.marks) != self._stored_checkpoints:
            self._stored_checkpoints = len(self.pull_counter.marks)
            changes.parts[names.checkpoints] = encode(self.pull_counter.marks)

    def release(self) -> None:
        """Its learner and tree refer back to it, and would stay until a full collection."""
        del self.learner, self.tree

    def part_names(self) -> list[str]:
        """All the parts that it may have stored."""
        *names, prefix = self._names
        return [*names, *(prefix + name for name in self._learner_parts)]

    def restore(self, stored: Stored) -> ReplayPosition | None:
        """Gives back the position in a table that was stored with the learner."""
        parts, names, learner = stored.parts, self._names, self.learner
        progress, prefix = read_schema(parts[names.progress], StoredProgress), names.learner_prefix
        learner.finished, learner.steps = progress.finished, progress.steps
        own = {name[len(prefix) :]: parts[name] for name in parts if name.startswith(prefix)}
        self._learner_parts = set(own)
        learner.restore(Snapshot(progress.learner, parts.get(names.policy), own))
        for site, channel in self.channels.items():
            channel.restore(progress.channels[site])
        self.channel_set.was_restored = True
        if self.masks is not None and progress.masks is not None:
            self.masks.restore(progress.masks)
        has_checkpoints = names.checkpoints in parts
        marks = read_part(stored, names.checkpoints, list[Checkpoint]) if has_checkpoints else []
        self.pull_counter.restore(progress.pulls, marks)
        self.message_counts, self.objection = progress.counts, progress.objection
        self._linked_at, self._exchanged_at = progress.linked_at, progress.exchanged_at
        self._stepped_at = progress.stepped_at
        return progress.samples


def refusal(mesh: MeshConfig, site: int, reason: str) -> Notice:
    """The log's line for a neighbour's message that was dropped as invalid."""
    return Notice(f"refused a message from {mesh.sites[site]}: {reason}", (site, reason[:9]))
