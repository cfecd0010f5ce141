"""Spreads trials over local cores or a Dask cluster; the results are the same either way."""

import pickle
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple, TypeVar

from meshbandit._base import InputError, MeshbanditError, RunError, blame
from meshbandit._config import PolicySettings
from meshbandit._policies import Description, Job, Trial
from meshbandit._site.plugins import find_policy, is_in_memory, plugin_class, plugin_file

_CHUNK_CELLS = 40_000  # Sites × arms × trials. Above this the arrays fall out of the cache.
_WORTH_A_PROCESS_CELLS = 8_000  # Below it, numpy's cost per call outweighs the arithmetic.
_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 60  # For a cluster that has no worker.
_POLL_SECONDS = 0.05

Key = TypeVar("Key")
Order = tuple[Job, Sequence[int]]
"""A job, and the numbers of the trials that are wanted of it, in rising order."""
FindPolicy = Callable[[], Description]
Finished = Iterator[tuple[int, dict[int, Trial]]]
"""The place of a job among the orders, and some of its trials by number."""


class Chunk(NamedTuple):
    """Trials of one job that a worker runs together."""

    place: int
    trials: range


def run_trials(
    orders: Mapping[Key, Order], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Key, dict[int, Trial]]]:
    """Each order's trials by number, some at a time, as they finish."""
    keys, wanted = list(orders), list(orders.values())
    if not wanted:
        return
    finished = _locally(wanted, workers) if scheduler is None else _on_cluster(wanted, scheduler)
    for place, trials in finished:
        yield keys[place], trials


def run_chunk(job: Job, find: FindPolicy, trials: range) -> dict[int, Trial]:
    try:
        return dict(zip(trials, find().simulator.run(job, trials), strict=True))
    except Exception as error:
        if job.policy.is_custom and not isinstance(error, MeshbanditError):
            raise blame(error) from error
        raise


def _cells(job: Job) -> int:
    return find_policy(job.policy).simulator.trial_cells(job)


def _chunks(orders: list[Order], workers: int) -> list[Chunk]:
    """Jobs with large trials come first, so that the workers end at about the same time."""
    cells, chunks = [_cells(job) for job, _ in orders], []
    for place in sorted(range(len(orders)), key=lambda place: -cells[place]):
        numbers = orders[place][1]
        total = len(numbers) * cells[place]
        sharing = max(ceil(workers / len(orders)), min(workers, total // _WORTH_A_PROCESS_CELLS))
        size = ceil(len(numbers) / (sharing * ceil(total / (_CHUNK_CELLS * sharing))))
        for _, unbroken in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
            run = [number for _, number in unbroken]
            whole = range(run[0], run[-1] + 1)
            chunks += [Chunk(place, whole[at : at + size]) for at in range(0, len(run), size)]
    return chunks


def _portable(policy: PolicySettings) -> FindPolicy:
    """A picklable way to get the policy as this process has it, with a user's code if need be."""
    import cloudpickle

    if not is_in_memory(policy.name):
        return partial(find_policy, policy, plugin_file(policy.name) if policy.is_custom else None)
    kind = plugin_class(policy)
    module = sys.modules.get(kind.__module__)
    with ExitStack() as undo:
        is_installed = "-packages" in (getattr(module, "__file__", None) or "")
        if module is not None and not is_installed:
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return partial(pickle.loads, cloudpickle.dumps(find_policy(policy)))
        except Exception as error:  # Pickling runs the user's code, which may raise anything.
            raise InputError(
                f"the class {kind.__name__} cannot be sent to another process ({error});"
                " use workers=1, or name it in a file as FILE.py:CLASS"
            ) from error


def _locally(orders: list[Order], workers: int | None) -> Finished:
    from concurrent.futures.process import BrokenProcessPool

    import joblib  # These are slow to load, and `check` has no workers.

    if workers is None:
        cells = sum(len(numbers) * _cells(job) for job, numbers in orders)
        workers = min(joblib.cpu_count(), ceil(cells / _WORTH_A_PROCESS_CELLS))
    chunks, jobs = _chunks(orders, workers), [job for job, _ in orders]
    workers = min(workers, len(chunks))
    finders = [
        _portable(job.policy) if workers > 1 else partial(_same, find_policy(job.policy))
        for job in jobs
    ]
    parallel = joblib.Parallel(
        workers, return_as="generator_unordered", max_nbytes=None, batch_size=1
    )
    try:
        yield from parallel(
            joblib.delayed(_with_place)(place, run_chunk, jobs[place], finders[place], trials)
            for place, trials in chunks
        )
    except BrokenProcessPool as error:
        raise RunError(
            "a worker process was killed, perhaps for lack of memory; try fewer --workers"
        ) from error


def _same(description: Description) -> Description:
    return description


def _with_place(place: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    return place, function(*arguments)


def _run_pickled(job_and_finder: bytes, trials: range) -> dict[int, Trial]:
    job, find = pickle.loads(job_and_finder)
    return run_chunk(job, find, trials)


def _on_cluster(orders: list[Order], scheduler: str) -> Finished:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'meshbandit[dask]'") from None
    pickled = [pickle.dumps((job, _portable(job.policy))) for job, _ in orders]
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {scheduler}: {error}") from error
    with client:
        try:
            chunks = _chunks(orders, _wait_for_threads(client))
            # A job is the result of a task. Unlike scattered data, Dask can make that again when
            # the worker that held it is lost.
            jobs = [client.submit(bytes, each, pure=False) for each in pickled]
            places = {
                client.submit(_run_pickled, jobs[place], trials, priority=-turn): place
                for turn, (place, trials) in enumerate(chunks)
            }
            yield from _as_they_finish(client, places)
        except MeshbanditError:
            raise
        except Exception as error:  # Dask has many kinds of error for a part that is lost.
            raise RunError(f"--scheduler {scheduler}: {_cause(client, error)}") from error


def _as_they_finish(client: Any, places: dict[Any, int]) -> Finished:
    from distributed import as_completed

    completed = as_completed(places, loop=client.loop, with_results=True, raise_errors=False)
    while not completed.is_empty():
        if not completed.has_ready():
            _wait_for_threads(client)
            time.sleep(_POLL_SECONDS)
            continue
        future, result = next(completed)
        if not isinstance(result, dict):  # A cancellation, or an error with its traceback.
            raise result[1] if isinstance(result, tuple) else result
        yield places.pop(future), result


def _wait_for_threads(client: Any) -> int:
    """How many trials the cluster can run at once, as soon as it has a worker."""
    deadline = time.monotonic() + _WORKER_WAIT_SECONDS
    while not (threads := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the cluster has had no workers for {_WORKER_WAIT_SECONDS} s")
        time.sleep(_POLL_SECONDS)
    return int(threads)


def _cause(client: Any, error: Exception) -> str:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return "several workers died on the same trials, perhaps for lack of memory"
    if client.status != "running" or isinstance(error, ConnectionError):
        return "the connection to the scheduler was lost"
    return str(error).partition("\n")[0] or type(error).__name__
