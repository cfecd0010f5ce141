"""Sites that go and come while a mesh runs: evictions, returns and new agents."""

from meshbandit._base import InputError, listing
from meshbandit._mesh.messages import Refused, Released, Status
from meshbandit._storage import Notice
from meshbandit_coordinator._membership import AgentRecord, Mesh, Records
from meshbandit_coordinator._session.agents import Agents
from meshbandit_coordinator._session.losses import Loss

_PATIENCES_BEFORE_RETRY = 10  # For a site that reaches the coordinator, but not its neighbours.


class SiteChanges:
    """Changes the mesh's membership, in answer to what agents do or fail to do."""

    def __init__(self, mesh: Mesh, agents: Agents, records: Records) -> None:
        self._mesh, self._agents, self._records = mesh, agents, records
        self._not_before: dict[int, float] = {}  # When an evicted site may next be taken back.
        self._turned_away: dict[int, float] = {}  # When an evicted site last could not be.

    @property
    def is_removing(self) -> bool:
        """Whether a site is handing in its counts before its removal, which takes seconds.

        It cannot turn back, so no other site may go or come: that could make it the last site, or
        the only link between two others.
        """
        return any(site.membership == "leaving" for site in self._mesh.record.sites)

    def evict(self, loss: Loss, now: float, *, keeps_largest_part: bool) -> None:
        """Go on without what was lost. Raises InputError, having changed nothing, if it cannot."""
        mesh, record = self._mesh, self._mesh.record
        survivors = [site for site in mesh.present() if site not in loss.sites]
        if not survivors:
            raise InputError(loss.reason)
        reason = loss.reason
        if loss.is_partition and not (keeps_largest_part and len(survivors) > len(loss.sites)):
            raise InputError(f"{reason}, so the graph is not connected")
        largest = mesh.topology.among(survivors, record.edges).parts()[-1]
        stranded = set(survivors) - {survivors[rank] for rank in largest}
        if stranded and keeps_largest_part and len(largest) > len(stranded):
            survivors = [site for site in survivors if site not in stranded]
            reason += f", which cut off {listing(map(mesh.name_of, sorted(stranded)))}"
        evicted = set(mesh.present()) - set(survivors)
        epochs = {each: len(each.record.epochs) for each in mesh.running()}
        try:
            mesh.rewire(survivors, record.edges, reason)
        except InputError as error:
            raise InputError(f"{reason}, and {error}") from None
        for site in evicted:
            entry = record.sites[site]
            entry.membership, entry.reason, entry.has_moved = "evicted", reason, True
            if loss.is_partition:
                self._not_before[site] = (
                    now + _PATIENCES_BEFORE_RETRY * mesh.config.patience_seconds
                )
        self._say(f"{reason}; going on with {len(survivors)} sites")
        for experiment, earlier in epochs.items():
            if len(experiment.record.epochs) > earlier and not experiment.keeps_evidence:
                name = f"experiment {experiment.config.name}: " if mesh.config.is_live else ""
                self._say(f"{name}epoch {experiment.record.epochs[-1].number} starts over")

    def hear_from(self, site: int, status: Status, now: float) -> None:
        """An agent is alive, so its site is not open to another, and an evicted one comes back."""
        entry = self._mesh.record.sites[site]
        if entry.is_open and entry.membership != "removed":
            entry.is_open = False
            self._records.save(self._mesh.record)
        is_due = entry.is_awaited or now >= self._not_before.get(site, now)
        is_back = entry.is_awaited or (entry.membership == "evicted" and is_due)
        if is_back and not self.is_removing:
            self._take_back(site, now, renews=bool(status.failures))

    def _take_back(self, site: int, now: float, *, renews: bool) -> None:
        mesh, name = self._mesh, self._mesh.name_of(site)
        waiting = [
            other
            for other, time in self._turned_away.items()
            if mesh.record.sites[other].membership == "evicted"
            and now - time < mesh.config.patience_seconds
        ]
        try:
            mesh.take_back(site, f"{name} came back", renews=renews, waiting=waiting)
        except InputError as error:
            self._turned_away[site] = now
            text = f"{name} is back, but cannot take part yet: {error}"
            self._agents.notices.append(Notice(text, ("back", site)))
        else:
            self._say(f"{name} takes part")

    def admit(self, status: Status) -> AgentRecord:
        """Give a site that an operator has opened to a new agent, or raise InputError."""
        mesh, admissions = self._mesh, self._agents.admissions
        site = admissions.open_site(status.site)
        assert site is not None
        entry = mesh.record.sites[site]
        is_new = entry.membership == "invited"
        edges = mesh.topology.edges_with(site) if is_new else mesh.topology.edges()
        hidden = site if status.contact.address is None else None
        if reason := admissions.unlinkable(edges, hidden):
            raise InputError(reason)
        earlier = [each for each in mesh.unended() if each.has_had(site)]
        for experiment in earlier:
            experiment.forget(site)
        if is_new:
            mesh.add_site(site)
        else:
            mesh.take_back(site, f"{entry.name} has a new agent", renews=True)
        entry.is_open = False
        for experiment in earlier:
            experiment.set_aside_report(site)
        agent = admissions.admit(status, site)
        self._records.save(agent)
        self._say(f"{entry.name} has joined")
        return agent

    def answer_former_agent(self, status: Status) -> Refused | Released:
        """For an agent that holds state of this run, though its site is no longer its own."""
        if self._agents.admissions.open_site(status.site) is not None:
            return Released(self._mesh.record.run, "complete", None, superseded=True)
        return Refused("another agent has taken this site over", bad_input=True)

    def _say(self, text: str) -> None:
        self._agents.notices.append(Notice(text))
