"""A table on standard output. Cells are passed as Text, so they are never read as markup."""

import sys
from collections.abc import Iterable, Sequence


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first, *others = headers
    columns = [
        Column(first, overflow="fold"),
        *(Column(name, justify="right", overflow="fold") for name in others),
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else 400)
    console.print("", table, "", sep="", highlight=False)
