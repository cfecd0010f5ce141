"""Who has joined, and which site each one serves."""

from meshbandit._base import listing, suggestion
from meshbandit._protocol import ExperimentConfig, Refused, Status
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._membership.records import AgentRecord

_LAPSE_SECONDS = 10.0  # Before the start agents ask every second, so one this quiet has died.


class Admissions:
    def __init__(self, terms: ExperimentConfig, has_table: bool, seats: list[AgentRecord]) -> None:
        self._terms, self._has_table = terms, has_table
        self._numbers = {name: site for site, name in enumerate(terms.sites)}
        self.seats = {seat.identity: seat for seat in seats}
        self.by_site = {seat.site: seat for seat in seats if seat.site is not None}
        self.heard_at: dict[bytes, float] = {}

    @property
    def is_full(self) -> bool:
        return len(self.seats) == len(self._terms.sites)

    def objection(self, status: Status) -> Refused | None:
        """Why an agent that has no seat cannot have one."""
        sites = self._terms.sites
        if status.site is not None and status.site not in self._numbers:
            reason = f"the run has no site {status.site!r}; {suggestion(status.site, sites)}"
        elif status.site is not None and self._numbers[status.site] in self.by_site:
            reason = (
                f"site {status.site} already has an agent. To take its place after a crash, an"
                " agent must start with the same --state"
            )
        elif self.is_full:
            reason = f"the run already has all {len(sites)} of its agents, so this one is surplus"
        else:
            reason = self._feed_objection(status)
        return Refused(reason, bad_input=True) if reason else None

    def _feed_objection(self, status: Status) -> str:
        is_live = self._terms.horizon is None
        if is_live and status.feed not in ("live", "measured"):
            return "the run is live: start the agent with --http, --pull or --exec, or use join()"
        if not is_live and status.feed == "live":
            return "the run is not live: start the coordinator with --live to serve choices"
        if self._has_table and status.feed != "coordinator":
            return (
                "the coordinator has rewards of its own. For data at the sites, start it with"
                " --sites and --arm-names"
            )
        if not self._has_table and status.feed == "coordinator":
            return (
                "the coordinator has no rewards: start the agent with --rewards, --pull or --exec"
            )
        return ""

    def admit(self, status: Status) -> AgentRecord:
        site = None if status.site is None else self._numbers[status.site]
        seat = self.seats[status.identity] = AgentRecord(status.identity, status.contact, site)
        if site is not None:
            self.by_site[site] = seat
        return seat

    def vacate(self, seat: AgentRecord) -> None:
        del self.seats[seat.identity]
        self.heard_at.pop(seat.identity, None)
        if seat.site is not None:
            del self.by_site[seat.site]

    def drop_lapsed(self, now: float) -> None:
        for seat in list(self.seats.values()):
            if now - self.heard_at.get(seat.identity, now) > _LAPSE_SECONDS:
                self.vacate(seat)

    def missing(self) -> list[str]:
        """The sites left over once those who asked for none have been given the first free ones."""
        free = [name for site, name in enumerate(self._terms.sites) if site not in self.by_site]
        return free[len(self.seats) - len(self.by_site) :]

    def hand_out_sites(self) -> None:
        free = (site for site in range(len(self._terms.sites)) if site not in self.by_site)
        for seat in self.seats.values():
            if seat.site is None:
                seat.site = next(free)
                self.by_site[seat.site] = seat

    def unlinkable(self, graph: Graph) -> str | None:
        """The edges that neither end could dial, in words."""
        hidden = {site for site, seat in self.by_site.items() if seat.contact.address is None}
        pairs = [
            f"{graph.sites[a]} and {graph.sites[b]}"
            for a, b in (graph.edges.tolist() if hidden else [])
            if a in hidden and b in hidden
        ]
        if not pairs:
            return None
        return f"neighbours cannot both be --outbound-only, but these are: {listing(pairs)}"
