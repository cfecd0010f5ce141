"""Both installs, each from a wheel and from a git URL, in fresh venvs outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest
from samples import learned, seeded_run
from support import DEADLINE_SECONDS, ROOT, TOKEN, free_port
from system.containers import SYSTEM, output_of

from meshbandit._policies import built_in

pytestmark = SYSTEM
AGENT_MEGABYTES = 230
NEWEST_PYTHON = 15
ENVIRONMENT = {**os.environ, "MESHBANDIT_TOKEN": TOKEN, "PYTHONPATH": ""}
UV = Path(sysconfig.get_path("scripts"), "uv")
PINNED = f"--constraint={ROOT / 'constraints.txt'}"


@pytest.fixture(scope="module")
def installs(checkout, tmp_path_factory):
    """By kind and source, the `bin` folder of a venv."""
    folder = tmp_path_factory.mktemp("installs")
    clone = shutil.copytree(checkout, folder / "clone")
    git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"
    for words in (("init",), ("add", "."), ("commit", "--message", "All")):
        output_of(*git, *words)
    for project in (clone, clone / "agent"):
        output_of(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, project)
    sources = {
        ("whole", "wheel"): next(folder.glob("meshbandit-*.whl")),
        ("whole", "git"): f"git+{clone.as_uri()}",
        ("agent", "wheel"): next(folder.glob("meshbandit_agent-*.whl")),
        ("agent", "git"): f"git+{clone.as_uri()}#subdirectory=agent",
    }
    found = {}
    for (kind, origin), source in sources.items():
        venv = folder / f"{kind}-{origin}"
        if (kind, origin) == ("agent", "git"):  # Its size is checked, so it is made as users do.
            output_of(sys.executable, "-m", "venv", venv)
            output_of(venv / "bin/pip", "install", source, env=ENVIRONMENT)
        else:  # uv saves minutes.
            output_of(sys.executable, "-m", "venv", "--without-pip", venv)
            output_of(UV, "pip", "install", "--python", venv, PINNED, source, env=ENVIRONMENT)
        found[kind, origin] = venv / "bin"
    shutil.rmtree(clone)
    return found


def test_the_agent_alone_is_small(installs):
    programs = installs["agent", "git"]
    listed = json.loads(output_of(programs / "pip", "list", "--format=json"))
    names = {each["name"].lower() for each in listed}
    assert names.isdisjoint({"scipy", "matplotlib", "networkx", "pandas", "docker", "meshbandit"})
    megabytes = int(output_of("du", "-sm", programs.parent).split()[0])
    print(f"the agent's venv takes {megabytes} MB")
    assert megabytes <= AGENT_MEGABYTES
    assert not (programs / "meshbandit").exists()


def test_every_module_of_the_agent_loads_without_the_rest(installs, tmp_path):
    program = """
import importlib, pkgutil, meshbandit
for module in pkgutil.walk_packages(meshbandit.__path__, "meshbandit."):
    if module.name != "meshbandit.openfeature":  # It needs its extra.
        importlib.import_module(module.name)
print(meshbandit.join.__name__, meshbandit.Client.__name__, meshbandit.__file__)
"""
    programs = installs["agent", "wheel"]
    printed = output_of(programs / "python", "-c", program, cwd=tmp_path, env=ENVIRONMENT)
    assert printed.startswith(f"join Client {programs.parent}")


def mixed_mesh(installs, folder, *settings):
    """The summary of a run whose three agents and coordinator each come from another install."""
    url = f"tcp://127.0.0.1:{free_port()}"
    commands = [
        [installs["whole", "git"] / "meshbandit", "agent"],
        [installs["agent", "wheel"] / "meshbandit-agent"],
        [installs["agent", "git"] / "meshbandit-agent"],
    ]
    options = {"cwd": folder, "env": ENVIRONMENT}
    with ExitStack() as stack:
        agents = []
        for command in commands:
            agents.append(subprocess.Popen([*command, "--join", url], **options))
            stack.callback(agents[-1].kill)
        words = "coordinator", "--bind", url, "--json", *settings
        printed = output_of(installs["whole", "wheel"] / "meshbandit", *words, **options)
        assert [agent.wait(DEADLINE_SECONDS) for agent in agents] == [0, 0, 0]
    return json.loads(printed)


def test_they_run_a_mesh_together_to_the_releases_result(installs, tmp_path):
    settings, expected = seeded_run("long")
    summary = mixed_mesh(installs, tmp_path, *settings, "--out", "out")
    assert expected["eliminated"] and learned(summary) == learned(expected)
    assert summary["best_arm"] in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    "policy", ["drrb[radius=tight]", *(name for name, each in built_in().items() if each.learner)]
)
def test_the_agent_alone_runs_every_policy_that_works_over_sockets(installs, tmp_path, policy):
    settings = "--agents", 3, "--arms", 3, "--policy", policy, "--horizon", 200, "--no-report"
    summary = mixed_mesh(installs, tmp_path, *settings)
    assert summary["status"] == "complete"
    assert [sum(pulls.values()) for pulls in summary["pulls"].values()] == [200] * 3


@pytest.mark.parametrize("minor", range(11, NEWEST_PYTHON + 1))
def test_the_pinned_versions_have_wheels_for_each_python(minor):
    words = "pip", "compile", f"--python-version=3.{minor}", "--only-binary=:all:", PINNED
    assert "numpy==" in output_of(UV, *words, ROOT / "pyproject.toml")
