"""Builds the command that was asked for. Building all of them takes longer than some run."""

import sys
from collections.abc import Sequence
from copy import copy
from importlib import import_module

import typer

from meshbandit._api.command import Version, new_app, run_app

_MODULES = ("commands", "operating")  # Each has an ``app``. In the order of the help.


def main() -> None:
    run_app(app_for(sys.argv[1:]), "meshbandit")


def app_for(words: Sequence[str]) -> typer.Typer:
    """It has only the command that the words begin with, or all commands if they name none."""
    app = new_app(
        help="Find the option that is best on average over many sites, with no central server.",
        no_args_is_help=True,
    )
    app.callback()(_common)
    for name in reversed(_MODULES):  # Operators' commands are the quick ones.
        part = import_module(f"meshbandit_deploy._cli.{name}").app
        named = _narrowed(part, words)
        app.registered_commands[:0] = part.registered_commands
        app.registered_groups[:0] = part.registered_groups
        if named is not None:
            app.registered_commands = named.registered_commands
            app.registered_groups = named.registered_groups
            break
    return app


def _common(version: Version = False) -> None:
    pass


def _narrowed(app: typer.Typer, words: Sequence[str]) -> typer.Typer | None:
    """A copy with only the command that the words begin with, if the app has that."""
    first, narrow = words[0] if words else None, copy(app)
    narrow.registered_commands = [
        command
        for command in app.registered_commands
        if command.callback and (command.name or command.callback.__name__) == first
    ]
    narrow.registered_groups = [copy(each) for each in app.registered_groups if each.name == first]
    for group in narrow.registered_groups:
        assert group.typer_instance is not None
        group.typer_instance = _narrowed(group.typer_instance, words[1:]) or group.typer_instance
    return narrow if narrow.registered_commands or narrow.registered_groups else None
