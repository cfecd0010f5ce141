"""drrb's round rate over sockets, against the floor, DISROPT, and itself with a journal."""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import (
    Figure,
    interleaved,
    meshbandit,
    ratios,
    tied_table,
    timed,
)

_ROUNDS, _ARMS, _REPEATS = 5_000, 10, 7
_ENVELOPE_BYTES = 27  # Version, run, epoch, sender, and two numbers of up to 65,535.


def measure(folder: Path) -> Iterator[Figure | str]:
    def drrb(sites: int, *more: str, rounds: int = _ROUNDS) -> dict[str, float]:
        table, horizon = tied_table(folder, sites), _ARMS * (rounds + 1)
        summary = meshbandit(
            "run", "--means", table, "--horizon", horizon, *more, cwd=folder
        ).summary
        sent = summary["communication"]
        return {
            "rate": sent["rounds"] / summary["seconds"]["learning"],
            "size": sent["bytes"] / sent["messages"],
        }

    def module(name: str, *words: int, launcher: tuple[object, ...] = ()) -> Callable[[], float]:
        command = (
            *launcher,
            sys.executable,
            "-m",
            f"benchmarks.references.{name}",
            *words,
        )
        return lambda: float(timed(*command, cwd=folder).output.split()[-1])

    size = round(drrb(2, rounds=10)["size"]) + _ENVELOPE_BYTES
    cases = {
        "floor": module("floor", 8, _ROUNDS, size, 0),
        "pinned floor": module("floor", 8, _ROUNDS, size, 1),
        "drrb": lambda: drrb(8)["rate"],
        "drrb with --state": lambda: drrb(8, "--state", "state")["rate"],
        "drrb with --durable": lambda: drrb(8, "--state", "state", "--durable", rounds=500)["rate"],
        "drrb, 2 agents": lambda: drrb(2)["rate"],
    }
    if shutil.which("mpirun"):
        mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n")
        cases["DISROPT"] = module("disropt", _ROUNDS // 2, _ARMS, launcher=(*mpirun, 8))
        cases["DISROPT, 2 agents"] = module("disropt", _ROUNDS, _ARMS, launcher=(*mpirun, 2))
    else:
        yield "DISROPT was not measured: it needs Open MPI's mpirun"
    rates = interleaved(_REPEATS, cases)
    yield from (Figure(f"{name}, rounds a second", values) for name, values in rates.items())
    yield Figure(f"drrb / floor, {size} bytes", ratios(rates["drrb"], rates["floor"]), at_least=0.6)
    yield Figure("drrb / pinned floor", ratios(rates["drrb"], rates["pinned floor"]))
    yield Figure("journal / none", ratios(rates["drrb with --state"], rates["drrb"]), at_least=0.7)
    yield Figure("durable / none", ratios(rates["drrb with --durable"], rates["drrb"]))
    if "DISROPT" in rates:
        yield Figure("floor / DISROPT", ratios(rates["floor"], rates["DISROPT"]))
        yield Figure("drrb / DISROPT", ratios(rates["drrb"], rates["DISROPT"]))
        yield Figure(
            "drrb / DISROPT, 2 agents", ratios(rates["drrb, 2 agents"], rates["DISROPT, 2 agents"])
        )
