"""docker compose up, as a user types it in a fresh clone."""

import os
import shutil

import pytest
from support import DATA, summary_of, until
from system.containers import (
    SYSTEM,
    WEIGHTED_SCENARIO,
    docker,
    inspect,
    output_of,
    require_root_and,
    same_learning,
    write_weighted_tables,
)

pytestmark = SYSTEM
OWNER = 4321


def test_the_literal_command_with_8_and_then_3_and_16_agents(project, tmp_path):
    for agents in (8, 3, 16):
        summary = project.run(f"docker compose up --scale agent={agents}")
        assert summary["agents"] == agents
        same_learning(summary, summary_of("run", "--agents", agents, cwd=tmp_path))
        assert f"The best arm is {summary['best_arm']}" in project.log
        assert f"The result is in runs/{project.result.name}" in project.log
        assert (project.result / "report.html").is_file()
        assert project.compose("ps", "--quiet") == ""


@pytest.mark.usefixtures("image")
def test_control_c_ends_a_run_for_good_and_nothing_runs_as_root(project):
    project.use_scenario("gap = 0\nhorizon = 1_000_000_000")
    for _ in range(2):
        project.start("docker compose up")
        project.wait_for("serving site-", 8)
        for name in ("agent-1", "coordinator-1"):
            listed = docker("top", project.container(name), "-o", "uid,pid,args").splitlines()
            # The engine's health check is a process of root's, for an instant in every second.
            processes = [line for line in listed if "python" in line]
            assert min(int(line.split()[0]) for line in processes) > 0
        mounts = inspect(project.container("agent-1"))["Mounts"]
        assert [(each["Type"], each["Destination"]) for each in mounts] == [("volume", "/state")]
        project.press_control_c()
        project.wait()
        assert (project.summary["status"], project.summary["agents"]) == ("interrupted", 8)
        assert "resuming" not in project.log
        assert project.compose("ps", "--quiet") == ""


@pytest.mark.usefixtures("image")
def test_own_data_gives_a_result_that_its_owner_can_repeat_and_delete(project, tmp_path):
    require_root_and()
    project.use_scenario(
        'rewards = "three-sites.csv"\nreplay = "sample"\nseed = 5\nhorizon = 5000\ntrace = true',
        DATA / "three-sites.csv",
    )
    shutil.rmtree(project.folder / "runs")  # Docker will make it anew, as root.
    for path in (project.folder, *project.folder.rglob("*")):
        os.chown(path, OWNER, OWNER)
    (project.folder / "my scenario" / "three-sites.csv").chmod(0o600)

    project.start("docker compose up --scale agent=2 --exit-code-from coordinator")
    assert project.wait() != 0
    assert inspect(project.container("coordinator-1"))["State"]["ExitCode"] == 2
    assert project.log.count("2 agents do not fit the 3 sites") == 1
    assert not project.new_results

    summary = project.run("docker compose up --scale agent=3 --exit-code-from coordinator")
    assert "The best arm is green" in project.log
    same_learning(summary, summary_of("run", project.result / "scenario.toml", cwd=tmp_path))
    assert len(list(project.result.glob("trace/*.jsonl"))) == 3
    as_owner = {"user": OWNER, "group": OWNER, "extra_groups": [], "cwd": project.folder}
    output_of("sh", "-c", "cat runs/*/*.* runs/*/trace/* && rm -r runs", **as_owner)
    assert not (project.folder / "runs").exists()


@pytest.mark.usefixtures("image")
def test_up_fails_by_itself_when_the_count_does_not_fit(project):
    project.use_scenario('means = "ten-arms.csv"', DATA / "ten-arms.csv")
    project.start("docker compose up --scale agent=3")
    assert project.wait() != 0
    assert project.log.count("3 agents do not fit the 8 sites") == 1
    assert inspect(project.container("coordinator-1"))["State"]["ExitCode"] == 2
    until(lambda: project.compose("ps", "--quiet") == "")


@pytest.mark.usefixtures("image")
def test_split_takes_its_weights_and_counts_from_files(project, tmp_path):
    scenario = project.use_scenario(WEIGHTED_SCENARIO)
    write_weighted_tables(scenario.parent)
    summary = project.run("docker compose up --scale agent=3")
    assert (summary["policy"], summary["best_arm"], summary["decided"]) == ("split", "old", True)
    again = summary_of("run", project.result / "scenario.toml", cwd=tmp_path)
    assert (again["pulls"], again["gaps"]) == (summary["pulls"], summary["gaps"])


@pytest.mark.usefixtures("image")
def test_a_log_that_is_used_once_runs_out(project):
    settings = 'rewards = "rewards-aa-test.csv"\nreplay = "once"\npolicy = "split"'
    project.use_scenario(settings, DATA / "inputs" / "rewards-aa-test.csv")
    summary = project.run("docker compose up --scale agent=2")
    assert (summary["decided"], summary["ran_out"]) == (False, True)
    assert f"about {summary['more_rows_needed']:,} more samples" in project.log


@pytest.mark.parametrize("target", ["image", "agent_image"])
def test_the_images_are_not_root_and_hold_no_token(request, target):
    image = request.getfixturevalue(target)
    looked = docker("run", "--rm", "--entrypoint", "sh", image, "-c", "id -u; ls -A /state")
    assert looked == "10001"
    assert not any("TOKEN" in each for each in inspect(image)["Config"]["Env"])
