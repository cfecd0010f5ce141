"""Gives a command its flags from their declaration."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

import typer

from meshbandit._flags import Setting, flag

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(settings: Iterable[Setting]) -> Callable[[Command], Command]:
    """Replace a command's ``**settings`` by a flag for each of these.

    Values arrive as typed, or None, so that flags and scenario files go through the same checks.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        parameters = [*own, *map(_parameter, settings)]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(setting: Setting) -> inspect.Parameter:
    default = setting.default_text
    option = typer.Option(
        flag(setting.name),
        help=setting.text.replace("[", "\\[") + (f" Default: {default}." if default else ""),
        metavar=setting.value,
        rich_help_panel=setting.group,
        show_default=False,
    )
    kind: Any = bool if setting.value is None else list[str] if setting.is_repeated else str
    return inspect.Parameter(
        setting.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if setting.is_required else None,
        annotation=Annotated[kind | None, option],
    )
