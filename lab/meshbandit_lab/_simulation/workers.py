"""Spreads a job's trials over local cores or a Dask cluster; the results are the same."""

from collections.abc import Iterator
from math import ceil

import joblib

from meshbandit._base import InputError, MeshbanditError, RunError, blame
from meshbandit._policies import Job, Trial
from meshbandit._runtime import find_policy

_CHUNK_CELLS = 40_000  # Sites × arms × trials. Above this the arrays fall out of the cache.
_WORTH_A_PROCESS_CELLS = 8_000  # Below it, numpy's cost per call outweighs the arithmetic.
_CONNECT_SECONDS = 10


def run_trials(
    job: Job, trials: int, workers: int | None, scheduler: str | None
) -> Iterator[list[Trial]]:
    """The trials in order, a chunk at a time."""
    if scheduler is not None:
        yield from _on_cluster(job, trials, scheduler)
        return
    if workers is None:
        workers = min(joblib.cpu_count(), ceil(trials * _cells(job) / _WORTH_A_PROCESS_CELLS))
    chunks = _chunks(job, trials, workers)
    parallel = joblib.Parallel(min(workers, len(chunks)), return_as="generator", max_nbytes=None)
    yield from parallel(joblib.delayed(run_chunk)(job, chunk) for chunk in chunks)


def run_chunk(job: Job, trials: range) -> list[Trial]:
    try:
        return find_policy(job.policy).simulate(job, trials)
    except Exception as error:
        if job.policy.is_custom and not isinstance(error, MeshbanditError):
            raise blame(error) from error
        raise


def _cells(job: Job) -> int:
    return find_policy(job.policy).trial_cells(job)


def _chunks(job: Job, trials: int, workers: int) -> list[range]:
    turns = ceil(trials * _cells(job) / (_CHUNK_CELLS * workers))
    size = ceil(trials / (turns * workers))
    return [range(first, min(first + size, trials)) for first in range(0, trials, size)]


def _on_cluster(job: Job, trials: int, scheduler: str) -> Iterator[list[Trial]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'meshbandit[dask]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {scheduler}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise RunError(f"--scheduler {scheduler}: the cluster has no workers") from None
        threads = sum(client.nthreads().values())
        shared = client.scatter(job, hash=False)
        futures = [
            client.submit(run_chunk, shared, chunk) for chunk in _chunks(job, trials, threads)
        ]
        for future in futures:
            yield future.result()
