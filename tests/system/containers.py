"""What the system tests share: the engine, and a Compose project in a fresh clone."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig
import time

import pytest
from support import ROOT, until

WAIT_SECONDS = 1_200  # A first build on a busy machine. Only a failing test waits this long.
SYSTEM = [pytest.mark.system, pytest.mark.timeout(2 * WAIT_SECONDS)]


def require(is_met, what):
    """Users may lack what a test needs, but CI must not pass by skipping."""
    if not is_met:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def require_root_and(*programs):
    require(os.getuid() == 0, "root")
    for program in programs:
        require(shutil.which(program), f"{program}; .ci/install-system installs it")


def wait_for(condition):
    """Like `until`, but for a condition that is costly to look at, and may take minutes."""
    deadline = time.monotonic() + WAIT_SECONDS / 4
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.5)
    return value


def succeeds(*words):
    return shutil.which(words[0]) and subprocess.run(words, capture_output=True).returncode == 0


def output_of(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def docker(*words):
    return output_of("docker", *words)


def inspect(name):
    return json.loads(docker("inspect", name))[0]


def copy_checkout(folder):
    """The files that a clone would have, as they are in the work tree."""
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def copy_manifests(parent):
    """deploy/kubernetes, with the tokens and the key made by the manual's own commands."""
    folder = shutil.copytree(ROOT / "deploy/kubernetes", parent / "deploy/kubernetes")
    manual = (ROOT / "docs/kubernetes.md").read_text()
    commands = re.findall(r"^(?:openssl|meshbandit key) .*", manual, re.MULTILINE)
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    output_of("sh", "-ec", "\n".join(commands), cwd=parent, env=os.environ | {"PATH": path})
    return folder


def same_learning(first, second):
    assert first["status"] == second["status"] == "complete"
    assert first["eliminated"], "nothing was eliminated, so there is nothing to compare"
    for field in ("eliminated", "pulls", "regret", "estimates"):
        assert first[field] == second[field], field


# The busy site prefers `old`, and so does the mesh by these weights. With equal ones `new` wins.
WEIGHTED_SCENARIO = 'counts = "counts.csv"\nweights = "weights.csv"\nhorizon = 5000\n'


def write_weighted_tables(folder):
    rows = ["a,old,80,100", "a,new,30,100", "b,old,20,100", "b,new,70,100"]
    rows += ["c,old,20,100", "c,new,70,100"]
    (folder / "counts.csv").write_text("\n".join(["site,arm,successes,trials", *rows]))
    (folder / "weights.csv").write_text("site,weight\na,10\nb,1\nc,1\n")


class Project:
    """A clone in which to type docker compose. Its folder's name keeps it apart from any other."""

    def __init__(self, checkout, parent, base_image):
        self.folder = parent / f"meshbandit-test-{secrets.token_hex(4)}"
        shutil.copytree(checkout, self.folder)
        self.network = f"{self.folder.name}_default"
        self.variables = {"MESHBANDIT_BASE_IMAGE": base_image, "MESHBANDIT_SCENARIO": ""}
        self._log, self._process, self._earlier = parent / "compose.log", None, set()

    def use_scenario(self, text, *files):
        folder = self.folder / "my scenario"
        folder.mkdir(exist_ok=True)
        for file in files:
            shutil.copy(file, folder)
        (folder / "scenario.toml").write_text(text)
        self.variables["MESHBANDIT_SCENARIO"] = folder.name
        return folder / "scenario.toml"

    def compose(self, *words):
        environment = os.environ | self.variables
        return output_of("docker", "compose", *words, cwd=self.folder, env=environment)

    def start(self, command):
        self._earlier = self._results()
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                command.split(),
                cwd=self.folder,
                env=os.environ | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self):
        return self._process.wait(WAIT_SECONDS)

    def run(self, command):
        """Gives the summary that it leaves."""
        self.start(command)
        assert self.wait() == 0, self.log
        return self.summary

    def press_control_c(self):
        os.killpg(self._process.pid, 2)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        until(lambda: self.log.count(text) >= times or self._process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    @property
    def sites(self):
        """The number of the site at each address, as the agents announce it."""
        found = re.findall(r"serving site-(\d+) at tcp://([\d.]+):", self.log)
        return {address: int(site) for site, address in found}

    def container(self, name):
        return f"{self.folder.name}-{name}"

    def url_of(self, service, port):
        return f"http://{self.compose('port', service, port)}"

    def _results(self):
        return {path.parent for path in self.folder.glob("runs/*/summary.json")}

    @property
    def new_results(self):
        return self._results() - self._earlier

    @property
    def result(self):
        assert len(self.new_results) == 1, self.log
        return self.new_results.pop()

    @property
    def summary(self):
        return json.loads((self.result / "summary.json").read_text())

    def remove(self):
        if self._process is not None and self._process.poll() is None:
            os.killpg(self._process.pid, 9)
            self._process.wait()
        if self._log.exists():
            print(self.log)  # pytest shows it if the test has failed.
        self.compose("down", "--volumes", "--timeout", "0")
