"""How fast tables are read, how much `check` adds, and how cheaply oversized files are refused."""

import compileall
import gzip
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from benchmarks.measuring import COMMAND, Figure, interleaved, ratios, timed
from meshbandit._base import limits
from meshbandit._config import Scale
from meshbandit._inputs.tables import read_rewards

_ROWS, _SITES, _ARMS = 1_000_000, 20, 10
_REPEATS = 5
_SPELLINGS = {
    "0 or 1": "site-{0},arm-{1},{3:d}\n",
    "four decimals": "site-{0},arm-{1},{2:.4f}\n",
    "all 17 digits": "site-{0},arm-{1},{2!r}\n",
    "quoted names": '"site-{0}","arm-{1}",{2:.4f}\r\n',
}
_ONLY_READ = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As check sets it.
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
load_problem(load_scenario(None, {"rewards": sys.argv[1]}))
"""
_ONLY_PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1])"
_MEMORY_CAP_BYTES = 600 * 2**20
_REFUSE = f"""
import resource, sys
from meshbandit._base import InputError
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
resource.setrlimit(resource.RLIMIT_DATA, ({_MEMORY_CAP_BYTES},) * 2)
try:
    load_problem(load_scenario(None, {{sys.argv[1]: sys.argv[2]}}))
except InputError as error:
    print(error)
"""


def measure(folder: Path) -> Iterator[Figure]:
    pandas = import_module("pandas")
    for name, spelling in _SPELLINGS.items():
        path = _log(folder, spelling)
        cases = {
            "ours": partial(_cpu_seconds, partial(read_rewards, path, Scale())),
            "pandas": partial(_cpu_seconds, partial(pandas.read_csv, path)),
        }
        seconds = interleaved(_REPEATS, cases)
        over = ratios(seconds["ours"], seconds["pandas"])
        yield Figure(f"a million rows, {name}: CPU over pandas.read_csv", over, at_most=1.3)
    yield Figure("CPU seconds to read the last of these", seconds["ours"])
    yield from _check(folder, path)
    yield from _refusals(folder)


def _cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def _log(folder: Path, spelling: str) -> Path:
    random, path = np.random.default_rng(0), folder / "log.csv"
    sites, arms = random.integers(_SITES, size=_ROWS), random.integers(_ARMS, size=_ROWS)
    rewards = random.beta(2 + arms / _ARMS, 2 + sites / _SITES)
    rows = map(spelling.format, *(each.tolist() for each in (sites, arms, rewards, rewards > 0.5)))
    path.write_text("site,arm,reward\n" + "".join(rows), newline="")
    return path


def _check(folder: Path, path: Path) -> Iterator[Figure]:
    for part in ("", "_coordinator", "_lab", "_deploy"):  # As pip does, and has done for pandas.
        compileall.compile_dir(import_module(f"meshbandit{part}").__path__[0], quiet=1)
    cases = {
        "check": lambda: timed(*COMMAND, "check", "--rewards", path, cwd=folder).cpu_seconds,
        "read": lambda: timed(sys.executable, "-c", _ONLY_READ, path, cwd=folder).cpu_seconds,
        "run": lambda: timed(*COMMAND, "run", "--rewards", path, cwd=folder).seconds,
        "pandas": lambda: timed(sys.executable, "-c", _ONLY_PANDAS, path, cwd=folder).seconds,
    }
    seconds = interleaved(_REPEATS, cases)
    yield Figure("CPU seconds of check on a million rows", seconds["check"])
    over = ratios(seconds["check"], seconds["read"])
    yield Figure("check over a process that only reads the file", over, at_most=2)
    over = ratios(seconds["run"], seconds["pandas"])
    yield Figure(f"a run of {_SITES} sites over a process that reads with pandas", over, at_most=3)


def _oversized() -> dict[str, tuple[str, Iterable[str]]]:
    """By file name, the setting that takes the file, and its text in pieces."""
    million, millions_of_edges = 10**6, limits.EDGES // 10**6
    header, many_nodes = ["site,arm,reward\n"], range(100 * limits.SIMULATED_AGENTS)
    sparse = (f"s{site},a{site % limits.ARMS},1\n" for site in range(limits.SIMULATED_AGENTS))

    def rows(row: str, millions: int) -> Iterable[str]:
        return chain(repeat(row * million, millions), [row])

    return {
        "rows.csv.gz": ("rewards", chain(header, rows("n,a,1\n", limits.TABLE_ROWS // million))),
        "empty-cells.csv": ("rewards", chain(header, sparse)),
        "spaces.json.gz": ("rewards", rows(" ", 300)),
        "edges.txt.gz": ("topology", rows("a b\n", millions_of_edges)),
        "edges.gml.gz": ("topology", rows("edge [ source 0 target 1 ]\n", millions_of_edges)),
        "nodes.graphml": ("topology", map('<node id="{}"/>\n'.format, many_nodes)),
        "nodes.json": (
            "topology",
            ['{"nodes": [', *map('{{"id": {}}},'.format, many_nodes), "0]}"],
        ),
    }


def _refusals(folder: Path) -> Iterator[Figure]:
    """Each runs under a cap on memory, and fails the benchmark if it needs more."""

    def refuse(setting: str, name: str) -> float:
        done = timed(sys.executable, "-c", _REFUSE, setting, name, cwd=folder)
        if not any(words in done.output for words in ("the limit", "are empty", "no such file")):
            raise RuntimeError(f"{name} was not refused for its size: {done.output}")
        return done.cpu_seconds

    for name, (setting, pieces) in _oversized().items():
        is_packed = name.endswith(".gz")
        with gzip.open(folder / name, "wt", 1) if is_packed else (folder / name).open("w") as file:
            file.writelines(pieces)
        cases = {each: partial(refuse, setting, each) for each in (name, "absent.csv")}
        over = ratios(*interleaved(3, cases).values())
        yield Figure(f"refusing {name}: CPU over refusing a file that is absent", over, at_most=5)
