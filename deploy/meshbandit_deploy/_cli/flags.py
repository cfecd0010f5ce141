"""Gives a command the scenario's settings as flags."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from meshbandit._api.command import with_flags
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, SETTINGS

Command = TypeVar("Command", bound=Callable[..., None])

_WHEN_LIVE = {  # The usual help of these speaks of what a live experiment cannot have.
    "policy": "split, tally or drrb, with any settings in brackets: 'tally[goal=decide]'. Without"
    " it, split."
}


def with_settings(like: str | None = None) -> Callable[[Command], Command]:
    """Replace a command's ``**settings`` by the flags that are meant for it, or for ``like``."""

    def decorate(command: Command) -> Command:
        name = like or command.__name__
        return with_flags(each for each in SETTINGS.values() if name in each.commands)(command)

    return decorate


def with_experiment_settings(command: Command) -> Command:
    """Replace a command's ``**settings`` by an experiment's flags, with the usual ones first."""
    ordered = sorted(EXPERIMENT_SETTINGS.values(), key=lambda each: not each.is_usual)
    settings = [
        replace(
            each,
            heading="Usual settings" if each.is_usual else "Further settings",
            text=_WHEN_LIVE.get(each.name, each.text),
        )
        for each in ordered
    ]
    return with_flags(settings, hidden=[each.name for each in ordered if each.is_rare])(command)
