"""All of a site's experiments, and the links that they share."""

from collections import deque
from collections.abc import Iterator

from meshbandit._base import PeerError
from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.links import PeerLinks, StaleJournalError
from meshbandit._mesh.messages import (
    UNNUMBERED,
    Assigned,
    ChannelState,
    Contact,
    Envelope,
    EventsHome,
    EventsTaken,
    Heartbeat,
    Membership,
    Released,
    SiteState,
    Unnumbered,
    open_envelope,
    read_body,
)
from meshbandit._mesh.routes import Packet, Router
from meshbandit._policies.learning import LearnerHost, refusal
from meshbandit._serving.choices import ChoiceTracker
from meshbandit._site.core.experiment import Experiment
from meshbandit._site.core.forwarding import Forwarding
from meshbandit._site.core.phases import Phase
from meshbandit._site.core.replayed import ReplayedExperiment
from meshbandit._site.core.resources import SiteResources
from meshbandit._site.core.tracked import TrackedExperiment
from meshbandit._site.core.visits import Visits
from meshbandit._storage import Changes

_ENDED_IN_A_TICK = 8
_PAUSE_SECONDS = 2.0  # A longer gap between ticks means that this process itself stood still.


class Experiments:
    """Hands each packet to its experiment. An event costs only the experiments that it touches."""

    def __init__(
        self, mesh: MeshConfig, membership: Membership, resources: SiteResources, now: float
    ) -> None:
        self._resources = resources
        self.by_number: dict[int, Experiment] = {}
        # Those that take choices, by number and by name. At one site that is all or none.
        self.tracked: dict[int, TrackedExperiment] = {}
        self.by_name: dict[str, TrackedExperiment] = {}
        self.unended: list[Experiment] = []
        self.visits = Visits(self.tracked, resources)
        self.links = PeerLinks(mesh.run, mesh.patience_seconds)
        self.router = Router(self.links, resources.secret, mesh.patience_seconds)
        self._forwarding = Forwarding(self.links)
        self._ticked_at = now
        self.is_behind = False  # A neighbour is in an epoch that this site has not been told of.
        self._touched: dict[Experiment, None] = {}  # A set that keeps its order.
        self.reconfigure(mesh, membership, now)

    def __iter__(self) -> Iterator[Experiment]:
        return iter(self.unended)

    def reconfigure(self, mesh: MeshConfig, membership: Membership, now: float) -> None:
        self.mesh = mesh
        for config in mesh.experiments:
            experiment = self.by_number.get(config.number)
            if experiment is None:
                experiment = self.by_number[config.number] = self._begin(config, now)
            elif experiment.phase is Phase.ENDED and experiment.config == config:
                experiment.mesh = mesh
                continue
            experiment.reconfigure(mesh, config, membership, now)
            self._touched[experiment] = None
        self.unended = [each for each in self.by_number.values() if each.phase is not Phase.ENDED]
        self.visits.reconfigure(mesh, [e for e in self.unended if isinstance(e, TrackedExperiment)])
        self._ended = deque(each for each in self.by_number.values() if each.phase is Phase.ENDED)

    def _begin(self, config: ExperimentConfig, now: float) -> Experiment:
        mesh, resources = self.mesh, self._resources
        rewards = resources.supply(mesh, config, resources.secret)
        if not isinstance(rewards, ChoiceTracker):
            return ReplayedExperiment(mesh, config, resources, now, rewards)
        experiment = TrackedExperiment(mesh, config, resources, now, rewards)
        self.tracked[config.number] = self.by_name[config.name] = experiment
        return experiment

    def connect(self, site: int, contacts: dict[int, Contact], now: float) -> None:
        self.links.connect(site, contacts, now)
        self.router.link_states.connect(contacts, now)

    def assign(self, assigned: Assigned, now: float) -> None:
        """Connect to the neighbours, and begin any new epochs."""
        self.connect(assigned.site, assigned.contacts, now)
        self.is_behind = False
        for experiment in self.unended:
            assignment = assigned.assignments.get(experiment.config.number)
            self._touched[experiment] = None
            if experiment.assign(assignment, now) and assignment is not None:
                self.links.greet(assignment.neighbours)

    def receive(self, packets: list[Packet], now: float, is_direct: bool = True) -> list[Heartbeat]:
        """Take packets, and give back the heartbeats among them. A bad one changes nothing."""
        heartbeats: list[Heartbeat] = []
        run, neighbours = self.links.run, self.links.neighbours
        link_heard_at = self.router.link_states.heard_at
        for sender, data in packets:
            if is_direct and sender not in neighbours:
                continue
            try:
                envelope = open_envelope(data, run, sender)
                if is_direct:
                    link_heard_at[sender] = now
                if not envelope.sequence and (body := read_body(envelope, UNNUMBERED)) is not None:
                    heartbeats += self._take_unnumbered(envelope, body, now, is_direct)
                elif sender in neighbours and (
                    host := self._host(envelope.experiment, envelope.epoch, sender)
                ):
                    self._touched[self.by_number[envelope.experiment]] = None
                    host.channel_set.receive(envelope)
                    neighbours[sender].heard_at = now
            except StaleJournalError as error:
                self.by_number[envelope.experiment].fail(error)
            except PeerError as error:
                self._refuse(sender, str(error))
        return heartbeats

    def _take_unnumbered(
        self, envelope: Envelope, body: Unnumbered, now: float, is_direct: bool
    ) -> list[Heartbeat]:
        sender = envelope.sender
        if isinstance(body, EventsHome | EventsTaken):
            experiment = self.tracked.get(envelope.experiment)
            if experiment is not None and not experiment.config.private:
                self._forwarding.hear(experiment, sender, body, now)
                self.touch(experiment)
        elif isinstance(body, Heartbeat):
            if sender in self.links.neighbours:
                self._hear(sender, body, now)
                return [body]
        elif is_direct and (relayed := self.router.hear(sender, body, now)):
            return self.receive([relayed], now, is_direct=False)
        return []

    def _host(self, number: int, epoch: int, sender: int) -> LearnerHost | None:
        """The host that has a channel to a neighbour, in this experiment and epoch."""
        experiment = self.by_number.get(number)
        if experiment is None or experiment.host is None:
            self.is_behind |= experiment is None or experiment.phase is Phase.WAITING
            return None
        host = experiment.host
        if epoch == host.assignment.epoch and sender in experiment.channels:
            return host
        self.is_behind |= epoch > host.assignment.epoch
        return None

    def _hear(self, sender: int, heartbeat: Heartbeat, now: float) -> None:
        """A channel whose state cannot be true is refused, and does not spoil the others."""
        is_in_step = True
        for number, state in heartbeat.channels.items():
            host = self._host(number, state.epoch, sender)
            if host is None:
                is_in_step &= not self._is_past(number, state.epoch)
                continue
            channel = host.channels[sender]
            # A live mesh has a heartbeat every second, and most change nothing for the learner.
            if not self.mesh.is_live or channel.outbox or sender in host.channel_set.ungreeted:
                self.touch(self.by_number[number])
            try:
                host.channel_set.hear(channel, state)
            except StaleJournalError as error:
                self.by_number[number].fail(error)
            except PeerError as error:
                self._refuse(sender, str(error))
                is_in_step = False
            if state.objection is not None and host.object_to_answer(state.objection):
                self.by_number[number].has_objected = True
                self.touch(self.by_number[number])
            host.now = now
            host.note_greeting()
        contact = self.links.contacts[sender]
        self.links.hear(sender, heartbeat, now, is_in_step=is_in_step)
        if self.links.contacts[sender] != contact:
            self._resend_to(sender)

    def _is_past(self, number: int, epoch: int) -> bool:
        experiment = self.by_number.get(number)
        return experiment is not None and experiment.is_active and epoch < (experiment.epoch or 0)

    def _resend_to(self, site: int) -> None:
        """What was sent to a neighbour's earlier process is lost."""
        for experiment in self.unended:
            if site in experiment.channels:
                experiment.channels[site].resend_due = True
                self._touched[experiment] = None

    def _refuse(self, sender: int, reason: str) -> None:
        self._resources.observations.notices.append(refusal(self.mesh, sender, reason))
        if host := next((each.host for each in self.unended if each.host), None):
            host.message_counts.refused += 1

    def tick(self, now: float) -> None:
        ungreeted: set[int] = set()
        for experiment in self.unended:
            experiment.tick(now)
            self._touched[experiment] = None
            if experiment.is_active and (host := experiment.host) is not None:
                ungreeted |= host.channel_set.ungreeted
                if not host.learner.finished and not self.mesh.is_live:
                    host.learner.awaited()  # Raises if a neighbour has ended without this site.
        if self.links.contacts or len(self.mesh.sites) == 1:
            self._forwarding.tick(self.visits.running, now)
        for _ in range(min(len(self._ended), _ENDED_IN_A_TICK)):  # They still have keys to expire.
            self._ended.rotate()
            self._ended[0].tick(now)
            self._touched[self._ended[0]] = None
        is_watching = self.is_watching
        gap, self._ticked_at = now - self._ticked_at, now
        if gap > _PAUSE_SECONDS:
            self.links.excuse(gap, now)
        if gap > _PAUSE_SECONDS or not is_watching:  # Then it expects to hear nothing.
            self.router.link_states.excuse(gap, now)
        self.links.tick(now, is_watching=is_watching, ungreeted=ungreeted)
        self.router.tick(now, self.site_state)

    def site_state(self) -> SiteState:
        phases, resources = {each.phase for each in self.unended}, self._resources
        is_private = resources.requires_privacy or any(e.private for e in self.mesh.experiments)
        is_open = resources.serves_choices and not is_private
        return SiteState(
            "leaving"
            if Phase.LEAVING in phases
            else "failed"
            if Phase.FAILED in phases
            else "running",
            resources.release,
            sum(each.tracker.serial for each in self.tracked.values()) if is_open else None,
            sorted(self.router.link_states.down),
        )

    @property
    def is_watching(self) -> bool:
        """Whether a quiet neighbour matters. After a run with a horizon, neighbours just leave."""
        is_needed = self.mesh.is_live or self.router.is_troubled
        return is_needed or any(each.is_learning for each in self.unended)

    def touch(self, experiment: Experiment) -> None:
        self._touched[experiment] = None

    def settle(self, now: float, changes: Changes | None, packets: list[tuple[int, bytes]]) -> bool:
        """Let the touched experiments learn, and add what follows. True if work is left over."""
        touched, self._touched = self._touched, {}
        for experiment in touched:
            if experiment.advance(now):
                self._touched[experiment] = None
            if experiment.has_objected:
                experiment.has_objected = False
                self.links.greet(self.links.neighbours)
            if changes is not None:
                experiment.add_changes(changes)
            if experiment.channels and (host := experiment.host) is not None:
                host.channel_set.add_packets(packets, self.links, host.message_counts)
        if self._forwarding.packets:
            packets += self._forwarding.packets
            self._forwarding.packets = []
        return bool(self._touched)

    def heartbeats(
        self, own: Contact, released: Released | None, stored_time: float
    ) -> list[tuple[int, bytes]]:
        return self.links.heartbeats(own, self._states_for, released, stored_time)

    def _states_for(self, site: int) -> dict[int, ChannelState]:
        return {
            each.config.number: each.host.state_for(each.channels[site])
            for each in self.unended
            if each.host is not None and site in each.channels
        }

    def silent(self, now: float, seconds: float) -> list[int]:
        """The neighbours that learning needs, and that no route has reached for that long."""
        quiet = self.links.silent(now, seconds)
        learning = [each for each in self.unended if each.is_learning] if quiet else []
        return [site for site in quiet if any(site in each.channels for each in learning)]

    @property
    def have_finished(self) -> bool:
        """Whether there was learning to do at this site, and it is done or its log has run out."""
        active = [each for each in self.unended if each.is_active]
        return bool(active) and all(each.has_finished for each in active)
