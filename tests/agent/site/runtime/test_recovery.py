"""The real thing: processes under kill -9 and SIGSTOP, with and without journals."""

import json
import signal
from random import Random

import psutil
import pytest
from support import DATA, free_port, until

from meshbandit_lab import simulate

SAME = ("eliminated", "estimates", "pulls")


def flags(settings):
    return [
        word for name, value in settings.items() for word in (f"--{name}".replace("_", "-"), value)
    ]


def assert_undisturbed(summary, settings):
    (clean,) = simulate(trials=1, **settings).values()
    assert summary["status"] == "complete"
    for key in SAME:
        assert summary[key] == clean.summary()[key], key
    assert summary["communication"]["messages"] == clean.messages[0]


class Progress:
    """How far a site has got, by the length of its trace."""

    def __init__(self, folder, site):
        self._path, self._read, self._lines = folder / f"trace-{site}.jsonl", 0, 0

    def __call__(self):
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._read)
                self._lines += file.read().count(b"\n")
                self._read = file.tell()
        return self._lines


class ByHand:
    """A coordinator and its agents as separate processes, each of which can be started again."""

    def __init__(self, start, folder, settings, *more, journals=True):
        url = f"tcp://127.0.0.1:{free_port()}"
        self._start = start
        self._words = {
            site: ["agent", "--join", url, "--site", f"site-{site}", "--trace"]
            for site in range(settings["agents"])
        }
        self._words["hub"] = [
            "coordinator",
            "--bind",
            url,
            "--json",
            "--no-report",
            *flags(settings),
            *more,
        ]
        for name, words in self._words.items():
            words += ["--state", f"state-{name}"] * journals
        self.processes = {name: start(*words) for name, words in self._words.items()}
        self.progress = Progress(folder, 0)

    def restart(self, name, *more):
        self.processes[name].kill()
        self.processes[name] = self._start(*self._words[name], *more)

    def signal(self, name, number):
        self.processes[name].popen.send_signal(number)

    def summary(self, code=0):
        hub = self.processes["hub"]
        assert hub.wait() == code, hub.stderr
        return json.loads(hub.stdout)


def survive_kills(start, folder, settings, victims):
    (clean,) = simulate(trials=1, **settings).values()
    lines = clean.messages[0] / settings["agents"]
    mesh, random = ByHand(start, folder, settings), Random(0)
    for number, victim in enumerate(victims, 1):
        goal = 0.6 * lines * number / len(victims)
        until(lambda goal=goal: mesh.progress() > goal)
        moves = victim != "hub" and random.random() < 0.5
        mesh.restart(victim, *["--bind", f"tcp://127.0.0.1:{free_port()}"] * moves)
        assert mesh.progress() < lines, "the run ended before all the kills"
    assert_undisturbed(mesh.summary(), settings)
    assert [each.wait() for each in mesh.processes.values()] == [0] * len(mesh.processes)


def test_kills_of_agents_and_the_coordinator_change_nothing(start, tmp_path):
    settings = {"agents": 3, "arms": 3, "gap": 0.05, "horizon": 50_000}
    survive_kills(start, tmp_path, settings, [1, "hub", 0, 2])


@pytest.mark.system
def test_eight_agents_survive_twenty_random_kills(start, tmp_path):
    victims = [*Random(1).choices(range(8), k=16), *["hub"] * 4]
    Random(2).shuffle(victims)
    survive_kills(start, tmp_path, {"agents": 8, "gap": 0.025}, victims)


def test_learning_needs_no_coordinator_even_for_an_agent_that_moves(start, tmp_path):
    settings = {"agents": 3, "arms": 2, "gap": 0.05, "horizon": 50_000}
    mesh = ByHand(start, tmp_path, settings)
    until(lambda: all(Progress(tmp_path, site)() > 100 for site in range(3)))
    mesh.processes["hub"].kill()
    mesh.restart(1, "--bind", f"tcp://127.0.0.1:{free_port()}")
    (clean,) = simulate(trials=1, **settings).values()
    until(lambda: mesh.progress() == clean.messages[0] // 3)
    mesh.restart("hub")
    assert_undisturbed(mesh.summary(), settings)


def test_a_stopped_agent_is_named_and_those_who_wait_for_it_are_not(start, tmp_path):
    settings = {"agents": 4, "topology": "path", "gap": 0, "horizon": 10**9}
    mesh = ByHand(start, tmp_path, settings, "--patience", 3, journals=False)
    until(lambda: mesh.progress() > 10)
    mesh.signal(3, signal.SIGSTOP)
    summary = mesh.summary(code=1)
    assert summary["reason"] == "site-3 fell silent for over 3 s"
    assert [mesh.processes[site].wait() for site in range(3)] == [1, 1, 1]
    assert all(summary["pulls"][f"site-{site}"] for site in range(3))


def test_waiting_outlasts_the_patience(start, tmp_path):
    settings = {"agents": 3, "arms": 2, "gap": 0.07, "horizon": 50_000}
    mesh = ByHand(start, tmp_path, settings, "--patience", 1, "--on-loss", "wait", journals=False)
    until(lambda: mesh.progress() > 10)
    mesh.signal(2, signal.SIGSTOP)
    until(lambda: "site-2; waiting" in mesh.processes["hub"].stderr)
    mesh.signal(2, signal.SIGCONT)
    assert_undisturbed(mesh.summary(), settings)


def test_eviction_starts_over_with_the_survivors_and_tells_the_one_who_returns(start, tmp_path):
    # Only with site-2 are the arms tied, so the run cannot end before the eviction.
    (tmp_path / "t.csv").write_text("site,a,b\nsite-0,0.5,0.54\nsite-1,0.5,0.54\nsite-2,0.58,0.5\n")
    settings = {"agents": 3, "means": "t.csv", "horizon": 10**8, "radius": "tight"}
    mesh = ByHand(start, tmp_path, settings, "--patience", 3, "--on-loss", "evict", journals=False)
    until(lambda: mesh.progress() > 10)
    mesh.signal(2, signal.SIGSTOP)
    until(lambda: "epoch 1 starts over" in mesh.processes["hub"].stderr)
    mesh.signal(2, signal.SIGCONT)
    summary = mesh.summary()
    assert [epoch["sites"] for epoch in summary["epochs"]] == [
        ["site-0", "site-1", "site-2"],
        ["site-0", "site-1"],
    ]
    assert (summary["best_arm"], summary["decided"]) == ("b", True)
    assert summary["eliminated"]["a"] > summary["epochs"][1]["start_slot"] > 0
    assert summary["epochs"][1]["error_bound"] == summary["epochs"][0]["error_bound"] / 2
    assert mesh.processes[2].wait() == 1
    assert "evicted in epoch 1" in mesh.processes[2].stderr


def test_a_graph_that_falls_apart_is_a_clear_failure(start, tmp_path):
    settings = {"agents": 3, "topology": "path", "gap": 0, "horizon": 10**9}
    mesh = ByHand(start, tmp_path, settings, "--on-loss", "evict", journals=False)
    until(lambda: mesh.progress() > 10)
    mesh.signal(1, signal.SIGTERM)
    reason = mesh.summary(code=1)["reason"]
    assert "site-1 was lost" in reason and "[site-0]; [site-2]" in reason


def test_run_restarts_a_crashed_agent_and_resumes_after_its_own_death(start, tmp_path):
    settings = {"means": DATA / "ten-arms.csv", "topology": "ring:2"}
    words = [
        "run",
        *flags(settings),
        "--state",
        "s",
        "--out",
        "o",
        "--trace",
        "--json",
        "--no-report",
    ]
    progress, run = Progress(tmp_path / "o/trace", 0), start(*words)
    until(lambda: progress() > 100)
    (spawner,) = psutil.Process(run.popen.pid).children()
    spawner.children()[3].kill()
    until(lambda: "restarting it" in run.stderr)
    goal = progress() + 100
    until(lambda: progress() > goal)
    agents = spawner.children()
    run.kill()
    until(lambda: not any(each.is_running() for each in agents))
    other = start(*words, "--seed", 1)
    assert other.wait() == 2 and "another scenario" in other.stderr
    run = start(*words)
    assert run.wait() == 0, run.stderr
    assert "resuming" in run.stderr
    assert_undisturbed(json.loads(run.stdout), settings)
    fresh = start("run", "--agents", 2, "--arms", 2, "--state", "s", "--no-report")
    assert fresh.wait() == 0 and "resuming" not in fresh.stderr
