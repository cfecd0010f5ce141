"""An experiment as an OpenFeature flag, the same through the sidecar and through the provider."""

from typing import Literal

from meshbandit._api.calls.catalog import Listing
from meshbandit._api.calls.choice import Choice
from meshbandit._base import Context

FlagType = Literal["boolean", "string", "integer", "float", "object"]

_TYPES: dict[type, FlagType] = {bool: "boolean", str: "string", int: "integer", float: "float"}


def mismatch(flag: str, listing: Listing, wanted: FlagType) -> str | None:
    """Why the flag cannot be given as this type. Ask before choosing, as a choice is counted."""
    found = _TYPES.get(type(listing.value_of(listing.arms[0])), "object")
    if found == wanted or (found, wanted) == ("integer", "float"):
        return None
    return f"the flag {flag!r} has the type {found}, and not {wanted}; --values sets its type"


def ticket_in(context: Context) -> str | None:
    """What cannot be one is left out, since a ticket never fails a request."""
    ticket = context.get("ticket")
    return ticket if isinstance(ticket, str) and ticket.isascii() else None


def reason_for(choice: Choice) -> Literal["SPLIT", "TARGETING_MATCH"]:
    is_random = choice.probability is not None and choice.probability < 1
    return "SPLIT" if is_random else "TARGETING_MATCH"


def metadata_of(choice: Choice) -> dict[str, str | bool | float]:
    """The rest of the choice. Metadata cannot hold null."""
    fields = {name: getattr(choice, name) for name in ("id", "counted", "probability", "ticket")}
    return {name: value for name, value in fields.items() if value is not None}
