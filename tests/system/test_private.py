"""--private with real processes: live through kill -9 and changes, and with measurements."""

import pytest
from live_support import call
from process_mesh import ProcessMesh, Traffic
from support import free_port, summary_of, until

pytestmark = pytest.mark.system
SITES = ["north", "east", "south", "west"]
MEASURE = """
def score(site, arm):
    return {"a": 0.2, "b": 0.9}[arm] if site != "z" else {"a": 0.6, "b": 0.1}[arm]
"""


def test_a_live_mesh_decides_through_kills_an_eviction_and_a_new_arm(start, tmp_path):
    flags = "--private", "--arm-names", "a,b", "--min-duration", 0, "--reward-window", 2
    mesh = ProcessMesh(start, tmp_path, SITES, *flags, "--on-loss", "evict", "--patience", 10)
    mesh.start_all()
    with Traffic(mesh, {"a": 0.3, "b": 0.3, "c": 0.9}, SITES, pause_seconds=0.01) as traffic:
        until(lambda: mesh.status("north")["requests"])
        traffic.close("east")
        mesh.agents["east"].kill()
        mesh.start_agent("east")
        until(lambda: mesh.is_linked("east"))
        traffic.sites.append("east")
        traffic.close("west")
        mesh.agents["west"].kill()
        until(lambda: "west" not in mesh.status("north")["neighbours"])
        mesh.command("arm", "add", "c")
        until(lambda: (now := mesh.status("east"))["decided"] and now["best_arm"] == "c")
    assert traffic.failures == []
    own = mesh.status("east")["rewards"].values()
    assert sum(each["rewarded"] for each in own) == traffic.total(traffic.rewarded, site="east")

    summary = mesh.command("stop")
    assert (summary["best_arm"], summary["decided"], summary["rewards"]) == ("c", True, None)
    assert summary["private"]["discarded_periods"] > 0
    assert sum(summary["pulls"]["east"].values()) == traffic.total(traffic.served, site="east")


def test_a_private_agent_serves_an_open_experiment_and_reports_none_of_its_rewards(start, tmp_path):
    mesh = ProcessMesh(start, tmp_path, ["open", "shy"], "--arm-names", "a,b", "--policy", "split")
    mesh.start_coordinator()
    mesh.start_agent("open")
    port = free_port()
    flags = "--join", mesh.url, "--site", "shy", "--http", port, "--private"
    start("agent", *flags, MESHBANDIT_HTTP_TOKEN="")
    until(lambda: "cannot go on at shy: the agent was started with" in mesh.coordinator.stderr)
    choice = call(port, "POST", "/choose")
    assert call(port, "POST", "/reward", {"id": choice["id"], "value": 1})["accepted"]
    summary = mesh.command("stop")
    assert summary["requests"] == sum(each["rewarded"] for each in summary["rewards"].values()) == 0


@pytest.mark.parametrize("policy", ["tally[goal=decide]", "split"])
def test_measurements_give_the_answer_of_the_open_run(tmp_path, policy):
    (tmp_path / "measure.py").write_text(MEASURE)
    words = "run", "--sites", "x,y,z", "--arm-names", "a,b", "--pull", "measure.py:score"
    plain, private = (
        summary_of(*words, "--policy", policy, flag, cwd=tmp_path)
        for flag in ("--no-private", "--private")
    )
    assert (private["best_arm"], private["decided_at"]) == ("b", plain["decided_at"])
    assert private["estimates"]["b"] == pytest.approx(plain["estimates"]["b"], abs=1e-8)
    assert private["rewards"] is None is not plain["rewards"]
