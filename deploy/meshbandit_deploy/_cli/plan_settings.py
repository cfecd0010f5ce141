"""The flags of ``plan``. Those that an experiment has too are read in the same way."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from meshbandit._config import about, settings_of
from meshbandit_coordinator._settings import SETTINGS

_LOG = ("rewards",)


# fmt: off
class _Expectation(Struct, kw_only=True):
    lift: Annotated[str, about(
        "Run", "PERCENT", "How much better the best arm is than the others, as in 5%.")]
    arms: Annotated[int, about(
        "Run", "K", "The number of arms, with the control.", ge=2, le=64)] = 2
    per_day: Annotated[float, about(
        "Run", "N", "The visitors that come each day, at all sites together. Without it there are"
        " no days, and no minimum duration.", ge=0.001, le=1e10)] | None = None
    baseline: Annotated[float, about(
        "Rewards", "RATE", "Today's rate of an outcome that is 0 or 1, as in 0.03 or 3%. For an"
        " amount such as revenue, give --rewards.", ge=1e-9, lt=1)] | None = None
    rewards: Annotated[Path, about(
        "Rewards", "FILE", "A past log with a row for each visitor, also for those who gave"
        " nothing.")] | None = None
    metric: Annotated[str, about(
        "Rewards", "COLUMN", "The log's column of the deciding metric.", needs=_LOG)] = "reward"
    covariates: Annotated[list[str], about(
        "Rewards", "COLUMN,...", "The log's columns that were known beforehand, such as earlier"
        " spend.", needs=_LOG)] | None = None
    range: Annotated[str, about(
        "Rewards", "LOW:HIGH", "The metric's range. Without it, the one that is advised.",
        needs=_LOG)] | None = None
# fmt: on


TABLE_FLAGS = ("where", "missing", "delimiter", "decimal", "sheet", "encoding")
_PER_DAY = ("per_day",)
PLAN_SETTINGS = settings_of(_Expectation) | {
    "minimize": replace(SETTINGS["minimize"], needs=()),
    **{name: replace(SETTINGS[name], needs=_LOG) for name in TABLE_FLAGS},
    "missing": replace(
        SETTINGS["missing"],
        text="refuse, skip the rows that have no value, or read them as zero.",
        needs=_LOG,
    ),
    "delta": replace(SETTINGS["delta"], heading="Run", needs=()),
    "min_duration": replace(
        SETTINGS["min_duration"],
        heading="Run",
        text="No arm is dropped or certified sooner. Without it, 7d.",
        needs=_PER_DAY,
    ),
    "reward_window": replace(SETTINGS["reward_window"], heading="Run", needs=_PER_DAY),
}
