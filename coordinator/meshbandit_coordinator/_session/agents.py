"""The coordinator's conversation with each agent: what it is told, and what it has said."""

from collections import defaultdict

from msgspec.structs import replace

from meshbandit._base import PeerError
from meshbandit._mesh.links import Sightings
from meshbandit._mesh.messages import (
    LEAST_PIECE_BYTES,
    VERSION,
    Assigned,
    Contact,
    Directive,
    SiteState,
    Status,
    StatusRequest,
    Waiting,
    pack,
)
from meshbandit._storage import Notice
from meshbandit_coordinator._membership import (
    Admissions,
    AgentRecord,
    Backups,
    Mesh,
    Records,
    table_piece,
)
from meshbandit_coordinator._session.polls import StatusPoll

POLL_SECONDS = 2.0  # Plus a little for each agent.
PATIENT_POLL_SECONDS = 5.0  # Where a slow agent would be missing from a result or a change.
_REMIND_SECONDS = 3.0


class Agents:
    """Keeps every agent at the mesh's latest revision, and takes in their statuses."""

    def __init__(self, mesh: Mesh, records: Records, backups: Backups, now: float) -> None:
        self._mesh, self._records, self._backups = mesh, records, backups
        self._sealed = 0, b""  # A revision, and its backup.
        self.admissions = Admissions(mesh, records.agents)
        if mesh.record.has_started and not self.admissions.by_site.keys() >= set(mesh.present()):
            raise ValueError("a site that takes part has no agent")
        self.messages: list[tuple[bytes, bytes]] = []  # Since the last event's effects.
        self.notices: list[Notice] = []
        self.site_states: dict[int, SiteState] = {}  # The latest that each site has sent.
        self._polls: list[StatusPoll] = []
        self._revisions: dict[bytes, int] = {}  # The latest that each agent is known to follow.
        self._sightings: defaultdict[int, Sightings] = defaultdict(Sightings)
        self._announced, self._remind_at = mesh.record.revision, now + _REMIND_SECONDS

    def at(self, site: int) -> AgentRecord:
        return self.admissions.by_site[site]

    def reachable(self) -> dict[int, AgentRecord]:
        """By site, the agents that have not said that they are gone."""
        return {site: each for site, each in self.admissions.by_site.items() if each.gone is None}

    def is_up_to_date(self, agent: AgentRecord) -> bool:
        """Whether an agent has been heard from since the mesh last changed."""
        return self._revisions.get(agent.identity) == self._mesh.record.revision

    def is_done(self, site: int) -> bool:
        """Whether the site has reported the end of all its learning."""
        experiments = [each for each in self._mesh.unended() if site in each.assignments]
        return all(each.is_finished_at(site) for each in experiments)

    def send(self, agent: AgentRecord | Status, directive: Directive) -> None:
        route = b"a" + agent.identity
        self.messages.append((route, pack(directive)))

    def _at_route(self, route: bytes) -> AgentRecord | None:
        return self.admissions.agents.get(route.removeprefix(b"a"))

    def name_at(self, route: bytes) -> str | None:
        """The site whose agent a request came from, even if the request cannot be read."""
        agent = self._at_route(route)
        return None if agent is None or agent.site is None else self._mesh.name_of(agent.site)

    def hear_other_protocol(self, route: bytes, version: int) -> None:
        agent = self._at_route(route)
        if agent is not None and agent.contact.protocol == VERSION:
            agent.contact = replace(agent.contact, protocol=version)
            if self._mesh.record.has_started:
                self._records.save(agent)

    @property
    def is_being_upgraded(self) -> bool:
        """Whether some site last ran another release, so that silence is to be expected."""
        agents, members = self.admissions.by_site.values(), self._mesh.neighbours
        return any(each.contact.protocol != VERSION for each in agents if each.site in members)

    def poll(self, now: float, seconds: float, sites: set[int] | None = None) -> StatusPoll:
        """Ask some sites from ``now`` on, or all that may have counts to report."""
        reachable, records = self.reachable(), self._mesh.record.sites
        if sites is None:
            sites = {site for site in reachable if records[site].membership != "removed"}
        sites = sites & reachable.keys()
        poll = StatusPoll(sites, self._mesh.record.revision, now, seconds + len(sites) / 50)
        self._polls.append(poll)
        return poll

    @property
    def is_polling(self) -> bool:
        return bool(self._polls)

    def unheard(self) -> list[int]:
        """The sites that take part, and have not spoken since this process started.

        Any of them may hold a change that a restored journal lacks.
        """
        present = self._mesh.present() if self._mesh.record.has_started else []
        return [site for site in present if self.at(site).identity not in self._revisions]

    def check(self, status: Status) -> None:
        """Raises PeerError for a status that cannot be true."""
        mesh = self._mesh
        experiments = {each.config.number: each for each in mesh.experiments.values()}
        named = [*status.silent, *status.site_state.links_down]
        fits = all(site < len(mesh.record.sites) for site in named)
        for number, report in status.reports.items():
            experiment = experiments.get(number)
            if experiment is None:
                fits = False
            elif experiment.takes_report_of(status.identity):
                epochs = experiment.record.epochs
                arms, last = len(experiment.config.arms), epochs[-1].number if epochs else 0
                fits &= report.fits(arms, last, may_lack_arms=experiment.keeps_evidence)
        if not fits:
            raise PeerError("a status that does not fit the run")

    def hear(self, agent: AgentRecord, status: Status) -> bool:
        """Take in a status. False if it is from a process that has since been replaced."""
        site, mesh = agent.site, self._mesh
        if site is not None:
            self._sightings[site].note(status.contact)
        if status.contact.incarnation < agent.contact.incarnation:
            return False
        self._revisions[agent.identity] = status.revision
        if status.run == mesh.record.run and status.revision > mesh.record.followed_revision:
            mesh.record.followed_revision = status.revision
            self._records.save(mesh.record)
        if (status.contact, status.lost_writes) != (agent.contact, agent.lost_writes):
            if status.contact.started_at != agent.contact.started_at:
                agent.was_rolled_back |= status.resumed_at < agent.stored_time
                agent.stored_time = 0.0
            agent.contact, agent.gone = status.contact, None
            agent.feed, agent.lost_writes = status.feed, status.lost_writes
            if site is not None and mesh.record.has_started:
                self._records.save(agent)
                for neighbour in mesh.neighbours.get(site, ()):
                    self.tell(self.at(neighbour))
        if site is not None and status.run == mesh.record.run:
            self.site_states[site] = status.site_state
            self._hear_reports(site, status)
            self._hear_of_neighbours(status)
            is_removed = mesh.record.sites[site].membership == "removed"
            if is_removed and not (status.request or mesh.has_final_counts_of(site)):
                self.send(agent, StatusRequest(1))  # It was out of reach when it was removed.
        if site is not None:
            for poll in self._polls:
                poll.hear(site, status)
        return True

    def _hear_of_neighbours(self, status: Status) -> None:
        for site, (started_at, stored_time) in status.last_heard.items():
            other = self.admissions.by_site.get(site)
            if other and other.contact.started_at == started_at and stored_time > other.stored_time:
                other.stored_time = stored_time
                self._records.save(other)

    def _hear_reports(self, site: int, status: Status) -> None:
        for experiment in self._mesh.experiments.values():
            if not experiment.takes_report_of(status.identity):
                continue
            number, name = experiment.config.number, experiment.config.name
            if number in status.reports:
                experiment.hear(site, status.reports[number])
            if status.revision < self._mesh.record.revision:
                continue  # A new epoch may have mended what it complains of.
            failure = status.failures.get(number)
            if failure is None:
                experiment.failures.pop(site, None)
            elif experiment.failures.get(site) != failure:
                experiment.failures[site] = failure
                text = f"experiment {name} cannot go on at {self._mesh.name_of(site)}: {failure}"
                self.notices.append(Notice(text))

    def mark_gone(self, site: int, reason: str) -> None:
        self.at(site).gone = reason
        self._records.save(self.at(site))
        for poll in self._polls:
            poll.excuse(site)

    def tell(self, agent: AgentRecord, status: Status | None = None) -> None:
        """Send an agent its place or, before the start, the configuration."""
        mesh = self._mesh
        if mesh.record.has_started and (status is None or status.ready):
            assert agent.site is not None
            if agent.site in mesh.neighbours or mesh.config.is_live:
                self.send(status or agent, self._assigned(agent, agent.site, status))
        else:
            joined = 0 if mesh.record.has_started else len(self.admissions.agents)
            self.send(status or agent, Waiting(mesh.config, joined, self._backup()))

    def _backup(self) -> bytes:
        mesh = self._mesh
        if mesh.config.is_live and self._sealed[0] != mesh.record.revision:
            agents = self.admissions.by_site.values() if mesh.record.has_started else ()
            self._sealed = mesh.record.revision, self._backups.seal(mesh, agents)
        return self._sealed[1]

    def _assigned(self, agent: AgentRecord, site: int, status: Status | None) -> Assigned:
        mesh, table = self._mesh, self._mesh.problem.table
        membership, revision = mesh.record.sites[site].membership, mesh.record.revision
        assignments = {
            each.config.number: each.assignments[site]
            for each in mesh.unended()
            if site in each.assignments
        }
        contacts: dict[int, Contact] = {
            other: self.at(other).contact for other in mesh.neighbours.get(site, ())
        }
        assigned = Assigned(revision, site, assignments, contacts)
        assigned.membership = "removed" if membership == "invited" else membership
        assigned.acknowledged = bool(assignments) and self.is_done(site)
        if status is None or status.revision != revision:
            assigned.mesh = mesh.config_for(agent.identity)
            assigned.keys = self._keys() if mesh.config.is_live else b""
        if assigned.mesh or (status and status.backup not in (None, self._backup())):
            assigned.backup = self._backup()
        if status is not None:
            assigned.twin = self._sightings[site].twin_of(status.contact)
        if table is not None and (status is None or not status.placed):
            start = assigned.data_offset = status.data_bytes if status else 0
            size = status.piece_bytes if status else LEAST_PIECE_BYTES
            assigned.data, assigned.data_size = table_piece(
                table.played(self._mesh.problem.draw), site, start, size
            )
        return assigned

    def _keys(self) -> bytes:
        agents, members = self.admissions.by_site, self._mesh.neighbours
        return b"".join(
            agents[site].contact.key if site in members and site in agents else bytes(32)
            for site in range(len(self._mesh.record.sites))
        )

    def tick(self, now: float) -> None:
        """Announce a new revision, repeat it to those who lack it, and go on with the polls."""
        revision = self._mesh.record.revision
        if revision != self._announced or now >= self._remind_at:
            for agent in self.admissions.agents.values():
                if agent.gone is None and not self.is_up_to_date(agent):
                    self.tell(agent)
            self._announced, self._remind_at = revision, now + _REMIND_SECONDS
        for poll in self._polls:
            for site in poll.due_requests(now):
                if site in self.admissions.by_site:
                    self.send(self.at(site), StatusRequest(poll.number))
        self._polls = [poll for poll in self._polls if not poll.is_over]
