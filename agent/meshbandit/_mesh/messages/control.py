"""What agents and the coordinator say to each other. Each exchange can be repeated safely."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, Moment
from meshbandit._config import Feed, MeshConfig
from meshbandit._mesh.messages.places import Assignment, Contact
from meshbandit._mesh.messages.reports import Report
from meshbandit._mesh.messages.routing import SiteState
from meshbandit._mesh.messages.wire import Key, Text

LEAST_PIECE_BYTES, MOST_PIECE_BYTES = (
    2**12,
    2**22,
)  # Of a table. The least takes 0.3 s at 100 kbit/s.

Ending = Literal["complete", "failed", "interrupted"]
Membership = Literal["member", "evicted", "leaving", "removed"]
"""Whether a site takes part in the mesh. One that is leaving hands in its last counts."""


class Status(Struct, tag="Status"):
    """All that an agent tells the coordinator."""

    identity: Key  # Derived from its secret key, so that not even a neighbour knows it.
    contact: Contact
    site: Text | None
    feed: Feed
    run: Text | None = None  # Set once the agent holds state of a run.
    ready: bool = False  # It has read the configuration, and can meet it.
    revision: Count = 0  # Of the configuration that it follows.
    author: Text = ""  # Of that revision.
    # What it keeps for the coordinator. None once that is known to have heard of this agent.
    backup: bytes | None = None
    placed: bool = False  # It has been given its place, and any table.
    data_bytes: Count = 0  # How much of its site's table has arrived.
    piece_bytes: Annotated[int, Meta(ge=8, le=MOST_PIECE_BYTES)] = (
        LEAST_PIECE_BYTES  # To send next.
    )
    request: Count = 0  # The status request that this answers.
    silent: list[Count] = []  # The neighbours that it needs and has not heard for too long.
    # For each quiet neighbour: the ``started_at`` of its process, and its last ``stored_time``.
    last_heard: dict[Count, tuple[Moment, Moment]] = {}
    resumed_at: Moment = (
        0.0  # The time on the site's clock at which this process began, rounded down.
    )
    site_state: SiteState = SiteState()
    reports: dict[Count, Report] = {}  # By experiment.
    failures: dict[Count, Text] = {}  # Why an experiment cannot go on at this site.
    lost_writes: Count = 0  # How many writes its journal has ever lost.
    leaving: Text | None = None  # Why it will not be back.


class WhichRun(Struct, tag="WhichRun"):
    """Asked by an agent that has yet to choose its state folder."""

    backup: bytes = b""  # Of the run that it last took part in.


class CurrentRun(Struct, tag="CurrentRun"):
    """The answer to ``WhichRun``. An agent that holds another run is sent it too."""

    run: Annotated[str, Meta(pattern=r"\A[0-9a-z]{1,64}\Z")]  # It goes into the name of a folder.
    is_live: bool


class Waiting(Struct, tag="Waiting"):
    """The mesh's configuration, for an agent that has no place in it yet."""

    mesh: MeshConfig
    joined: Count  # How many agents have been admitted, or 0 if this one has not.
    backup: bytes = b""  # As in ``Assigned``.


class Assigned(Struct, tag="Assigned"):
    """An agent's whole place in the mesh. Of two, the one with the higher revision holds."""

    revision: Count
    site: Count
    assignments: dict[Count, Assignment]  # For each experiment that the site takes part in.
    contacts: dict[Count, Contact]  # Of its neighbours.
    mesh: MeshConfig | None = None  # Left out when the agent is known to have this revision.
    # With ``mesh``, if it is live: 32 bytes for each site, the public key of one that takes part.
    keys: bytes = b""
    backup: bytes = (
        b""  # The coordinator's journal at this revision, sealed, for the agent to keep.
    )
    membership: Membership = "member"
    twin: Contact | None = None  # Another process that has spoken for this site.
    data_offset: Count = 0
    data_size: Count = 0
    data: bytes = b""
    acknowledged: bool = False  # The agent has finished learning, and its report of that is safe.


class StatusRequest(Struct, tag="StatusRequest"):
    """Asks for a status with fresh reports."""

    number: Count


class Refused(Struct, tag="Refused"):
    """Why an agent cannot take part, or a command cannot be carried out."""

    reason: str
    bad_input: bool
    is_final: bool = False  # The run is over, so even an agent that serves choices should end.


class Released(Struct, tag="Released"):
    """The run is over, and its result has been written."""

    run: str
    status: Ending
    reason: str | None
    superseded: bool = False  # The agent should forget that run, and join afresh.
    lacking: list[Count] | None = None  # The sites whose counts a result lacks. None if unknown.


Directive = Waiting | Assigned | StatusRequest | Refused | Released
