"""Gives a command the scenario's settings as flags."""

from collections.abc import Callable
from typing import TypeVar

from meshbandit._api.command import with_flags
from meshbandit_coordinator._settings import SETTINGS

Command = TypeVar("Command", bound=Callable[..., None])


def with_settings(*names: str, like: str | None = None) -> Callable[[Command], Command]:
    """Replace a command's ``**settings`` by the named flags, or by all that are meant for it.

    With ``like``, it takes those that are meant for that other command.
    """

    def decorate(command: Command) -> Command:
        offered_to = like or command.__name__
        meant = [name for name, each in SETTINGS.items() if offered_to in each.commands]
        return with_flags(SETTINGS[name] for name in names or meant)(command)

    return decorate
