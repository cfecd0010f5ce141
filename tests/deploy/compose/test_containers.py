"""The parts of the container launchers that need no engine. tests/system has the rest."""

import shutil
import subprocess
import sys

import pytest
from support import DATA, cli

from meshbandit._base import InputError, RunError
from meshbandit_coordinator._settings import load_scenario
from meshbandit_deploy._compose.coordinator import name_host_files, read_problem
from meshbandit_deploy._compose.handshake import Announcement, ComposeHandshake
from meshbandit_deploy._process.supervisor import QUICK_CRASHES

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this code runs in containers")


def supervised(body, folder, should_stop="False"):
    """Supervise a function with this body. Gives the ended process, and how often it started."""
    program = f"""
import os, signal, sys
from pathlib import Path
from meshbandit._base import InputError
from meshbandit_deploy._process import exit_code_of, supervise
from meshbandit._base.system import prepare_output

def work():
    with open("starts", "a") as file:
        file.write("x")
    starts = len(Path("starts").read_text())
    {body}

prepare_output()
sys.exit(exit_code_of(lambda: supervise(work, lambda: {should_stop})))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    return done, len((folder / "starts").read_text())


@linux_only
def test_a_crash_is_restarted_and_the_last_exit_code_kept(tmp_path):
    done, starts = supervised("return 7 if starts == 3 else os.kill(os.getpid(), 9)", tmp_path)
    assert (done.returncode, starts) == (7, 3)


@linux_only
def test_bad_input_is_not_restarted(tmp_path):
    done, starts = supervised("raise InputError('no such site')", tmp_path)
    assert (done.returncode, starts, done.stderr) == (2, 1, "error: no such site\n")


@linux_only
def test_endless_crashes_end(tmp_path):
    done, starts = supervised("os.kill(os.getpid(), 9)", tmp_path)
    assert (done.returncode, starts) == (1, QUICK_CRASHES)
    assert "giving up" in done.stderr


@linux_only
def test_a_child_is_stopped_on_request(tmp_path):
    is_ready = "Path('ready').exists()"
    done, starts = supervised("Path('ready').touch(); signal.pause()", tmp_path, is_ready)
    assert (done.returncode, starts) == (130, 1)


def test_notices_count_only_while_their_coordinator_is_there(tmp_path):
    agent = ComposeHandshake(tmp_path)
    with ComposeHandshake(tmp_path).opened() as coordinator:
        coordinator.post(Announcement("first"))
        assert agent.wait_for_notice().state == "first"
        token = agent.token()
    assert not agent.is_over()
    with pytest.raises(RunError, match="no coordinator has started"):
        agent.wait_for_notice(0)
    with ComposeHandshake(tmp_path).opened():
        assert agent.notice() == Announcement()
        assert agent.token() == token


@pytest.mark.parametrize("is_spent", [False, True])
def test_journals_are_removed_only_once_the_result_is_written(tmp_path, is_spent):
    with ComposeHandshake(tmp_path).opened() as board:
        board.share(tmp_path / "run")
        board.post(Announcement(str(tmp_path / "run"), is_spent=is_spent))
    assert (tmp_path / "run").exists() != is_spent


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("agents = 5", "3 agents do not fit the 5 sites"),
        ('means = "ten-arms.csv"', "3 agents do not fit the 8 sites"),
        ('out = "here"', "cannot use out"),
        ('state = "here"', "cannot use state"),
        ("live = true", "examples/shop/compose.yaml runs a live mesh"),
        ('arm-names = "a,b"', "cannot use arm-names"),
        ('policy = "meshbandit._policies.baselines:DisUcb"', "do not get your files"),
    ],
)
def test_compose_refuses_what_it_cannot_honour(tmp_path, settings, message):
    shutil.copy(DATA / "ten-arms.csv", tmp_path)
    (tmp_path / "scenario.toml").write_text(settings)
    with pytest.raises(InputError, match=message):
        read_problem(tmp_path / "scenario.toml", 3, tmp_path)


def test_only_the_same_run_finds_the_same_journals(tmp_path):
    first, again, other = (read_problem(None, n, tmp_path).scenario.mesh.state for n in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_result_names_the_hosts_files(tmp_path, is_absolute):
    folder = tmp_path / "runs" / "one"
    folder.mkdir(parents=True)
    (folder / "scenario.toml").write_text(
        'means = "/scenario/m.csv"\nweights = "/scenario/w.csv"\ntopology = "ring:2"'
    )
    name_host_files(folder, tmp_path / "/scenario", str(tmp_path / "my") if is_absolute else "my")
    scenario = load_scenario(folder / "scenario.toml", {})
    assert (folder / scenario.mesh.means).resolve() == (tmp_path / "my" / "m.csv").resolve()
    assert (folder / scenario.experiment.weights).resolve() == (tmp_path / "my" / "w.csv").resolve()
    assert scenario.mesh.topology == "ring:2"


def test_no_engine_is_one_line(tmp_path):
    done = cli("run", "--docker", cwd=tmp_path, DOCKER_HOST=f"unix://{tmp_path}/absent")
    assert done.returncode == 1
    assert done.stderr.startswith("error: no Docker engine answers")
    assert done.stderr.count("\n") == 1
    assert not any(tmp_path.iterdir())


def test_own_code_needs_an_image_that_holds_it(tmp_path):
    words = "run", "--docker", "--arm-names", "a,b", "--exec", "true"
    done = cli(*words, cwd=tmp_path, DOCKER_HOST=f"unix://{tmp_path}/absent")
    assert done.returncode == 2
    assert "--exec runs your code" in done.stderr
