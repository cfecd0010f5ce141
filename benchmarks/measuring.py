"""Runs and times commands for the benchmarks, and prints their figures beside the targets."""

import json
import os
import re
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

COMMAND = (sys.executable, "-m", "meshbandit_deploy")
# Some of the processes that are measured are modules of the benchmarks, which are not installed.
IMPORT_PATH = {"PYTHONPATH": str(Path(__file__).parents[1])}


@dataclass(frozen=True)
class Figure:
    """A measured value, shown as the median and range of its repeats, with any target."""

    name: str
    values: Sequence[float]  # One for each repeat.
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        value = median(self.values)
        text = f"{self.name}: {value:,.0f}" if value >= 1_000 else f"{self.name}: {value:.3g}"
        if len(self.values) > 1:
            text += f" ({min(self.values):.4g} to {max(self.values):.4g})"
        for words, target, sign in (("least", self.at_least, 1), ("most", self.at_most, -1)):
            if target is not None:
                verdict = "met" if sign * value >= sign * target else "MISSED"
                text += f"; target at {words} {target:g}, {verdict}"
        return text


@dataclass(frozen=True)
class Finished:
    """What a command printed, and the time and memory that it took."""

    output: str
    seconds: float
    cpu_seconds: float  # With every descendant that was waited for.
    peak_bytes: int  # The sum of each process's own peak. 0 unless it was asked for.

    @property
    def summary(self) -> Any:
        return json.loads(self.output)


def timed(*words: object, cwd: Path, tracks_memory: bool = False) -> Finished:
    """Run a command to its end. With ``tracks_memory``, also follow the memory of its processes."""
    started, log = time.perf_counter(), cwd / "stderr.txt"
    with log.open("w") as errors:
        process = subprocess.Popen(
            list(map(str, words)),
            cwd=cwd,
            env=os.environ | IMPORT_PATH,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
    assert process.stdout is not None
    peaks: dict[int, int] = {}
    with process.stdout, ThreadPoolExecutor(1) as reader:
        reading = reader.submit(process.stdout.read)
        while tracks_memory and not wait([reading], timeout=0.1).done:
            peaks |= _peaks(process.pid)
        output = reading.result()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{words} failed: {log.read_text()[-2_000:]}")
    seconds = time.perf_counter() - started
    return Finished(output, seconds, usage.ru_utime + usage.ru_stime, sum(peaks.values()))


def _peaks(root: int) -> dict[int, int]:
    """From /proc, because ``ru_maxrss`` starts at the peak of whoever started the process."""
    peaks = {}
    with suppress(psutil.Error, OSError):
        for pid in [root, *(child.pid for child in psutil.Process(root).children(True))]:
            if found := re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
                peaks[pid] = int(found[1]) * 1_024
    return peaks


def meshbandit(*words: object, cwd: Path, tracks_memory: bool = False) -> Finished:
    return timed(*COMMAND, *words, "--json", "--no-report", cwd=cwd, tracks_memory=tracks_memory)


def interleaved(repeats: int, cases: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each case once per repeat, so that a noisy spell hits all of them alike."""
    rows = [[case() for case in cases.values()] for _ in range(repeats)]
    return {name: [row[column] for row in rows] for column, name in enumerate(cases)}


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def tied_table(folder: Path, sites: int, arms: int = 10) -> Path:
    """No arm ever leaves, so drrb sends messages of one size for as long as the horizon says."""
    path = folder / f"tied-{sites}-{arms}.csv"
    lines = ["site," + ",".join(f"a{arm}" for arm in range(arms))]
    path.write_text("\n".join(lines + [f"s{site}" + ",0.5" * arms for site in range(sites)]))
    return path


def data_folder() -> Path | None:
    """The reference data sets, which are not shipped."""
    folder = os.environ.get("MESHBANDIT_DATA")
    return Path(folder).resolve() if folder else None


def gbstats_python(folder: Path) -> Path:
    """gbstats 0.8.0 needs numpy 1, so it gets an environment of its own."""
    venv.create(folder / "gbstats", with_pip=True)
    python = folder / "gbstats" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "gbstats==0.8.0"], check=True)
    return python
