"""Runs a coordinator in a terminal."""

from meshbandit_deploy._hosting.capacity import require_open_files, require_room_for
from meshbandit_deploy._hosting.hosting import (
    Result,
    add_report,
    coordinate,
    host,
    show_joining,
    show_session,
)
from meshbandit_deploy._hosting.terminal import Show, finish, progress_bar, show_check

__all__ = [
    "Result",
    "Show",
    "add_report",
    "coordinate",
    "finish",
    "host",
    "progress_bar",
    "require_open_files",
    "require_room_for",
    "show_check",
    "show_joining",
    "show_session",
]
