"""Runs the targets under atheris, one at a time: python -m fuzz [TARGET...] [--seconds N]."""

import argparse
import hashlib
import operator
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from random import Random

import numpy as np

from fuzz import TARGETS

_HANG_SECONDS = 60  # For one input.
_MEMORY_MEGABYTES = 2_048
_COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"Of {', '.join(TARGETS)}; by default all.")
    parser.add_argument("--seconds", type=int, default=900, help="Of CPU, for each target.")
    parser.add_argument("--out", type=Path, default="runs/fuzz", help="For logs and findings.")
    parser.add_argument("--replay", type=Path, help="Run one target on this input alone.")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not set(given.targets) <= set(TARGETS) or (given.replay and len(given.targets) != 1):
        parser.error(f"choose from {', '.join(TARGETS)}, and only one with --replay")
    if given.replay:
        print(import_module(f"fuzz.{given.targets[0]}").run(given.replay.read_bytes()))
    elif given.child:
        fuzz(given.targets[0], given.seconds, given.out)
    else:
        given.out.mkdir(parents=True, exist_ok=True)
        passed = [supervise(each, given.seconds, given.out) for each in given.targets or TARGETS]
        raise SystemExit(not all(passed))


def supervise(name, seconds, out):
    """Whether a target ran with no finding. atheris ends its process, so each has its own."""
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=out)).resolve()
    words = [sys.executable, "-m", "fuzz", name, "--child", f"--seconds={seconds}", "--out=."]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])}
    before = _cpu_seconds_of_children()
    with (folder / "log").open("w") as log:
        child = subprocess.run(words, cwd=folder, env=variables, stdout=log, stderr=log)
    counted = re.search(r"executed_units: (\d+)", (folder / "log").read_text(errors="replace"))
    findings = sorted(folder.glob("finding-*.input"))
    print(
        f"{name}: {int(counted[1]) if counted else 0:,} inputs in"
        f" {_cpu_seconds_of_children() - before:.0f} CPU seconds, {len(findings)} findings"
    )
    for path in findings:
        print(f"  {path.with_suffix('.txt').read_text().splitlines()[-1][:150]}")
        print(f"    PYTHONPATH=tests python -m fuzz {name} --replay {path}")
    if child.returncode:
        print(f"  It hung, crashed or ran out of memory: see {folder / 'log'}")
    return not findings and not child.returncode


def _cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def _spare_arrays(atheris):
    """atheris 3.0 never frees the result of a comparison that it traces, which may be an array.

    Call it once fuzzing has begun, which is when atheris sets its hooks.
    """
    trace = atheris._trace_cmp

    def compare(left, right, operation, *place):
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            return _COMPARISONS[operation](left, right)
        return trace(left, right, operation, *place)

    atheris._trace_cmp = compare


def fuzz(name, seconds, folder):
    """Go on after an exception, and keep one input for each place that raises."""
    import atheris

    with atheris.instrument_imports(include=["meshbandit", "meshbandit_coordinator"]):
        target = import_module(f"fuzz.{name}")
    corpus = folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    inputs, until = count(), time.process_time() + seconds

    def attempt(data):
        number = next(inputs)
        if time.process_time() > until:  # libFuzzer's own limit would count time spent waiting.
            print(f"executed_units: {number}", flush=True)
            os._exit(0)  # atheris takes SystemExit for a crash.
        _spare_arrays(atheris)
        try:
            target.run(data)
        except Exception as error:
            place = [
                (each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)
            ]
            path = folder / f"finding-{hashlib.sha1(repr(place[-3:]).encode()).hexdigest()[:8]}"
            path.with_suffix(".input").write_bytes(data)
            path.with_suffix(".txt").write_text(traceback.format_exc())

    def mutate(data, most, seed):
        random = Random(seed)
        is_blind = random.random() < 0.25  # libFuzzer's own mutations use the comparisons it saw.
        return (atheris.Mutate(data, most) if is_blind else target.mutate(data, random))[:most]

    flags = [
        f"-timeout={_HANG_SECONDS}",
        f"-rss_limit_mb={_MEMORY_MEGABYTES}",
        "-max_len=16384",
        "-len_control=0",
        "-mutate_depth=2",
        "-print_final_stats=1",
    ]
    atheris.Setup([name, str(corpus), *flags], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
