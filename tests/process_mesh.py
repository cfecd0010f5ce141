"""A live mesh of real processes on loopback, with sidecars, for tests that treat it as users do."""

import json
import random
import threading
from collections import Counter

from live_support import call
from support import cli, free_port, until


class ProcessMesh:
    """`start` is the fixture. Each `variables` is added to a process's environment."""

    def __init__(self, start, folder, sites, *flags):
        self._start, self.folder, self._flags = start, folder, flags
        self.url, self._first_sites = f"tcp://127.0.0.1:{free_port()}", list(sites)
        self.ports, self.agents = {}, {}

    def start_coordinator(self, **variables):
        sites = ",".join(self._first_sites)
        self.coordinator = self._start(
            *("coordinator", "--live", "--bind", self.url, "--sites", sites, "--no-report"),
            *("--state", "hub", "--out", "result", *self._flags),
            **variables,
        )

    def start_agent(self, site, **variables):
        port = self.ports.setdefault(site, free_port())
        flags = "--join", self.url, "--site", site, "--http", port, "--state", site
        self.agents[site] = self._start("agent", *flags, MESHBANDIT_HTTP_TOKEN="", **variables)

    def start_all(self, **variables):
        self.start_coordinator(**variables)
        for site in self._first_sites:
            self.start_agent(site, **variables)
        until(lambda: all(self.is_linked(site) for site in self._first_sites))
        return self

    def status(self, site, query=""):
        return until(lambda: call(self.ports[site], "GET", "/status" + query))

    def is_linked(self, site):
        neighbours = self.status(site)["neighbours"].values()
        return bool(neighbours) and all(each["connected"] for each in neighbours)

    def command(self, *words, **variables):
        """The JSON answer of a command that must succeed."""
        done = cli(*words, "--join", self.url, "--json", cwd=self.folder, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


class Traffic:
    """Visitors at each open site, on a thread. It counts what the sidecars have acknowledged."""

    def __init__(self, mesh, rates, sites, pause_seconds=0.002):
        self._mesh, self.rates, self._pause_seconds = mesh, rates, pause_seconds
        self.served, self.rewarded, self.failures = Counter(), Counter(), []
        self.sites, self.experiments = list(sites), [None]
        self.between_requests, self._is_over = threading.Lock(), threading.Event()
        self._random, self._thread = random.Random(0), threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *details):
        self._is_over.set()
        self._thread.join()

    def close(self, site):
        """No request is under way at the site once this returns, so its counts are exact."""
        with self.between_requests:
            self.sites.remove(site)

    def _run(self):
        while not self._is_over.wait(self._pause_seconds):
            with self.between_requests:
                for site in list(self.sites):
                    for experiment in list(self.experiments):
                        try:
                            self._visit(site, experiment)
                        except Exception as error:
                            self.failures.append((site, error))

    def _visit(self, site, experiment):
        port, name = self._mesh.ports[site], experiment or "default"
        choice = call(port, "POST", "/choose", experiment and {"experiment": experiment})
        assert choice is not None, "choose failed"
        self.served[name, site, choice["arm"]] += 1
        value = int(self._random.random() < self.rates[choice["arm"]])
        answer = call(port, "POST", "/reward", {"id": choice["id"], "value": value})
        self.rewarded[name, site] += bool(answer and answer["accepted"])

    def total(self, counter, name="default", site=None):
        with self.between_requests:
            return sum(n for key, n in counter.items() if key[0] == name and site in (None, key[1]))


def total(summary, count):
    return sum(each[count] for each in summary["rewards"].values())
