"""meshbandit run --docker."""

import json
import os
import re
import signal
import sys
import sysconfig
import zipfile

import pytest
from support import DATA, cli, summary_of, until
from system.containers import (
    SYSTEM,
    WEIGHTED_SCENARIO,
    docker,
    output_of,
    same_learning,
    write_weighted_tables,
)

pytestmark = SYSTEM


@pytest.fixture(autouse=True)
def _leaves_nothing_behind(base):
    def labelled():
        only = "--quiet", "--filter", "label=meshbandit.run"
        return {*docker("ps", "--all", *only).split(), *docker("network", "ls", *only).split()}

    before = labelled()
    yield
    assert labelled() <= before


@pytest.fixture
def launch(start, image):
    """Starts a run of three agents, and waits until they learn."""
    started = []

    def launch(*words):
        process = start("run", "--docker", "--image", image, "--agents", 3, "--json", *words)
        started.append(process)
        until(lambda: "are learning" in process.stderr or process.popen.poll() is not None)
        assert "3 agents are learning" in process.stderr
        return process

    yield launch
    for process in started:
        process.popen.terminate()  # So that it removes its containers, even if the test failed.
        process.wait()


def container_of(process, site):
    return re.search(r"containers are called (\S+)-N", process.stderr)[1] + f"-{site}"


def test_an_installed_wheel_builds_its_image_and_matches_a_local_run(base, image, tmp_path):
    created = docker("create", image)
    docker("cp", f"{created}:/install/dist", tmp_path)
    docker("rm", created)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    # -S leaves out the hook that leads to the checkout; the dependencies come by PYTHONPATH.
    path = f"{tmp_path / 'installed'}:{sysconfig.get_path('purelib')}"
    printed = output_of(
        *(sys.executable, "-S", "-m", "meshbandit_deploy", "run", "--docker", "--json", "--trace"),
        *(
            "--rewards",
            DATA / "three-sites.csv",
            "--replay=sample",
            "--horizon=5000",
            "--out",
            "out",
        ),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "MESHBANDIT_BASE_IMAGE": base},
    )
    same_learning(json.loads(printed), summary_of("run", "out/scenario.toml", cwd=tmp_path))
    assert (tmp_path / "out" / "report.html").is_file()
    assert len(list(tmp_path.glob("out/trace/*.jsonl"))) == 3


def test_progress_is_streamed_and_control_c_leaves_partial_results(launch, tmp_path):
    process = launch("--gap", 0, "--horizon", 10**9, "--out", "out")
    until(lambda: re.search(r"learning: \d+%", process.stderr))
    process.popen.send_signal(signal.SIGINT)
    assert process.wait() == 130
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["status"] == "interrupted"
    assert summary["communication"]["messages"] > 0


def test_with_state_a_killed_container_and_an_interrupted_run_resume(launch, tmp_path):
    settings = "--gap", 0, "--horizon", 60_000
    process = launch(*settings, "--state", "state")
    docker("kill", container_of(process, 1))
    until(lambda: "site-1: its container exited with 137; restarting it" in process.stderr)
    process.popen.send_signal(signal.SIGINT)
    assert process.wait() == 130

    process = launch(*settings, "--state", "state")
    assert process.wait() == 0, process.stderr
    assert "resuming run" in process.stderr
    clean = summary_of("run", "--agents", 3, *settings, cwd=tmp_path)
    same_learning(json.loads(process.stdout), clean)


def test_without_state_a_killed_container_fails_the_run(launch):
    process = launch("--gap", 0, "--horizon", 10**9)
    docker("kill", container_of(process, 2))
    assert process.wait() == 1
    assert "site-2 was lost: its container exited with 137" in process.stderr


def test_arms_are_measured_inside_the_containers(image, tmp_path):
    command = "sh -c 'test $(id -u) != 0 && test -d /install && echo $MESHBANDIT_ARM'"
    summary = summary_of(
        *("run", "--docker", "--image", image, "--sites", "a,b", "--arm-names", "0.25,0.75"),
        *("--exec", command, "--horizon", 20),
        cwd=tmp_path,
    )
    means = {arm: each["mean"] for arm, each in summary["estimates"].items()}
    assert means == pytest.approx({"0.25": 0.25, "0.75": 0.75})


def test_the_agents_own_image_runs_split_with_weights_and_counts_from_files(agent_image, tmp_path):
    (tmp_path / "scenario.toml").write_text(WEIGHTED_SCENARIO)
    write_weighted_tables(tmp_path)
    summary = summary_of("run", "scenario.toml", "--docker", "--image", agent_image, cwd=tmp_path)
    assert (summary["policy"], summary["best_arm"], summary["decided"]) == ("split", "old", True)
    local = summary_of("run", "scenario.toml", cwd=tmp_path)
    assert (local["pulls"], local["gaps"]) == (summary["pulls"], summary["gaps"])


def test_a_missing_image_is_bad_input(tmp_path):
    done = cli("run", "--docker", "--image", "meshbandit-test-absent", cwd=tmp_path)
    assert done.returncode == 2
    assert "the engine has no such image" in done.stderr
