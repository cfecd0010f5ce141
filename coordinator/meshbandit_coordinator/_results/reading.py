"""Reads the documents of a result folder, which may be of any release."""

from typing import Any

import msgspec

from meshbandit._results import from_json
from meshbandit._storage.migrations import complete_instance, complete_summary
from meshbandit_coordinator._summaries import Instance, Summary


def read_instance(document: dict[str, Any]) -> Instance:
    """Raises ``msgspec.ValidationError`` for a key that is missing or wrong."""
    return msgspec.convert(complete_instance(document), Instance)


def read_summary(document: dict[str, Any]) -> Summary:
    """Raises as ``read_instance`` does."""
    return from_json(complete_summary(document), Summary)
