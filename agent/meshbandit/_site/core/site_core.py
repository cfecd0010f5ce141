"""An agent's life in a mesh: it joins, follows the coordinator, learns, and is released."""

from collections.abc import Callable

from msgspec.structs import replace

from meshbandit._base import InputError, RunError
from meshbandit._config import MeshConfig, PolicySettings
from meshbandit._mesh.links import answer_twin
from meshbandit._mesh.messages import (
    Assigned,
    Contact,
    Directive,
    Heartbeat,
    Refused,
    Released,
    StatusRequest,
    Waiting,
    encode,
    pack,
)
from meshbandit._policies import Description, describe_built_in
from meshbandit._policies.learning import LearnerHost, Observations
from meshbandit._results import SiteOverview
from meshbandit._site.core import directives, events, records
from meshbandit._site.core.clock import SiteClock, last_step
from meshbandit._site.core.events import COORDINATOR, Event, SiteEffects
from meshbandit._site.core.experiments import Experiments
from meshbandit._site.core.public_reports import RELEASED
from meshbandit._site.core.records import SiteRecord
from meshbandit._site.core.reporter import Reporter
from meshbandit._site.core.resources import SiteResources, Supply
from meshbandit._site.core.survey import Survey
from meshbandit._storage import Changes, Notice, Stored, resuming

TICK_SECONDS = 0.1
_LEAST_LINGER_SECONDS = 10.0
_MISFIT = "refused a message from the coordinator: it does not fit the run"


class SiteCore:
    """All of an agent's logic. ``handle`` takes each event, and raises if the agent must end."""

    def __init__(
        self,
        record: SiteRecord,
        identity: bytes,
        supply: Supply,
        stored: Stored | None,
        clock: SiteClock,
        *,
        release: str = "",
        traces: bool = False,
        requires_privacy: bool = False,
        find_policy: Callable[[PolicySettings], Description] = describe_built_in,
    ) -> None:
        """``stored`` is None for an agent that keeps no journal. Every ``now`` is by ``clock``."""
        self.clock, now = clock, clock.started_at
        self.record, self._is_journalled, self._traces = record, stored is not None, traces
        self.reporter = Reporter(identity, record, now)
        self.experiments: Experiments | None = None  # Once it knows the configuration.
        self._survey = Survey()
        self.joined = 0  # How many agents the coordinator has admitted, once this is one.
        self.released: Released | None = None
        self.refusal: str | None = None  # Why the coordinator will not have this agent.
        stored = stored or Stored()
        self.reporter.backup = stored.parts.get(records.BACKUP_PART, b"")
        self._resources = SiteResources(
            secret=record.secret,
            site=lambda: record.site,
            release=release,
            serves_choices=record.feed == "live",
            requires_privacy=requires_privacy,
            supply=supply,
            find_policy=find_policy,
            stamp=clock.stamp,
            time_of_day=clock.time_of_day,
            stored=stored,
            table=bytearray(stored.parts.get(records.TABLE_PART, b"")),
            observations=Observations(),
        )
        self._unsaved: dict[str, bytes] = {}
        self._is_record_unsaved = True
        self._connected: dict[int, Contact] | None = None  # The contacts last given to the runtime.
        with resuming():
            self._resume(stored, now)

    def _resume(self, stored: Stored, now: float) -> None:
        record = self.record
        if stored.lost_writes:
            record.lost_writes += stored.lost_writes
            self._warn(
                f"the journal has lost its last {stored.lost_writes:,} writes, to a damaged log or"
                " a restored backup. Any choices and rewards in them are gone"
            )
        if record.mesh is not None:
            experiments = self._configure(record.mesh, now)
            if record.site is not None:
                experiments.connect(record.site, record.contacts, now)

    @property
    def is_admitted(self) -> bool:
        return self.record.mesh is not None or self.joined > 0

    @property
    def site_name(self) -> str | None:
        """None until the coordinator has placed an agent that asked for no site."""
        site, experiments = self.record.site, self.experiments
        return self.record.name if site is None or not experiments else experiments.mesh.sites[site]

    @property
    def needs_coordinator(self) -> bool:
        """Whether it can do nothing more until the coordinator answers."""
        record, has_finished = self.record, self.experiments and self.experiments.have_finished
        is_stuck = record.site is None or (has_finished and not record.acknowledged)
        return bool(is_stuck) and self.released is None

    @property
    def first_host(self) -> LearnerHost | None:
        """That of the default experiment, which is the only one in a run with a horizon."""
        experiment = self.experiments.by_number.get(0) if self.experiments else None
        return experiment.host if experiment else None

    def sites(self, now: float) -> dict[str, SiteOverview]:
        """How each site of the mesh is doing."""
        assert self.experiments is not None
        return self._survey.look(self.experiments, self.record.site, now)

    def handle(self, event: Event, now: float) -> SiteEffects:
        if type(event) is events.Served:
            return self._after_serving(event.experiments)
        was_released = self.released is not None
        if type(event) is not events.PacketsReceived:
            self._take(event, now)
        elif self.experiments is not None:
            for heartbeat in self.experiments.receive(event.packets, now):
                self._hear(heartbeat)
        effects = self._settle(now)
        # While learning goes on, a word to the coordinator can wait for the next tick.
        is_busy = type(event) is events.PacketsReceived and (effects.messages or effects.has_more)
        if not was_released and (self.released is not None or not is_busy):
            self._add_status(effects, event, now)
        return effects

    def _take(self, event: Event, now: float) -> None:
        match event:
            case events.Ticked():
                self._tick(now)
            case events.Directed(directive) if self.released is None:
                self._follow(directive, now)
            case events.Reconnected():
                self.reporter.is_registered = False
                self.reporter.speak_now(now)
            case events.Moved(address):
                contact = self.record.contact
                self._announce(
                    replace(contact, address=address, incarnation=contact.incarnation + 1)
                )

    def _after_serving(self, numbers: tuple[int, ...]) -> SiteEffects:
        assert self.experiments is not None
        effects = SiteEffects(changes=(changes := Changes()))
        for number in numbers:
            experiment = self.experiments.tracked[number]
            tracker = experiment.tracker
            tracker.add_changes(changes)
            if tracker.sampler.is_ready and experiment.is_learning:
                self.experiments.touch(experiment)
                effects.has_more = True
        self.clock.add_changes(changes)
        return effects

    def _hear(self, heartbeat: Heartbeat) -> None:
        if heartbeat.twin is not None:
            self._announce(answer_twin(self.record.contact, heartbeat.twin))
        if heartbeat.released is not None:
            self._release(replace(heartbeat.released, superseded=False))

    def _tick(self, now: float) -> None:
        experiments = self.experiments
        if experiments is None or self.released is not None:
            return
        experiments.tick(now)
        if self.record.acknowledged and not experiments.mesh.is_live:
            # The report is safe, so a coordinator that has gone for good need not be waited for.
            seconds = max(experiments.mesh.patience_seconds, _LEAST_LINGER_SECONDS)
            hosts = [each.host for each in experiments if each.host is not None]
            is_needed = any(each.outbox for host in hosts for each in host.channels.values())
            if now - self.reporter.answered_at > seconds * (10 if is_needed else 1):
                self._release(Released(experiments.mesh.run, "complete", None))

    def _follow(self, directive: Directive, now: float) -> None:
        self.reporter.answered_at = now
        match directive:
            case Refused():
                self._be_refused(directive)
            case Released():
                self._release(directive)
            case StatusRequest(number):
                self.reporter.speak_now(now, number)
            case Waiting() if self.record.site is None:
                known = self.experiments.mesh if self.experiments else None
                if directives.can_succeed(directive.mesh, known):
                    self._wait(directive, now)
                else:
                    self._warn(_MISFIT, "misfit")
            case Assigned() if self.experiments:
                self.reporter.is_registered = False  # Unless it fits, its sender may be behind.
                if directive.revision < self.record.revision:
                    return
                mesh, find_policy = self.experiments.mesh, self._resources.find_policy
                if directives.fits(directive, mesh, self.record, find_policy):
                    self._take_place(directive, now)
                else:
                    self._warn(_MISFIT, "misfit")

    def _be_refused(self, refused: Refused) -> None:
        """An agent that was admitted to a live mesh goes on serving its application."""
        if not (self.is_admitted and self._resources.serves_choices and not refused.is_final):
            raise (InputError if refused.bad_input else RunError)(refused.reason)
        self.reporter.is_registered = False
        self.refusal = f"the coordinator refuses this agent: {refused.reason}"
        self._warn(self.refusal, "refused")

    def _wait(self, waiting: Waiting, now: float) -> None:
        known, mesh, record = self.experiments, waiting.mesh, self.record
        if known is None or known.mesh.run != mesh.run:
            if record.mesh is not None:
                return
            self.experiments, record.revision = None, 0
            self.reporter.speak_now(now)
        elif waiting.joined:
            self.joined = waiting.joined
        if mesh.revision >= record.revision:
            self._configure(mesh, now)
            record.revision = mesh.revision
            # A live agent serves choices once it is admitted, which binds it to this run. Any
            # other is free to join a coordinator that starts afresh, until it has its place.
            if self.is_admitted and record.feed == "live" and record.mesh != mesh:
                record.mesh, self._is_record_unsaved = mesh, True
            if record.mesh is not None:
                self._keep(waiting.backup)

    def _keep(self, backup: bytes) -> None:
        if backup and backup != self.reporter.backup:
            self.reporter.backup = self._unsaved[records.BACKUP_PART] = backup
            self._is_record_unsaved = True

    def _configure(self, mesh: MeshConfig, now: float) -> Experiments:
        observations = self._resources.observations
        if observations.trace is None and (self._traces or mesh.trace):
            observations.trace = []
        has_private = any(each.private for each in mesh.experiments)
        self.reporter.withholds_errors = has_private or self._resources.requires_privacy
        if self.experiments is None:
            self.experiments = Experiments(mesh, self.record.membership, self._resources, now)
        else:
            self.experiments.reconfigure(mesh, self.record.membership, now)
        return self.experiments

    def _take_place(self, assigned: Assigned, now: float) -> None:
        record, table, experiments = self.record, self._resources.table, self.experiments
        assert experiments is not None
        self.joined, self.refusal = max(self.joined, 1), None
        if assigned.twin is not None:
            self._announce(answer_twin(record.contact, assigned.twin))
        if record.site is None:
            if assigned.data_offset == len(table) and assigned.data:
                table += assigned.data
                self.reporter.ask_for_next_piece(now)
            if len(table) < assigned.data_size:
                return
            self._unsaved[records.TABLE_PART] = bytes(table)
        if record.site is None or assigned.revision > record.revision:
            record.site, record.revision = assigned.site, assigned.revision
            record.mesh, record.membership = assigned.mesh or experiments.mesh, assigned.membership
            record.keys = assigned.keys or record.keys
            record.acknowledged, self._is_record_unsaved = False, True
            self._configure(record.mesh, now)
        experiments.assign(assigned, now)
        self._keep(assigned.backup)
        self.reporter.is_registered = True
        if assigned.mesh is not None:  # The coordinator does not know that this site follows it.
            self.reporter.speak_now(now)
        if assigned.acknowledged and experiments.have_finished and not record.acknowledged:
            record.acknowledged = self._is_record_unsaved = True

    def _announce(self, contact: Contact) -> None:
        """Tell everyone of a change in this agent's own contact."""
        if contact != self.record.contact:
            self.record.contact, self._is_record_unsaved = contact, True
            self.reporter.is_registered = False
            if self.experiments is not None:
                self.experiments.links.greet(self.experiments.links.neighbours)

    def _release(self, released: Released) -> None:
        experiments = self.experiments
        if self.released is None:
            self.released = released
            for experiment in experiments or ():
                experiment.close()
            if experiments is not None and self.news_of_the_end is not None:
                experiments.links.greet(experiments.links.neighbours)

    @property
    def news_of_the_end(self) -> Released | None:
        """What to tell neighbours, one of whom may have been down when a live mesh was stopped."""
        released, mesh = self.released, self.record.mesh
        return released if mesh and mesh.is_live and released and not released.superseded else None

    @property
    def has_unreported_counts(self) -> bool:
        """Whether the run has ended, and this site has served choices that a result may lack."""
        released, tracked = self.released, self.experiments.tracked if self.experiments else {}
        is_lacking = released and (released.lacking is None or self.record.site in released.lacking)
        return bool(is_lacking) and any(each.tracker.serial for each in tracked.values())

    def _warn(self, text: str, kind: str | None = None) -> None:
        self._resources.observations.notices.append(Notice(text, kind))

    def _settle(self, now: float) -> SiteEffects:
        """Learn as far as possible, and gather all that the event has led to."""
        changes = Changes() if self._is_journalled and self.released is None else None
        effects, experiments = SiteEffects(changes=changes), self.experiments
        is_live = bool(experiments and experiments.tracked)
        if experiments is not None and self.is_admitted:
            links = experiments.links
            effects.has_more = experiments.settle(now, changes, effects.messages)
            if links.owes_heartbeats:
                ending = self.news_of_the_end
                effects.messages += experiments.heartbeats(
                    self.record.contact, ending, last_step(now) if is_live else 0.0
                )
            router = experiments.router
            router.keys, router.incarnation = self.record.keys, self.record.contact.incarnation
            effects.messages = router.route(effects.messages, now)
            if links.contacts is not self._connected and self.record.site is not None:
                effects.contacts = self._connected = self.record.contacts = links.contacts
                self._is_record_unsaved = True
        observations = self._resources.observations
        if observations.is_journal_stale and not self.record.lost_writes:
            self.record.lost_writes, self._is_record_unsaved = 1, True  # So results name this site.
        if self._is_record_unsaved and changes is not None:
            changes.parts[records.SITE_PART] = encode(self.record)
            changes.parts |= self._unsaved
            self._is_record_unsaved, self._unsaved = False, {}
        if changes is not None:
            self.clock.add_time(changes, now, is_live=is_live)
        if observations.notices:
            effects.notices, observations.notices = observations.notices, []
        if observations.trace:
            effects.trace, observations.trace = observations.trace, []
        return effects

    def _add_status(self, effects: SiteEffects, event: Event, now: float) -> None:
        experiments, leaving = self.experiments, None
        if self.released is not None:
            effects.released, leaving = self.released, RELEASED
        elif isinstance(event, events.Stopping):
            leaving = event.reason
            self.reporter.speak_now(now, request=1)  # So that its latest counts go with it.
        elif not self.reporter.is_due(experiments, now):
            return
        status = self.reporter.status(experiments, len(self._resources.table), now, leaving)
        effects.messages.append((COORDINATOR, pack(status)))
