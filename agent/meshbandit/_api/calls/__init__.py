"""What an application's calls take and give, be it to an agent or a client. It loads no numpy."""

from meshbandit._api.calls.arguments import (
    arm_names,
    arm_numbers,
    check_context,
    check_key,
    checked_event,
    find_experiment,
    number_of,
)
from meshbandit._api.calls.catalog import Catalog, Listing, ServedInstead
from meshbandit._api.calls.choice import Choice
from meshbandit._api.calls.flags import FlagType, metadata_of, mismatch, reason_for, ticket_in

__all__ = [
    "Catalog",
    "Choice",
    "FlagType",
    "Listing",
    "ServedInstead",
    "arm_names",
    "arm_numbers",
    "check_context",
    "check_key",
    "checked_event",
    "find_experiment",
    "metadata_of",
    "mismatch",
    "number_of",
    "reason_for",
    "ticket_in",
]
