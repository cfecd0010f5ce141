"""Hands a command its text, paths and switches without typer's conversion.

typer converts with pydantic, which takes as long to load as all else that an operator's command
needs. Settings arrive as text and are checked by their declaration, so few flags need it.
"""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import typer

_PLAIN: dict[Any, type] = {kind: kind for kind in (str, Path, bool)} | {
    kind | None: kind for kind in (str, Path, bool)
}


def convert_plainly(command: Any) -> None:
    """For the parameters of one command, which typer has built from annotated arguments."""
    arguments = inspect.signature(command.callback).parameters if command.callback else {}
    annotations = {name: get_args(each.annotation) for name, each in arguments.items()}
    for parameter in command.get_params(typer.Context(command)):
        kind, *_ = annotations.get(parameter.name) or [None]
        plain = None if parameter.callback else _PLAIN.get(kind)
        parameter.process_value = partial(_converted, parameter, plain, parameter.process_value)


def _converted(
    parameter: Any, kind: type | None, by_typer: Callable[..., Any], context: Any, value: Any
) -> Any:
    if value is None and not parameter.required:  # The flag was not given.
        return () if parameter.multiple else None
    if kind is not None and isinstance(value, bool if kind is bool else str):
        return kind(value)
    return by_typer(context, value)
