"""Ten times the arms, rows or horizon should cost at most ten times the time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import Figure, meshbandit, ratios, tied_table

_REPEATS = 3


def measure(folder: Path) -> Iterator[Figure | str]:
    def tied(command: str, arms: int, rounds: int) -> tuple[object, ...]:
        alone = ("--workers", 1) if command == "simulate" else ()
        return command, "--means", tied_table(folder, 8, arms), "--horizon", arms * rounds, *alone

    pairs = {
        "run, 100 to 1,000 arms": (tied("run", 100, 1_000), tied("run", 1_000, 1_000)),
        "run, 2,000 to 20,000 rounds": (tied("run", 10, 2_000), tied("run", 10, 20_000)),
        "simulate, 100 to 1,000 arms": (tied("simulate", 100, 300), tied("simulate", 1_000, 300)),
        "simulate, 5,000 to 50,000 rounds": (
            tied("simulate", 10, 5_000),
            tied("simulate", 10, 50_000),
        ),
        "run, 0.5 to 5 million rows": tuple(
            ("run", "--rewards", _rows(folder, rows), "--replay", "sample", "--policy", "tally")
            for rows in (500_000, 5_000_000)
        ),
    }
    for name, commands in pairs.items():
        runs = [
            [meshbandit(*words, cwd=folder, tracks_memory=True) for words in commands]
            for _ in range(_REPEATS)
        ]
        small, large = zip(*runs, strict=True)
        yield Figure(f"{name}: seconds", [each.seconds for each in large])
        yield Figure(
            f"{name}: time",
            ratios(*([each.seconds for each in side] for side in (large, small))),
            at_most=10,
        )
        yield Figure(
            f"{name}: peak memory",
            ratios(*([each.peak_bytes for each in side] for side in (large, small))),
            at_most=1.1 if "rounds" in name else None,
        )


def _rows(folder: Path, count: int) -> Path:
    path, values = folder / f"rows-{count}.csv", np.random.default_rng(0).random(count)
    with path.open("w") as file:
        file.write("site,arm,reward\n")
        file.writelines(
            f"s{row % 8},a{row // 8 % 10},{value:.4f}\n" for row, value in enumerate(values)
        )
    return path
