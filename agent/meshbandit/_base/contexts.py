"""How the values in a request's context are read. Whatever is there, the request is answered."""

from collections.abc import Mapping
from math import nan
from typing import Any

from meshbandit._base.names import canonical

Context = Mapping[str, Any]

_LARGEST_COVARIATE = 1e15


def covariate_value(value: Any) -> float:
    """``math.nan`` itself for what is no usable number."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return nan
    return number if abs(number) < _LARGEST_COVARIATE else nan


def segment_value(value: Any) -> str:
    """As one would type it in --segment."""
    if isinstance(value, str):
        return canonical(value)
    if isinstance(value, bool):
        return str(value).lower()
    number = covariate_value(value)
    return "" if number is nan else f"{number:.15g}"
