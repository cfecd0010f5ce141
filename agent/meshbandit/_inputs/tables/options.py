"""The settings that say how a table is to be read."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from meshbandit._base import canonical, limits, quoted
from meshbandit._config import Launch, Metric, Segment, TableSettings


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each field but the last is the flag of the same name."""

    columns: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    unit: str | None = None
    cumulative: str | None = None
    success: str | None = None
    missing: Literal["refuse", "zero", "skip", "skip-sites"] = "refuse"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    clip: bool = False
    launch: Launch | None = None

    @classmethod
    def of(cls, settings: TableSettings) -> "TableOptions":
        given: dict[str, Any] = {}
        for name in TableSettings.__struct_fields__:
            if (value := getattr(settings, name)) not in (None, []):
                given[name] = tuple(value) if isinstance(value, list) else value
        return cls(**given)

    @property
    def metrics(self) -> list[Metric]:
        """Those that were declared, and so name their own columns."""
        return [each for each in self.launch.metrics if not each.is_reward] if self.launch else []

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.launch.covariates if self.launch else ()

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.launch.segments if self.launch else ()

    @property
    def other_columns(self) -> list[str]:
        """The columns that flags name, beside those of sites, arms and rewards."""
        filters = [each.partition("=")[0] for each in self.where]
        attributes = self.launch.attributes if self.launch else []
        return [*filters, *self.strata, *filter(None, (self.unit, self.cumulative)), *attributes]

    def keeps(self, name: str) -> bool:
        return canonical(name) in map(canonical, self.keep)

    def adding(self, flag: Literal["ignore", "keep", "strata"], names: Iterable[str]) -> str:
        """The flag as it must be typed to take these names beside those that it has.

        >>> print(TableOptions(ignore=("n",)).adding("ignore", ["All, EU"]))
        --ignore 'n,"All, EU"'
        """
        cells = [
            '"{}"'.format(name.replace('"', '""')) if "," in name or '"' in name else name
            for name in dict.fromkeys([*getattr(self, flag), *names])
        ]
        return f"--{flag} {typed(','.join(cells))}"


def typed(text: str) -> str:
    """A flag's value as a shell takes it, unless it is unfit to be shown."""
    is_fit = text.replace("\u00a0", " ").isprintable() and len(text) <= 10 * limits.NAME_CHARACTERS
    return shlex.quote(text) if is_fit else quoted(text)
