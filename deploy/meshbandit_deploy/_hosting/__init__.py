"""Runs a coordinator in a terminal."""

from meshbandit_deploy._hosting.capacity import (
    require_files_to_coordinate,
    require_room_for,
    warn_of_neighbour_table,
)
from meshbandit_deploy._hosting.hosting import (
    WrittenSummary,
    add_report,
    coordinate,
    host,
    show_joining,
    show_session,
    stopped_by,
)
from meshbandit_deploy._hosting.restarts import Death, Restarts
from meshbandit_lab._wording import Show, progress_bar

__all__ = [
    "Death",
    "Restarts",
    "Show",
    "WrittenSummary",
    "add_report",
    "coordinate",
    "host",
    "progress_bar",
    "require_files_to_coordinate",
    "require_room_for",
    "show_joining",
    "show_session",
    "stopped_by",
    "warn_of_neighbour_table",
]
