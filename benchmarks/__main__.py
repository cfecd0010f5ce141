"""Runs the named benchmarks, and prints each figure beside its target."""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import (
    commands,
    delay,
    growth,
    launches,
    live,
    model,
    private,
    reading,
    regret,
    rounds,
    scale,
    serving,
    simulation,
    split,
    tally,
)
from meshbandit._base.system import log

_Benchmark = Callable[[Path], Iterable[object]]

_USUAL: dict[str, _Benchmark] = {
    "rounds": rounds.measure,
    "commands": commands.measure,
    "scale": scale.measure,
    "growth": growth.measure,
    "simulation": simulation.measure,
    "reading": reading.measure,
    "private": private.measure,
    "live": live.against_river,
    "experiments": live.many_experiments,
    "visitors": live.launches_and_tickets,
    "http": serving.cost,
    "interfaces": serving.every_interface,
    "latency": serving.latency,
    "idle": serving.idle,
}
_ON_REQUEST: dict[str, _Benchmark] = {
    "regret": regret.measure,
    "validity": regret.validity,
    "certificates": tally.certificates,
    "central": tally.against_central,
    "delay": delay.measure,
    "latency-keys": partial(serving.latency, with_keys=True),
    "pauses-arms": serving.with_many_arms,
    "pauses-counting": serving.with_short_periods,
    "pauses-log": serving.with_a_decision_log,
    "pauses-launch": serving.with_a_launch,
    "pauses-transit": serving.with_events_in_transit,
    "waiting": partial(live.many_waiting, many=10_000_000),
    "waiting-million": partial(live.many_waiting, many=1_000_000),
    "model": model.measure,
    "launch-gbstats": launches.against_gbstats,
    "launch-guardrails": launches.guardrails,
    "launch-coarse": launches.against_coarse,
    "launch-validity": launches.validity,
    "plan": launches.accuracy,
    "split": split.measure,
    "split-peers": split.against_peers,
    "split-exceptions": split.site_exceptions,
    "split-steady": split.steady_validity,
    "split-validity": split.validity,
    "split-watch": split.watching,
}


def main(names: list[str]) -> None:
    known = _USUAL | _ON_REQUEST
    if not known.keys() >= set(names):
        sys.exit(f"choose from: {', '.join(known)}")
    log.setLevel(logging.ERROR)  # Each mesh that ends would say who has left.
    for name in names or _USUAL:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for figure in known[name](Path(folder)):
                print(figure, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
