"""The settings that say how a table is to be read."""

from dataclasses import dataclass
from typing import Literal

from meshbandit._flags import SiteSettings


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each field is the flag of the same name."""

    columns: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    missing: Literal["refuse", "skip"] = "refuse"
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    clip: bool = False

    @classmethod
    def of(cls, settings: SiteSettings) -> "TableOptions":
        return cls(
            columns=tuple(settings.columns) if settings.columns else None,
            ignore=tuple(settings.ignore or ()),
            missing=settings.missing,
            decimal=settings.decimal,
            sheet=settings.sheet,
            encoding=settings.encoding,
            clip=bool(settings.clip),
        )
