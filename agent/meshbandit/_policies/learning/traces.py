"""Messages as a trace shows them."""

from functools import singledispatch
from typing import Any

import msgspec

from meshbandit._mesh.masking import masked_numbers


@singledispatch
def readable(value: object) -> Any:
    """A message or one of its fields as JSON data. A type that packs its numbers registers here."""
    if isinstance(value, msgspec.Struct):
        return {name: readable(field) for name, field in msgspec.structs.asdict(value).items()}
    if isinstance(value, tuple):
        return [readable(each) for each in value]
    return masked_numbers(value) if isinstance(value, bytes) else msgspec.to_builtins(value)
