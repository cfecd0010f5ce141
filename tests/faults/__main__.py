"""Runs seeded schedules on all cores, and says what they did."""

import argparse
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache

from msgspec import msgpack

from faults import changes, schedules
from meshbandit._policies.split import Evidence

KINDS = {"changes": changes.run_schedule, "fixed": schedules.run_schedule}
SHARE_OF_CHANGES = 4  # One schedule in this many, since they take the longest.
PROGRESS_EVERY = 200


def share_arithmetic():
    """Every site works out the same figures from the same evidence. Once is enough here."""
    for name in ("allocation", "gaps", "means"):
        setattr(Evidence, name, _remembered(getattr(Evidence, name)))
    Evidence.leader = property(_remembered(Evidence.leader.fget))


def _remembered(method):
    of_bytes = lru_cache(64)(lambda data: method(msgpack.decode(data, type=Evidence)))
    return lambda evidence: of_bytes(msgpack.encode(evidence))


def attempt(job):
    """What a schedule did, or its failure, and the CPU time that it took."""
    (kind, seed), start = job, time.process_time()
    try:
        counts, failure = KINDS[kind](seed), None
    except Exception:
        replay = f"replay with: make faults ARGS='1 {seed} --only {kind}'"
        counts, failure = Counter(), traceback.format_exc(limit=-2) + replay
    return counts, failure, time.process_time() - start


def jobs_of(count, first_seed, only):
    """Each kind numbers its own seeds."""
    seeds = Counter(dict.fromkeys(KINDS, first_seed))
    for number in range(count):
        kind = only or ("fixed" if number % SHARE_OF_CHANGES else "changes")
        yield kind, seeds[kind]
        seeds[kind] += 1


def progress(runs, seconds, failures):
    kinds = (f"{n:,} {kind} at {seconds[kind] / n:.2f} CPU s each" for kind, n in runs.items())
    return f"{runs.total():,} schedules ({', '.join(kinds)}), {failures:,} failed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=2_000, help="How many schedules.")
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--only", choices=KINDS, help="By default a quarter have changes.")
    parser.add_argument("--workers", type=int, help="By default one for each core.")
    given = parser.parse_args()
    jobs = list(jobs_of(given.count, given.first_seed, given.only))
    totals, runs, seconds, failures = {kind: Counter() for kind in KINDS}, Counter(), Counter(), 0
    with ProcessPoolExecutor(given.workers, initializer=share_arithmetic) as pool:
        outcomes = pool.map(attempt, jobs, chunksize=8)
        for (kind, _), (counts, failure, spent) in zip(jobs, outcomes, strict=True):
            totals[kind] += counts
            runs[kind] += 1
            seconds[kind] += spent
            failures += failure is not None
            if failure:
                print(failure, flush=True)
            if runs.total() % PROGRESS_EVERY == 0 and runs.total() < len(jobs):
                print(progress(runs, seconds, failures), flush=True)
    for kind in runs:
        print(f"{kind}:", ", ".join(f"{n:,} {name}" for name, n in sorted(totals[kind].items())))
    print(progress(runs, seconds, failures))
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
