"""The flags that say how to read a table, whether the coordinator or a site holds it."""

from typing import Annotated, Literal

from msgspec import Struct

from meshbandit._flags.declaration import about

# Edge lists are read with these too, so they need no table.
TEXT_SETTINGS = ("encoding",)


# fmt: off
class TableSettings(Struct, frozen=True, kw_only=True):
    """How a file's cells become rewards."""

    columns: Annotated[list[str], about(
        "Rewards", "SITE,ARM,REWARD", "The table's column names; without it, site,arm,reward. For"
        " counts, SITE,ARM,SUCCESSES,TRIALS. For a table with a column per arm, only SITE.",
        min_length=1, max_length=4)] | None = None
    ignore: Annotated[list[str], about(
        "Rewards", "NAME,...", "Columns, sites or arms of the table to leave out.")] | None = None
    missing: Annotated[Literal["refuse", "skip"], about(
        "Rewards", "ACTION", "refuse, or skip to leave out missing rewards, and arms that some"
        " site lacks.")] = "refuse"
    decimal: Annotated[Literal[".", ","], about(
        "Rewards", "MARK", "The table's decimal mark, a point or a comma. The other then separates"
        " thousands.")] | None = None
    sheet: Annotated[str, about(
        "Rewards", "NAME", "The sheet to read, in a workbook that has several.")] | None = None
    encoding: Annotated[str, about(
        "Rewards", "NAME", "Text encoding of tables and edge lists.")] = "utf-8"
# fmt: on
