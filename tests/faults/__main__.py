"""Runs seeded schedules on all cores: python -m faults COUNT [FIRST_SEED] [--only KIND]."""

import argparse
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from faults import changes, schedules

KINDS = {"horizon": schedules.run_schedule, "changes": changes.run_schedule}


def attempt(job):
    kind, seed = job
    try:
        return KINDS[kind](seed), None
    except Exception:
        replay = f"replay with: PYTHONPATH=tests python -m faults 1 {seed} --only {kind}"
        return Counter(), traceback.format_exc(limit=-2) + replay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="How many schedules, divided among the kinds.")
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    kinds = [given.only] if given.only else list(KINDS)
    jobs = [(kinds[n % len(kinds)], given.first_seed + n // len(kinds)) for n in range(given.count)]
    totals, failures = Counter(), 0
    with ProcessPoolExecutor(given.workers) as pool:
        for counts, failure in pool.map(attempt, jobs, chunksize=8):
            totals += counts
            if failure:
                failures += 1
                print(failure, flush=True)
    print(", ".join(f"{value:,} {name}" for name, value in sorted(totals.items())))
    print(f"{len(jobs) - failures} passed, {failures} failed")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
