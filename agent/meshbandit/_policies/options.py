"""Reads the settings that are one policy's alone, as in ``tally[test=intervals]``."""

from collections.abc import Mapping
from typing import TypeVar, get_type_hints

import msgspec

Options = TypeVar("Options")


def read_options(declared: type[Options], texts: Mapping[str, str]) -> Options:
    """Make a Struct or dataclass from its fields as text. Raises ValueError if they do not fit.

    Each field is converted by itself. Given the whole class, msgspec would leave a cache on it,
    after which a class from a notebook could not be pickled for a worker.
    """
    types, values = get_type_hints(declared), {}
    for name, text in texts.items():
        try:
            values[name] = msgspec.convert(text, types[name], strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name} cannot be {text!r}: {error}") from None
    try:
        return declared(**values)
    except TypeError as error:  # A setting that has no default was left out.
        raise ValueError(str(error)) from None
