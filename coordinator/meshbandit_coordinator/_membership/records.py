"""What the coordinator journals, so that it can die at any time."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from meshbandit._config import ExperimentConfig, Feed, Revision, has_passed, revision_in
from meshbandit._mesh.messages import Contact, Ending, Estimates, Membership, Report, encode
from meshbandit._storage import Changes, Stored, read_part

Edge = tuple[int, int]


class Outcome(Struct, frozen=True):
    """How a run ends."""

    status: Ending
    reason: str | None = None
    bad_input: bool = False


class MemberRecord(Struct):
    """A site's membership. Its number is its place in the mesh's list, which only grows."""

    name: str
    membership: Membership | Literal["invited"] = "member"  # Invited: added, but with no agent yet.
    reason: str | None = None  # Why it was evicted.
    has_moved: bool = False  # It was once added or evicted, so adding it again is no mistake.
    is_open: bool = False  # An agent with an empty journal may take the site over.
    is_awaited: bool = False  # On its return it joins every experiment, whatever that costs.
    neighbours: list[int] | None = None  # Those that the operator named for it.


class MeshRecord(Struct):
    """The run, its sites and its topology."""

    run: str
    fingerprint: bytes
    started_at: float
    sites: list[MemberRecord]
    folder: str = ""
    revision: int = 1  # Goes up with every change that agents must follow.
    history: list[Revision] = []  # The first revision that each of its coordinators made.
    followed_revision: int = 0  # The latest that some agent is known to follow.
    has_started: bool = False  # All the first sites have joined.
    edges: list[Edge] | None = None  # None while the graph is the scenario's.
    ending: Outcome | None = None  # Set while the agents' last counts are gathered.
    outcome: Outcome | None = None
    ticket_secret: bytes = b""  # It outlasts any change of the tokens.

    def revision_at(self, number: int) -> Revision:
        return revision_in(self.history, number)

    def has_passed(self, revision: Revision) -> bool:
        return has_passed(self.history, self.revision, revision)


class AgentRecord(Struct):
    """An admitted agent."""

    identity: bytes
    contact: Contact
    site: int | None  # None until the start, for an agent that asked for no site.
    feed: Feed | None = None
    gone: str | None = None  # Why it will not be back.
    lost_writes: int = 0
    stored_time: float = 0.0  # The latest that a neighbour has heard from its present process.
    was_rolled_back: bool = False  # A later process began before that time.


class Epoch(Struct):
    """One set of sites and links on which an experiment has run."""

    number: int
    members: list[int]
    cuts: list[Edge] = []  # Edges that it lacked. Only an epoch of a converted journal has any.
    edges: list[Edge] | None = None  # The mesh's at the time. Kept for the latest epoch only.
    start_slot: int = 0
    reason: str | None = None
    earlier_error: float = 0.0  # The sum of the error bounds of the epochs before it.
    error_bound: float | None = None  # Set when the next epoch starts over.
    absent_epoch: int | None = None  # As in the assignments.
    forgotten: list[int] = []  # Members that have since lost their journals or been removed.


class LateCounts(Struct):
    """What the result of an ended experiment lacks, for as long as some of that may still come."""

    awaited: list[bytes]  # The identities of the agents that missed the end.
    incomplete_sites: list[str]  # As in the result.
    ended_at: float


class ExperimentRecord(Struct):
    """An experiment's configuration and history. One that has ended keeps little else."""

    config: ExperimentConfig
    started_at: float
    settings: dict[str, Any] | None = None  # From `experiment start`; None for the scenario's.
    first_arms: int = 0  # How many arms it began with.
    chosen_arm: int | None = None  # To serve after its end, if the operator named one.
    harmful: list[int] = []  # The arms that guardrails had stopped by its end.
    epochs: list[Epoch] = []
    # The last estimates from before the policy started over, and the number of their epoch.
    earlier_estimates: tuple[int, Estimates] | None = None
    former_reports: list[tuple[int, Report | None]] = []  # By site, of replaced agents.
    overview: dict[str, Any] | None = None  # Its row of `experiment list`, once it has ended.
    late: LateCounts | None = None


@dataclass
class Records:
    """All of a coordinator's journal, and which parts of it have yet to be stored."""

    mesh: MeshRecord | None = None
    agents: list[AgentRecord] = field(default_factory=list)
    experiments: list[ExperimentRecord] = field(default_factory=list)
    reports: dict[int, dict[int, Report]] = field(default_factory=dict)  # By experiment and site.
    ended_runs: list[str] = field(default_factory=list)
    author: str = ""  # Of the revisions that this process makes. It is not stored.
    is_adopted: bool = False  # This process has taken them from an agent.
    part_names: set[str] = field(default_factory=set)  # Those of the mesh that are stored.
    unsaved: dict[str, Struct | None] = field(default_factory=dict)  # None deletes a part.

    @classmethod
    def read(cls, stored: Stored) -> "Records":
        records = cls()
        for name in stored.parts:
            match name.split():
                case ["mesh"]:
                    records.mesh = read_part(stored, name, MeshRecord)
                case ["agent", _]:
                    records.agents.append(read_part(stored, name, AgentRecord))
                case ["experiment", _]:
                    records.experiments.append(read_part(stored, name, ExperimentRecord))
                case ["report", experiment, site]:
                    reports = records.reports.setdefault(int(experiment), {})
                    reports[int(site)] = read_part(stored, name, Report)
                case ["ended"]:
                    records.ended_runs = read_part(stored, name, list[str])
        records.part_names = stored.parts.keys() - {"ended", "key"}
        records.experiments.sort(key=lambda each: each.config.number)
        return records

    def replace_by(self, other: "Records") -> None:
        """Take another journal's mesh in place of this one's, in one write."""
        assert self.mesh is not None and other.mesh is not None
        other.mesh.folder, self.is_adopted = self.mesh.folder, True
        self.mesh, self.agents = other.mesh, other.agents
        self.experiments, self.reports = other.experiments, other.reports
        self.unsaved = dict.fromkeys(self.part_names)
        self.save_all()

    def save_all(self) -> None:
        assert self.mesh is not None
        self.save(self.mesh)
        for agent in self.agents:
            self.save(agent)
        for experiment in self.experiments:
            self.save(experiment)
        for number, reports in self.reports.items():
            for site, report in reports.items():
                self.save_report(number, site, report)

    def save(self, record: MeshRecord | AgentRecord | ExperimentRecord) -> None:
        match record:
            case MeshRecord():
                self.unsaved["mesh"] = record
            case AgentRecord():
                self.unsaved[f"agent {record.site}"] = record
            case ExperimentRecord():
                self.unsaved[f"experiment {record.config.number}"] = record

    def forget(self, agent: AgentRecord) -> None:
        self.unsaved[f"agent {agent.site}"] = None

    def save_report(self, experiment: int, site: int, report: Report | None) -> None:
        self.unsaved[f"report {experiment} {site}"] = report

    def changes(self) -> Changes:
        changes = Changes()
        for name, part in self.unsaved.items():
            changes.put(name, None if part is None else encode(part))
            (self.part_names.discard if part is None else self.part_names.add)(name)
        self.unsaved.clear()
        return changes
