"""Types that nest in Python, and whose JSON is one flat object.

A status and a summary are flat JSON objects that have many keys in common. Each group of keys is a
type of its own, which the larger types contain.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo


class Flat(msgspec.Struct, frozen=True):
    """A group of JSON keys. A field that is itself a ``Flat`` puts its keys beside the others.

    >>> class Size(Flat, frozen=True):
    ...     width: int
    >>> class Box(Flat, frozen=True):
    ...     name: str | None
    ...     size: Size | None = None
    >>> as_json(Box("a", Size(3))), as_json(Box(None))
    ({'name': 'a', 'width': 3}, {'name': None})
    >>> from_json({"name": "a", "width": 3}, Box), from_json({"name": "a"}, Box)
    (Box(name='a', size=Size(width=3)), Box(name='a', size=None))

    A field whose default is None is left out of the JSON while it is None. A group with that
    default is read if the JSON has the group's first key.
    """


_Group = TypeVar("_Group", bound=Flat)


def as_json(group: Flat, convert: Callable[[Any], Any] = msgspec.to_builtins) -> dict[str, Any]:
    """Plain data, as ``json.loads`` would give it, unless each value is converted otherwise."""
    document: dict[str, Any] = {}
    for field, _, item in _fields(type(group)):
        value = getattr(group, field.name)
        if isinstance(value, Flat):
            document |= as_json(value, convert)
        elif item is not None and value is not None:
            document[field.name] = [as_json(each, convert) for each in value]
        elif value is not None or field.default is not None:
            document[field.name] = convert(value)
    return document


def from_json(document: Mapping[str, Any], kind: type[_Group]) -> _Group:
    """Ignores unknown keys. Raises ``msgspec.ValidationError`` for one that is missing or wrong."""
    groups: dict[str, Any] = {}
    for field, inner, item in _fields(kind):
        if inner is not None:
            is_there = field.required or next(json_keys(inner))[0] in document
            groups[field.name] = from_json(document, inner) if is_there else None
        elif item is not None and isinstance(items := document.get(field.name), list):
            groups[field.name] = [
                _item(each, item, f"{field.name}[{place}]") for place, each in enumerate(items)
            ]
    return msgspec.convert({**document, **groups}, kind)


def _item(document: Any, kind: type[Flat], path: str) -> Flat:
    try:
        return from_json(msgspec.convert(document, dict[str, Any]), kind)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in `{path}`: {error}") from None


def json_keys(kind: type[Flat]) -> Iterator[tuple[str, Any, bool]]:
    """Each key that a group's JSON can have, with its type and whether it is always there."""
    for field, inner, _ in _fields(kind):
        if inner is None:
            yield field.name, field.type, field.required
        else:
            for name, annotation, is_required in json_keys(inner):
                yield name, annotation, is_required and field.required


def json_struct(kind: type[Flat], name: str) -> type[msgspec.Struct]:
    """One struct with all of a group's keys, from which msgspec can make a JSON Schema."""
    fields = [
        (key, annotation) if is_required else (key, annotation | msgspec.UnsetType, msgspec.UNSET)
        for key, annotation, is_required in json_keys(kind)
    ]
    return msgspec.defstruct(name, fields, kw_only=True, namespace={"__doc__": kind.__doc__})


@cache
def _fields(kind: type[Flat]) -> list[tuple[FieldInfo, type[Flat] | None, type[Flat] | None]]:
    """Each field, with the group that it is and the group that it is a list of, or None."""
    fields = []
    for field in msgspec.structs.fields(kind):
        held = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
        item = get_args(held)[0] if get_origin(held) is list else None
        fields.append((field, _as_group(held), _as_group(item)))
    return fields


def _as_group(annotation: Any) -> type[Flat] | None:
    return annotation if isinstance(annotation, type) and issubclass(annotation, Flat) else None
