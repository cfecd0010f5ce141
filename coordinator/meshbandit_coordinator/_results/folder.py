"""The result folder. docs/formats.md describes each file."""

import csv
import fcntl
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import msgspec

from meshbandit._base import InputError, RunError
from meshbandit._base.system import log, whole_file
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._settings import resolved_settings, scenario_text
from meshbandit_coordinator._summaries import FORMAT, Instance

REGRET_COLUMNS = ("policy", "trial", "slot", "site", "regret")
ELIMINATION_COLUMNS = ("policy", "trial", "arm", "slot")

_FILES = (
    "summary.json",
    "scenario.toml",
    "instance.json",
    "regret.csv",
    "eliminations.csv",
    "decisions.csv",
    "trials.csv",
    "curves.csv",
    "sweep.csv",
    "report.html",
)
_FORMULA = re.compile(r"['=+\-@\t\r]")


@dataclass(frozen=True)
class CsvFile:
    """Its text cells must have gone through ``as_text``."""

    name: str
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


def as_text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula. Dropping one leading ' undoes it.

    >>> as_text("=1+1"), as_text("north")
    ("'=1+1", 'north')
    """
    return f"'{name}" if _FORMULA.match(name) else name


@contextmanager
def claimed_folder(
    out: str | None, runs: Path = Path("runs"), *, is_resumed: bool = False
) -> Iterator[Path]:
    """Make sure, before any work is done, that a result can be written and replaces nothing.

    No other command can claim the folder until the block ends, or the process does. A resumed run
    may replace its own partial results.
    """
    with ExitStack() as resources:
        try:
            folder = _new_folder(runs) if out is None else Path(out)
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise InputError(
                f"cannot make the result folder {out or runs}: {error.strerror}"
            ) from None
        resources.callback(os.close, descriptor)
        _lock(descriptor, folder)
        if not is_resumed and (held := [name for name in _FILES if (folder / name).exists()]):
            raise InputError(
                f"--out {folder} already holds a result ({held[0]}); name another folder"
            )
        if not os.access(folder, os.W_OK):
            raise InputError(f"--out {folder}: Permission denied")
        yield folder


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"--out {folder}: another command is going to write its result there; name another"
            " folder"
        ) from None
    except OSError as error:  # NFS, for one, cannot lock a folder.
        log.warning("cannot lock %s (%s), so give it to no other command", folder, error.strerror)


def _new_folder(runs: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for attempt in count(1):
        folder = runs / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


@contextmanager
def result_file(path: Path) -> Iterator[TextIO]:
    """Write a text file that appears whole or not at all. Raises RunError."""
    try:
        with whole_file(path) as file:
            yield file
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def write_csv(folder: Path, sheet: CsvFile) -> None:
    with result_file(folder / sheet.name) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(sheet.columns)
        writer.writerows(sheet.rows)


def write_result(
    folder: Path, problem: Problem, summary: dict[str, Any], sheets: Iterable[CsvFile]
) -> None:
    """The summary goes last, so a folder that has one has all the rest."""
    with result_file(folder / "scenario.toml") as file:
        settings = {"policy": list(problem.policies), **resolved_settings(problem.scenario)}
        file.write(scenario_text(settings))
    with result_file(folder / "instance.json") as file:
        file.write(json.dumps(msgspec.to_builtins(_instance(problem)), ensure_ascii=False) + "\n")
    for sheet in sheets:
        write_csv(folder, sheet)
    write_summary(folder, summary)


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    with result_file(folder / "summary.json") as file:
        file.write(json.dumps(summary, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def _instance(problem: Problem) -> Instance:
    scale, relative_weights = problem.scale, problem.weights.relative_weights
    table = None if problem.is_private else problem.table
    drifted = scale.from_unit(problem.global_means).tolist() if problem.drift_spec else None
    return Instance(
        format=FORMAT,
        sites=list(problem.sites),
        arms=list(problem.arms),
        **scale.facts(),
        weights=problem.weights.name,
        paces=None if relative_weights is None else relative_weights.tolist(),
        directed=problem.graph.directed,
        edges=problem.graph.edges.tolist(),
        means=None if table is None else scale.from_unit(table.means).tolist(),
        drifted_means=drifted,
        policies=dict(problem.policies),
    )
