"""Trials on workers that are lost on the way."""

import csv
import json
import os
import signal
import subprocess
import sys

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import problem_of

from meshbandit import RunError
from meshbandit_deploy._cli.simulating import simulate_and_save
from meshbandit_lab import simulate
from meshbandit_lab._simulation import trials_of, workers

SETTINGS = {"agents": 4, "arms": 3, "horizon": 3_000, "trials": 12}


@pytest.fixture(autouse=True)
def one_trial_at_a_time(monkeypatch):
    monkeypatch.setattr(workers, "_CHUNK_CELLS", 12)
    monkeypatch.setattr(workers, "_WORKER_WAIT_SECONDS", 1)


def cluster_of(count):
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    )


def lose_workers_after_a_result(monkeypatch, lose):
    def interrupted(*arguments):
        for number, each in enumerate(trials_of(*arguments)):
            yield each
            if number == 0:
                lose()

    monkeypatch.setattr("meshbandit_deploy._cli.simulating.trials_of", interrupted)


def regrets(folder):
    rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
    return {int(row["trial"]): float(row["individual_mean"]) for row in rows}


def test_a_new_dask_worker_takes_over_from_a_lost_one(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_WORKER_WAIT_SECONDS", 120)
    with cluster_of(1) as cluster:

        def replace_the_worker():
            cluster.sync(cluster.workers[0].close)
            cluster.scale(2)

        lose_workers_after_a_result(monkeypatch, replace_the_worker)
        problem = problem_of(**SETTINGS, out=tmp_path)
        summary, _ = simulate_and_save(problem, None, cluster.scheduler_address, report=False)
    assert summary["status"] == "complete"
    expected = simulate(**SETTINGS)["drrb"].regret[..., -1].mean(axis=1)
    assert regrets(tmp_path) == pytest.approx(dict(enumerate(expected)))


@pytest.fixture
def dask_processes(tmp_path):
    """A scheduler and a worker that can be killed. A LocalCluster cannot close after that."""
    file, started = tmp_path / "scheduler.json", {}
    words = {"scheduler": ["--port", "0", "--dashboard-address", "127.0.0.1:0"]}
    words["worker"] = ["--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
    for name, own in words.items():
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file]
        command = [sys.executable, "-m", f"distributed.cli.dask_{name}", *shared, *own]
        started[name] = subprocess.Popen(command)
    try:
        with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
            address = client.scheduler.address
        yield address, started
    finally:
        for process in started.values():
            process.kill()
            process.wait()


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_losing_the_cluster_keeps_the_finished_trials(tmp_path, monkeypatch, dask_processes, lost):
    address, processes = dask_processes
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 3)
    lose_workers_after_a_result(monkeypatch, processes[lost].kill)
    problem = problem_of(**SETTINGS | {"trials": 200}, out=(folder := tmp_path / "result"))
    with dask.config.set({"distributed.comm.timeouts.connect": 3}):
        simulate_and_save(problem, None, address, report=False)
    summary, kept = json.loads((folder / "summary.json").read_text()), regrets(folder)
    assert summary["status"] == "failed" and "--scheduler" in summary["reason"]
    assert 0 < summary["results"][0]["trials"] == len(kept) < 200
    monkeypatch.undo()
    expected = simulate(**SETTINGS | {"trials": 200})["drrb"].regret[..., -1].mean(axis=1)
    assert list(kept.values()) == pytest.approx(expected[list(kept)])


def test_a_killed_local_worker_is_an_error_that_holds_the_finished_trials(monkeypatch):
    run_chunk, parent = workers.run_chunk, os.getpid()

    def dying(*arguments):
        if arguments[-1].start == 11 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return run_chunk(*arguments)

    expected = simulate(**SETTINGS)["drrb"].regret
    monkeypatch.setattr(workers, "run_chunk", dying)
    with pytest.raises(RunError, match="a worker process was killed") as caught:
        simulate(**SETTINGS, workers=2)
    kept = caught.value.results["drrb"]
    assert 0 < len(kept.trial_numbers) < 12
    assert np.array_equal(kept.regret, expected[kept.trial_numbers])
