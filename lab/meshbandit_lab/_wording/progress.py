"""Shows on standard error how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[str, float, float], None]
"""Takes what is going on, how much of it is done, and how much there is."""

_LINE_SECONDS = 5.0


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A bar on a terminal. In a log, a line when the text changes and every few seconds."""
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_terminal:
        from rich.progress import (
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
        )

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(
            *columns,
            TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("starting")
            yield lambda text, done, total: bar.update(
                task, description=text, completed=done, total=total
            )
        return
    last = ("", 0.0, 0.0)

    def show(text: str, done: float, total: float) -> None:
        nonlocal last
        now = time.monotonic()
        if text != last[0]:
            print(text, file=sys.stderr, flush=True)
        elif done != last[1] and now - last[2] > _LINE_SECONDS:
            print(f"{text}: {done / total:.0%}", file=sys.stderr, flush=True)
        else:
            return
        last = (text, done, now)

    yield show
