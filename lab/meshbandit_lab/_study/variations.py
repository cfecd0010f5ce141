"""Reads which settings a sweep varies, and lists the combinations of their values."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from meshbandit._base import InputError, suggestion
from meshbandit_coordinator._settings import SETTINGS, flag

MOST_COMBINATIONS = 1_000

# One value: any run of text in which commas are inside brackets or double quotes.
_VALUE = r'(?:"[^"]*"|\[[^\]]*\]|[^,"\[])+'


class Combination(NamedTuple):
    """One value of each varied setting, as the simulator gets it and as tables show it."""

    settings: dict[str, Any]
    labels: dict[str, Any]


def read_variations(texts: Sequence[str]) -> dict[str, list[str]]:
    """The values of each ``--vary NAME=A,B,C``.

    >>> read_variations(["link-loss=0,0.1", "policy=drrb,tally[goal=decide,delta=0.1]"])
    {'link_loss': ['0', '0.1'], 'policy': ['drrb', 'tally[goal=decide,delta=0.1]']}
    """
    variations: dict[str, list[str]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not re.fullmatch(f"{_VALUE}(?:,{_VALUE})*", values):
            raise InputError(f"--vary {text}: write it as NAME=A,B,C")
        name = key.strip().removeprefix("--").replace("-", "_")
        if name in variations:
            raise InputError(f"--vary {key} is given twice; list all its values in one")
        variations[name] = [each.strip().replace('"', "") for each in re.findall(_VALUE, values)]
    return variations


def combinations(vary: Mapping[str, Any], fixed: Mapping[str, Any]) -> list[Combination]:
    """Every combination, with the first setting changing slowest. Policies are not combined."""
    known = [name for name, each in SETTINGS.items() if "simulate" in each.commands]
    for name in vary:
        if name not in SETTINGS:
            raise InputError(f"--vary {name}: there is no such setting; {suggestion(name, known)}")
        if fixed.get(name) is not None and fixed[name] is not False:
            raise InputError(f"{flag(name)} is both given and varied; take one of them out")
    choices = {name: _by_label(name, values) for name, values in vary.items() if name != "policy"}
    count = prod(map(len, choices.values()))
    if count > MOST_COMBINATIONS:
        raise InputError(f"a sweep has at most {MOST_COMBINATIONS:,} combinations, not {count:,}")
    shared = {**fixed, "policy": vary["policy"]} if "policy" in vary else fixed
    return [
        Combination(
            {**shared, **{name: choices[name][label] for name, label in labels.items()}}, labels
        )
        for labels in (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))
    ]


def _by_label(name: str, values: Any) -> dict[Any, Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"the values of {name} must be a list, or a dict by label")
    if isinstance(values, Mapping):
        by_label = dict(values)
    else:
        by_label = {}
        for place, value in enumerate(values):
            label = _label(name, value, place)
            if label in by_label:
                raise InputError(f"--vary {name} has the value {label} twice")
            by_label[label] = value
    if not by_label:
        raise InputError(f"--vary {name} has no values")
    return by_label


def _label(name: str, value: Any, place: int) -> Any:
    """A plain value stands for itself. A graph or a table gets its number in the list."""
    is_plain = isinstance(value, str | int | float | os.PathLike) or getattr(value, "ndim", 1) == 0
    if value is not None and not is_plain and SETTINGS[name].value in ("FILE", "SPEC"):
        return f"{name} {place + 1}"
    if value is None:
        return "default"
    label = SETTINGS[name].convert(value, f"--vary {name}")
    return ",".join(label) if isinstance(label, list) else label
