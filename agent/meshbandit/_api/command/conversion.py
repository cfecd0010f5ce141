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

_KINDS: dict[Any, type] = {str: str, Path: Path, bool: bool, list[str]: list}
_PLAIN = _KINDS | {kind | None: plain for kind, plain in _KINDS.items()}


def convert_plainly(command: Any) -> None:
    """For the parameters of one command, whose types are in ``Annotated`` or may be None."""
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
    if kind is not None and isinstance(value, str if kind is Path else kind):
        return kind(value)
    return by_typer(context, value)
