"""What an agent journals about itself. Each experiment's parts start with its number."""

import msgspec

from meshbandit._base import InputError, canonical
from meshbandit._config import Feed, MeshConfig
from meshbandit._mesh.messages import Assignment, Contact, Membership
from meshbandit._storage import Schema, Stored, read_part, resuming

SITE_PART, TABLE_PART, BACKUP_PART = "site", "data", "backup"


class SiteRecord(Schema):
    """Who the agent is, and its place in the mesh."""

    secret: bytes
    contact: Contact
    feed: Feed
    name: str | None = None  # The site that it asked for.
    mesh: MeshConfig | None = None  # Set once it holds state of a run, and so can join no other.
    revision: int = 0
    site: int | None = None  # Its number, once it has been placed.
    membership: Membership = "member"
    contacts: dict[int, Contact] = msgspec.field(default_factory=dict)
    keys: bytes = b""  # Of all sites, as in ``Assigned``.
    acknowledged: bool = False  # The coordinator has stored its report of having finished.
    lost_writes: int = 0


class Placement(Schema):
    """The last assignment that a site had in an experiment."""

    assignment: Assignment
    is_left_out: bool = False  # The experiment has gone on without the site since.


def placement_part(experiment: int) -> str:
    return f"{experiment}/placement"


def estimates_part(experiment: int) -> str:
    """All that is kept of the learning in an experiment that has ended."""
    return f"{experiment}/estimates"


def read_placement(stored: Stored, experiment: int) -> Placement | None:
    if placement_part(experiment) in stored.parts:
        placement: Placement = read_part(stored, placement_part(experiment), Placement)
        return placement
    return None


@resuming()
def read_record(stored: Stored, site: str | None, feed: Feed, folder: object) -> SiteRecord | None:
    """The record in a journal, unless it belongs to an agent that was set up otherwise."""
    if SITE_PART not in stored.parts:
        return None
    record: SiteRecord = read_part(stored, SITE_PART, SiteRecord)
    if record.mesh is not None:
        owner = record.name if record.site is None else record.mesh.sites[record.site]
        if site is not None and owner is not None and canonical(owner) != canonical(site):
            raise InputError(f"--state {folder} holds the state of site {owner}, not of {site}")
        if record.feed != feed:
            raise InputError(f"--state {folder} holds a run whose rewards come from elsewhere")
    return record
