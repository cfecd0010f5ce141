"""The flags that say how to read a table, whether the coordinator or a site holds it."""

from typing import Annotated, Literal

from msgspec import Struct

from meshbandit._config.declaration import about

# Edge lists are read with these too, so they need no table.
TEXT_SETTINGS = ("encoding", "delimiter")


# fmt: off
class TableSettings(Struct, frozen=True, kw_only=True):
    """How a file's cells become rewards."""

    columns: Annotated[list[str], about(
        "Rewards", "SITE,ARM,REWARD", "The table's column names; without it, site,arm,reward. For"
        " counts, SITE,ARM,SUCCESSES,TRIALS. Without SITE, the table is one site. For a table with"
        " a column per arm, only SITE.",
        min_length=1, max_length=4)] | None = None
    ignore: Annotated[list[str], about(
        "Rewards", "NAME,...", "Columns, sites or arms of the table to leave out, or rows that have"
        " this value in another column.")] | None = None
    keep: Annotated[list[str], about(
        "Rewards", "NAME,...", "Columns, sites, arms or values to read as they stand, though they"
        " look like totals, weights or visitors who are counted twice.")] | None = None
    where: Annotated[list[str], about(
        "Rewards", "COLUMN=VALUE", "Use only these rows. May be repeated.")] | None = None
    strata: Annotated[list[str], about(
        "Rewards", "COLUMN,...", "Compare arms within each value, such as a day. Without it, counts"
        " are stratified by the columns that tell their rows apart.")] | None = None
    unit: Annotated[str, about(
        "Rewards", "COLUMN", "Rows with one value are one visitor, whose reward is their"
        " mean.")] | None = None
    cumulative: Annotated[str, about(
        "Rewards", "COLUMN", "Counts are running totals in the order of this"
        " column.")] | None = None
    success: Annotated[str, about(
        "Rewards", "WORD", "The reward is 1 where the cell is this word, and otherwise"
        " 0.")] | None = None
    missing: Annotated[Literal["refuse", "zero", "skip", "skip-sites"], about(
        "Rewards", "ACTION", "refuse; zero to read a missing reward as 0; skip to leave out missing"
        " rewards, and arms that some site lacks; or skip-sites to leave out missing rewards, and"
        " sites that lack an arm.")] = "refuse"
    delimiter: Annotated[str, about(
        "Rewards", "MARK", "What splits the cells of a table or an edge list: a character, tab or"
        " space.")] | None = None
    decimal: Annotated[Literal[".", ","], about(
        "Rewards", "MARK", "The table's decimal mark, a point or a comma. The other then separates"
        " thousands.")] | None = None
    sheet: Annotated[str, about(
        "Rewards", "NAME", "The sheet to read, in a workbook that has several.")] | None = None
    encoding: Annotated[str, about(
        "Rewards", "NAME", "Text encoding of tables and edge lists.")] = "utf-8"
# fmt: on
