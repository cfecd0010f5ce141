"""What --private costs in bytes between neighbours and in the time of a whole ``run``."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Figure, Finished, data_folder, meshbandit, ratios

_TABLES = {  # With the number of repeats. Each horizon is long enough for a certificate.
    "ten-arms": ("--means", "means/ten-arms.csv", 5),
    "grenoble": ("--rewards", "rewards/grenoble.csv", 3),
}
_POLICIES = ("tally[goal=decide]", "split")


def measure(folder: Path) -> Iterator[Figure | str]:
    data = data_folder()
    if data is None:
        yield "--private was not measured: MESHBANDIT_DATA must name the reference data sets"
        return
    for table, (flag, path, repeats) in _TABLES.items():
        for policy in _POLICIES:
            words = "run", flag, data / path, "--policy", policy, "--topology", "ring:4"
            replay = ("--replay", "sample") if flag == "--rewards" else ()
            runs = [
                meshbandit(*words, *replay, "--horizon", 10**6, *private, cwd=folder)
                for _ in range(repeats)
                for private in ((), ("--private",))
            ]
            yield from _figures(f"{table}, {policy}", runs[::2], runs[1::2])


def _figures(name: str, plain: list[Finished], private: list[Finished]) -> Iterator[Figure | str]:
    answers = {(run.summary["best_arm"], run.summary["decided_at"]) for run in plain + private}
    yield f"{name}: the answer is {'the same' if len(answers) == 1 else 'NOT the same'}, {answers}"
    sizes = ([run.summary["communication"]["bytes"] for run in runs] for runs in (private, plain))
    seconds = ([run.seconds for run in runs] for runs in (private, plain))
    cpu_seconds = ([run.cpu_seconds for run in runs] for runs in (private, plain))
    yield Figure(f"{name}, bytes, private / open", ratios(*sizes), at_most=1.5)
    yield Figure(f"{name}, time, private / open", ratios(*seconds), at_most=1.2)
    yield Figure(f"{name}, CPU time, private / open", ratios(*cpu_seconds))
