"""Which agents have joined, and which site each one serves."""

from meshbandit._base import listing, suggestion
from meshbandit._mesh.messages import Refused, Status
from meshbandit_coordinator._membership.mesh import Mesh
from meshbandit_coordinator._membership.records import AgentRecord

_LAPSE_SECONDS = 10.0  # Before the start agents ask every second, so one this quiet has died.


class Admissions:
    """The admitted agents, by identity and by site, and the rules for admitting another."""

    def __init__(self, mesh: Mesh, agents: list[AgentRecord]) -> None:
        self._mesh = mesh
        self.agents = {agent.identity: agent for agent in agents}
        self.by_site = {agent.site: agent for agent in agents if agent.site is not None}
        self.heard_at: dict[bytes, float] = {}

    @property
    def is_full(self) -> bool:
        return len(self.agents) == len(self._mesh.record.sites)

    def open_site(self, name: str | None) -> int | None:
        """The site that an operator has opened to a new agent: this one or, with None, any."""
        named = None if name is None else self._mesh.number_of(name)
        for number, site in enumerate(self._mesh.record.sites):
            is_meant = number == named or (name is None and site.membership == "invited")
            if is_meant and site.is_open:
                return number
        return None

    def objection(self, status: Status) -> Refused | None:
        """Why an agent that has not been admitted cannot be."""
        reason = self._site_objection(status.site) or self._feed_objection(status)
        return Refused(reason, bad_input=True) if reason else None

    def _site_objection(self, name: str | None) -> str:
        config = self._mesh.config
        site = None if name is None else self._mesh.number_of(name)
        command = f"`meshbandit site add {name}`"
        advice = f", or once {command} has allowed it" if config.is_live else ""
        if self.open_site(name) is not None:
            return ""
        if name is not None and site is None:
            added = f"; {command} adds it" if config.is_live else ""
            return f"the run has no site {name!r}; {suggestion(name, config.sites)}{added}"
        if site is not None and self._mesh.record.sites[site].membership == "removed":
            return f"site {name} was removed; {command} adds it again"
        if site in self.by_site:
            return (
                f"site {name} already has an agent. An agent can take its place after a crash"
                f" if it starts with the same --state{advice}"
            )
        if self.is_full or self._mesh.record.has_started:
            return (
                f"the run already has all {len(self.agents)} of its agents, so this one is surplus"
            )
        return ""

    def _feed_objection(self, status: Status) -> str:
        is_live, has_table = self._mesh.config.is_live, self._mesh.problem.table is not None
        if is_live and status.feed not in ("live", "measured"):
            return "the run is live: start the agent with --http, --pull or --exec, or use join()"
        if not is_live and status.feed == "live":
            return "the run is not live: start the coordinator with --live to serve choices"
        if status.feed == "measured" and [each.config.number for each in self._mesh.unended()] != [
            0
        ]:
            return "an agent that measures serves only a mesh whose one experiment is the default"
        if has_table and status.feed != "coordinator":
            return (
                "the coordinator has rewards of its own. For data at the sites, start it with"
                " --sites and --arm-names"
            )
        if not has_table and status.feed == "coordinator":
            return (
                "the coordinator has no rewards: start the agent with --rewards, --pull or --exec"
            )
        return ""

    def admit(self, status: Status, site: int | None) -> AgentRecord:
        """Any earlier agent of the site is forgotten."""
        if site in self.by_site:
            self.dismiss(self.by_site[site])
        agent = AgentRecord(status.identity, status.contact, site, status.feed)
        self.agents[status.identity] = agent
        if site is not None:
            self.by_site[site] = agent
        return agent

    def dismiss(self, agent: AgentRecord) -> None:
        del self.agents[agent.identity]
        self.heard_at.pop(agent.identity, None)
        if agent.site is not None:
            del self.by_site[agent.site]

    def drop_lapsed(self, now: float) -> None:
        for agent in list(self.agents.values()):
            if now - self.heard_at.get(agent.identity, now) > _LAPSE_SECONDS:
                self.dismiss(agent)

    def missing(self) -> list[str]:
        """The sites left over once those who asked for none have been given the first free ones."""
        free = [self._mesh.name_of(site) for site in self._free_sites()]
        return free[len(self.agents) - len(self.by_site) :]

    def hand_out_sites(self) -> None:
        unplaced = [agent for agent in self.agents.values() if agent.site is None]
        for agent, site in zip(unplaced, self._free_sites(), strict=False):
            agent.site, self.by_site[site] = site, agent

    def _free_sites(self) -> list[int]:
        return [site for site in range(len(self._mesh.record.sites)) if site not in self.by_site]

    def unlinkable(self, edges: list[tuple[int, int]], newcomer: int | None = None) -> str | None:
        """The edges that neither end could dial, in words. A ``newcomer`` listens nowhere."""
        hidden = {site for site, agent in self.by_site.items() if agent.contact.address is None}
        hidden |= set() if newcomer is None else {newcomer}
        pairs = sorted({(min(edge), max(edge)) for edge in edges if hidden.issuperset(edge)})
        if not pairs:
            return None
        names = listing(f"{self._mesh.name_of(a)} and {self._mesh.name_of(b)}" for a, b in pairs)
        return f"neighbours cannot both be --outbound-only, but these are: {names}"
