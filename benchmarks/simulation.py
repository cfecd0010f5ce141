"""The simulator against a socket run, at a thousand agents, and on the paper's experiments."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import (
    COMMAND,
    Figure,
    interleaved,
    meshbandit,
    ratios,
    tied_table,
    timed,
)


def measure(folder: Path) -> Iterator[Figure | str]:
    def seconds(*words: object) -> float:
        return meshbandit(*words, cwd=folder).seconds

    def round_ms(agents: int, topology: str) -> float:
        words = (
            "simulate",
            "--trials",
            1,
            "--means",
            tied_table(folder, agents),
            "--topology",
            topology,
        )
        return (seconds(*words, "--horizon", 40_100) - seconds(*words, "--horizon", 100)) / 4

    times = interleaved(5, {"simulate": lambda: seconds("simulate"), "run": lambda: seconds("run")})
    yield Figure("50 trials / one socket run", ratios(times["simulate"], times["run"]), at_most=1)
    large = meshbandit(
        "simulate",
        "--agents",
        1_000,
        "--topology",
        "regular:4",
        "--workers",
        1,
        cwd=folder,
        tracks_memory=True,
    )
    yield Figure("50 trials of 1,000 agents, GiB", [large.peak_bytes / 2**30], at_most=1)
    yield Figure("50 trials of 1,000 agents, seconds", [large.seconds])
    costs = interleaved(
        3, {"1": lambda: round_ms(1_000, "regular:4"), "4": lambda: round_ms(4_000, "regular:4")}
    )
    yield Figure(
        "a round of 4,000 / 1,000 agents (4 if by edges, 16 if squared)",
        ratios(costs["4"], costs["1"]),
        at_most=8,
    )
    for name, words, most in (("--quick", ["--quick"], 30), ("in full", [], 300)):
        done = timed(*COMMAND, "reproduce", "--out", folder / name.strip("-"), *words, cwd=folder)
        yield Figure(f"reproduce {name}, seconds", [done.seconds], at_most=most)
