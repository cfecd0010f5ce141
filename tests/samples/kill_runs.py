"""Writes 1/killed-runs.tar.xz: what real runs of release 0.1.0 leave on disk under kill -9.

    PYTHONPATH=tests python tests/samples/kill_runs.py

Every process is the release's own command, from the release's commit. The archive has a folder for
each run, with its inputs, and:

    state/        the journals, with their -wal files, laid out as by `meshbandit run --state`
    agents.json   each site's flags and, in a live run, the ids of the choices that still wait
    expected/     the result that the release gave when it resumed from a copy of those journals
"""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tarfile
import tempfile
import time
import tomllib
import urllib.request
from contextlib import chdir
from pathlib import Path
from random import Random

import tomli_w
from released import COMMIT, unpack

HERE = Path(__file__).resolve().parent
SITES, ARMS = ["north", "middle", "south"], ["red", "green", "blue"]
TABLE = {"rewards": "rewards.csv", "horizon": 5_000}
NAMED = {"sites": SITES, "arm-names": ARMS, "horizon": 5_000}
LIVE = {"sites": SITES, "arm-names": ARMS, "live": True}
PLUG_IN = {"policy": "greedy.py:Greedy"}
MEASURE = """\
def measure(site, arm):
    return {"red": 0.25, "green": 0.875, "blue": 0.125}[arm] + (site == "north") / 8
"""

# By name: the scenario, each agent's own flags, and the step at which the first agent is killed.
RUNS = {
    "drrb": ({**TABLE, "policy": "drrb"}, {}, 150),
    "drrb-tight": ({**TABLE, "policy": "drrb[radius=tight]", "replay": "in-order"}, {}, 30),
    "tally-reward": ({"agents": 3, "arms": 4, "horizon": 5_000, "policy": "tally"}, {}, 10),
    "tally-decide": ({**TABLE, "policy": "tally[goal=decide]", "minimize": True}, {}, 4),
    "gossip-ucb": ({**TABLE, "policy": "gossip-ucb", "horizon": 60}, {}, 30),
    "dis-ucb": ({**TABLE, "policy": "dis-ucb", "horizon": 60}, {}, 30),
    "dpe2": ({**TABLE, "policy": "dpe2", "horizon": 60}, {}, 30),
    "plug-in": ({**TABLE, **PLUG_IN, "horizon": 60}, PLUG_IN, 30),
    "site-rewards": ({**NAMED, "policy": "drrb[radius=tight]"}, {"rewards": "rewards.csv"}, 30),
    "measuring": ({**NAMED, "policy": "tally[goal=decide]"}, {"pull": "measure:measure"}, 3),
    "evicted": ({**TABLE, "policy": "drrb[radius=tight]", "on-loss": "evict"}, {}, 10),
    "before-start": ({**TABLE, "policy": "tally"}, {}, None),
    "ending": ({**TABLE, "policy": "tally"}, {}, None),
    "ended": ({**TABLE, "policy": "tally"}, {}, None),
    "live-tally": ({**LIVE, "policy": "tally[goal=decide]"}, {}, None),
    "live-drrb": ({**LIVE, "policy": "drrb[radius=tight]", "default-reward": 0.0}, {}, None),
    "live-before-start": ({**LIVE, "policy": "tally[goal=decide]"}, {}, None),
}  # fmt: skip


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(*words, prepare=lambda: None):
    """The release's command in a process of its own. `prepare` runs first, in that process."""

    def command():
        from meshbandit_deploy._cli import main

        prepare()
        sys.argv = ["meshbandit", *map(str, words)]
        main()

    process = multiprocessing.get_context("fork").Process(target=command, daemon=True)
    process.start()
    return process


def signal_at(step, number=signal.SIGKILL, epoch=0):
    """Have the agent send itself a signal as soon as it has stored that step."""
    from meshbandit._agent import Agent

    store, sent = Agent.store, []

    def store_and_check(agent):
        store(agent)
        node = agent.member.node
        if node and node.place.epoch == epoch and node.learner.steps >= step and not sent:
            assert not node.learner.finished
            sent.append(number)
            os.kill(os.getpid(), number)

    Agent.store = store_and_check


def die_before_releasing():
    from meshbandit_coordinator._server import Coordinator

    Coordinator._release = lambda coordinator: os.kill(os.getpid(), signal.SIGKILL)


def call(port, path, body=None):
    """A sidecar's answer, once it gives one."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data)
    for _ in range(600):
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except OSError:
            time.sleep(0.1)
    raise TimeoutError(path)


class Mesh:
    """The processes of one run, in the current folder."""

    def __init__(self, out, prepare=lambda: None):
        self.url, self.processes, self.ports = f"tcp://127.0.0.1:{free_port()}", {}, {}
        self.is_live = "live" in tomllib.loads(Path("scenario.toml").read_text())
        words = "scenario.toml", "--bind", self.url, "--state", "state", "--out", out
        self.coordinator = start("coordinator", *words, "--no-report", prepare=prepare)

    def add(self, number, site, flags, prepare=lambda: None, has_journal=True):
        flags = {"join": self.url, "site": site, **flags}
        if has_journal:
            flags["state"] = f"state/agent-{number}"
        if self.is_live:
            flags["http"] = self.ports[site] = free_port()
        words = [word for name, value in flags.items() for word in (f"--{name}", value)]
        self.processes[site] = start("agent", *words, prepare=prepare)

    def kill(self):
        time.sleep(3)  # Until all that can still happen has happened.
        for process in (*self.processes.values(), self.coordinator):
            process.kill()
            process.join()


def serve_traffic(mesh):
    """Reward most choices, and give the ids of those that are left waiting."""
    random, waiting = Random(0), {site: [] for site in mesh.ports}
    for turn in range(60):
        for site, port in mesh.ports.items():
            choice = call(port, "/choose", {})
            if turn in (45, 57, 58, 59):
                waiting[site].append(choice["id"])
            else:
                value = random.random() < (0.8 if choice["arm"] == "green" else 0.4)
                call(port, "/reward", {"id": choice["id"], "value": float(value)})
        time.sleep(0.05)
    return waiting


def cut_short(name, sites, flags, step):
    """Leave a run's journals in the current folder, and give what agents.json says."""
    mesh = Mesh("first", die_before_releasing if name == "ending" else lambda: None)
    first, middle, last = sites
    is_evicting = name == "evicted"
    mesh.add(0, first, flags, lambda: step and signal_at(step, epoch=int(is_evicting)))
    mesh.add(1, middle, flags)
    if is_evicting:  # An agent that has no journal says that it leaves for good.
        mesh.add(2, last, flags, lambda: signal_at(step, signal.SIGTERM), has_journal=False)
    elif not name.endswith("before-start"):
        mesh.add(2, last, flags)
    waiting = serve_traffic(mesh) if mesh.is_live else {}
    if step:
        mesh.processes[first].join()
        assert mesh.processes[first].exitcode == -signal.SIGKILL, "the run was not cut short"
    elif name.startswith("end"):
        mesh.coordinator.join()
    else:
        time.sleep(5)
    mesh.kill()
    shutil.rmtree("first")
    present = sites[:2] if is_evicting else sites
    return {site: {"flags": flags, "waiting": waiting.get(site, [])} for site in present}


def resume(agents):
    """Go on to the end. A live run is stopped when each waiting choice has got the reward 1."""
    mesh = Mesh("expected")
    for number, (site, agent) in enumerate(agents.items()):
        mesh.add(number, site, agent["flags"])
    if mesh.is_live:
        for site, agent in agents.items():
            for id in agent["waiting"]:
                call(mesh.ports[site], "/reward", {"id": id, "value": 1.0})
        time.sleep(8)
        start("stop", "--join", mesh.url).join()
    mesh.coordinator.join()
    assert mesh.coordinator.exitcode == 0
    mesh.kill()


def write(name, folder, release):
    settings, flags, step = RUNS[name]
    folder.mkdir(parents=True)
    with chdir(folder):
        Path("scenario.toml").write_text(tomli_w.dumps({"topology": "path", **settings}))
        shutil.copy(HERE.parent / "data/three-sites.csv", "rewards.csv")
        shutil.copy(release / "examples/policy/greedy.py", "greedy.py")
        Path("measure.py").write_text(MEASURE)
        sites = [f"site-{number}" for number in range(3)] if "agents" in settings else SITES
        agents = cut_short(name, sites, flags, step)
        Path("agents.json").write_text(json.dumps(agents, indent=1))
        shutil.copytree("state", "killed")
        resume(agents)
        shutil.rmtree("state")
        Path("killed").rename("state")


def main():
    os.environ["MESHBANDIT_TOKEN"] = "a token for the samples"
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as temporary:
        release, runs = Path(temporary, COMMIT), Path(temporary, "runs")
        sys.path[:0] = unpack(release)["PYTHONPATH"].split(os.pathsep)
        import meshbandit_deploy._hosting  # noqa: F401  (once here, not in every process)
        from meshbandit import _ledger

        _ledger._EVENTS_BEFORE_SNAPSHOT = 60  # So that a short run has a snapshot and events.
        forks = multiprocessing.get_context("fork")
        writers = [forks.Process(target=write, args=(name, runs / name, release)) for name in RUNS]
        for batch in range(0, len(writers), 6):
            for writer in writers[batch : batch + 6]:
                writer.start()
            for writer in writers[batch : batch + 6]:
                writer.join()
                assert writer.exitcode == 0
        with tarfile.open(HERE / "1/killed-runs.tar.xz", "w:xz") as archive:
            for name in RUNS:
                archive.add(runs / name, name)


if __name__ == "__main__":
    main()
