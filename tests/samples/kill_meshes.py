"""Writes killed-meshes.tar.xz: what live meshes of real processes leave on disk under kill -9.

    PYTHONPATH=tests python -m samples.kill_meshes CHECKOUT tests/samples/2

Every process runs the code in CHECKOUT. The archive has a folder for each mesh, with:

    hub/, SITE/   the journals, with their -wal and -tail files, and progress.sqlite
    decisions/    the decision log of all sites
    seen.json     the coordinator's flags, every choice and reward that was acknowledged, and each
                  site's experiments as its sidecar showed them just before the kill
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from random import Random
from time import sleep

from live_support import call
from support import Process, cli, free_port, until

RATES = {"red": 0.4, "green": 0.5, "blue": 0.45}  # Too close to be told apart before the kill.
ARMS = "--arm-names", ",".join(RATES)
# However old the sample is when it is opened, its periods are short and nothing in it has expired.
POLICY = "--policy", "split", "--period", "0.5"
SPLIT = *POLICY, "--reward-window", "3650d", "--sticky-for", "3650d"
PRIVATE = *POLICY, "--private", "--reward-window", "1s", "--default-reward", "0"


def has_stored_chart(status):
    """The last point of a history may be the present moment, which is not stored."""
    return any(point["time"] < status["progress"]["now"] for point in status["progress"]["history"])


class Mesh:
    def __init__(self, folder, variables, sites, *flags):
        self.folder, self.variables, self.random = folder, variables, Random(0)
        self.url, self.ports = f"tcp://127.0.0.1:{free_port()}", {s: free_port() for s in sites}
        self.flags = ["--live", "--sites", ",".join(sites), *ARMS, *flags, "--state", "hub"]
        self.choices, self.processes = [], []
        folder.mkdir()
        self.start("coordinator", "--bind", self.url, *self.flags)
        for site, port in self.ports.items():
            own = "--site", site, "--http", port, "--state", site, "--decision-log", "decisions"
            self.start("agent", "--join", self.url, *own)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for process in self.processes:
            process.kill()

    def start(self, *words):
        self.processes.append(Process(words, self.folder, len(self.processes), **self.variables))

    def command(self, *words):
        done = cli(*words, "--join", self.url, cwd=self.folder, **self.variables)
        assert done.returncode == 0, done.stderr

    def shown(self, site):
        answer = until(lambda: call(self.ports[site], "GET", "/experiments"))
        return {each["experiment"]: each for each in answer["experiments"]}

    def visit(self, site, experiment="default", *, is_rewarded=True):
        port, key = self.ports[site], f"visitor-{len(self.choices)}"
        body = {"key": key, "experiment": experiment}
        choice, value = until(lambda: call(port, "POST", "/choose", body)), None
        if is_rewarded:
            value = float(self.random.random() < RATES[choice["arm"]])
            assert call(port, "POST", "/reward", {"id": choice["id"], "value": value})["accepted"]
        seen = {"site": site, "id": choice["id"], "arm": choice["arm"], "reward": value}
        self.choices.append(body | seen)

    def learn(self, sites, experiment, requests):
        """Until the evidence has that many more requests, and each site has charted some."""
        goal = self.shown(sites[0])[experiment]["requests"] + requests

        def visit_and_look():
            for site in sites:
                self.visit(site, experiment)
            sleep(0.1)  # Keeps the sample small while the first chart is awaited.
            shown = [self.shown(site)[experiment] for site in sites]
            return all(each["requests"] >= goal and has_stored_chart(each) for each in shown)

        until(visit_and_look)

    def leave_waiting(self, sites):
        shown = {site: self.shown(site) for site in sites}
        for turn in range(8):
            for site in sites:
                self.visit(site, is_rewarded=turn % 2 == 1)
        seen = {"flags": self.flags, "choices": self.choices, "shown": shown}
        (self.folder / "seen.json").write_text(json.dumps(seen))


def write_split(folder, variables):
    *staying, removed = sites = ["north", "middle", "south", "west"]
    with Mesh(folder, variables, sites, *SPLIT, "--topology", "complete") as mesh:
        mesh.learn(sites, "default", 60)
        mesh.command("site", "remove", removed)
        mesh.command("experiment", "start", "masked", *ARMS, *PRIVATE)
        mesh.learn(staying, "masked", 30)
        mesh.learn(staying, "default", 30)
        mesh.leave_waiting(staying)


def write_tally(folder, variables):
    sites = ["north", "middle", "south"]
    with Mesh(folder, variables, sites) as mesh:
        mesh.learn(sites, "default", 60)
        mesh.leave_waiting(sites)


def is_kept(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith((".out", ".err", ".lock", "/runs")) else member


def main(checkout, sample):
    packages = (str(checkout / name) for name in ("agent", "coordinator", "lab", "deploy"))
    variables = {"PYTHONPATH": os.pathsep.join(packages), "PYTHONDONTWRITEBYTECODE": "1"}
    with tempfile.TemporaryDirectory() as temporary:
        variables["XDG_STATE_HOME"] = temporary
        write_split(Path(temporary, "split"), variables)
        write_tally(Path(temporary, "tally"), variables)
        with tarfile.open(sample / "killed-meshes.tar.xz", "w:xz") as archive:
            for name in ("split", "tally"):
                archive.add(Path(temporary, name), name, filter=is_kept)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
