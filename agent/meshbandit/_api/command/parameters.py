"""Gives a command its flags from their declaration."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import typer

from meshbandit._base import InputError
from meshbandit._config import Setting, flag

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(
    settings: Iterable[Setting], hidden: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Replace a command's ``**settings`` by a flag for each of these.

    Values arrive as typed, or None, so that flags and scenario files go through the same checks.
    Those that are ``hidden`` work, but help leaves them out.
    """

    offered = list(settings)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_noes(**arguments: Any) -> None:
            for name in [each.name for each in offered if _has_no_switch(each)]:
                if arguments.pop(f"no_{name}"):
                    if arguments[name] is not None:
                        raise InputError(f"give {flag(name)} or {flag(f'no_{name}')}, not both")
                    arguments[name] = False
            absent = [name for name, value in arguments.items() if value in ((), [])]
            command(**arguments | dict.fromkeys(absent))

        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        flags = [each for setting in offered for each in _with_opposite(setting)]
        parameters = [*own, *(_parameter(each, each.name in hidden) for each in flags)]
        with_noes.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return cast(Command, with_noes)

    return decorate


def _has_no_switch(setting: Setting) -> bool:
    """Typer pairs a switch with its opposite, but not a flag that takes a value."""
    return setting.has_no and setting.value is not None


def _with_opposite(setting: Setting) -> Iterator[Setting]:
    yield setting
    if _has_no_switch(setting):
        text = f"Do without {flag(setting.name)}."
        name = f"no_{setting.name}"
        yield replace(setting, name=name, text=text, value=None, has_no=False)


def _parameter(setting: Setting, is_hidden: bool) -> inspect.Parameter:
    is_pair = setting.has_no and setting.value is None
    default = setting.default_text
    option = typer.Option(
        ... if setting.is_required else None,
        f"{flag(setting.name)}/{flag(f'no_{setting.name}')}" if is_pair else flag(setting.name),
        help=setting.text.replace("[", "\\[") + (f" Default: {default}." if default else ""),
        metavar=setting.value,
        rich_help_panel=setting.heading,
        hidden=is_hidden,
        show_default=False,
    )
    kind: Any = bool if setting.value is None else list[str] if setting.is_repeated else str
    # As a default and not in ``Annotated``, which is slow to build for every flag of every command.
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None
    )
