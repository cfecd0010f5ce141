"""Lengths of time as people write them: 90, 90s, 15m, 12h or 7d."""

from math import isnan, nan

from meshbandit._base.errors import InputError

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_time(value: str | float, setting: str) -> float:
    """A time in seconds. A bare number is seconds already. ``setting`` starts any message.

    ``inf`` is a time that never ends, which only a setting with no upper limit takes.

    >>> parse_time("15m", "--period"), parse_time("1.5h", "--period"), parse_time(90, "--period")
    (900.0, 5400.0, 90.0)
    """
    text = str(value).strip()
    number, unit = (text[:-1], text[-1]) if text[-1:] in _UNITS else (text, "s")
    try:
        seconds = float(number) * _UNITS[unit]
    except ValueError:
        seconds = nan
    if isnan(seconds):
        raise InputError(
            f"{setting} cannot be {value!r:.80}: expected a number of seconds, or a time such as"
            " 90s, 15m, 12h or 7d"
        )
    return seconds


def time_text(seconds: float) -> str:
    """A time in the largest unit that it fills, to three digits.

    >>> time_text(604_800), time_text(5_400), time_text(0.25)
    ('7d', '1.5h', '0.25s')
    """
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "s")
    return f"{float(f'{seconds / _UNITS[unit]:.3g}'):g}{unit}"
