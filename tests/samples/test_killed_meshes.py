"""Live meshes that release 0.2.0 left under kill -9 go on here, with the same flags.

kill_meshes.py writes the samples, and says what each folder holds.
"""

import json
import shutil
from collections import Counter
from contextlib import closing

import msgspec
import pytest
from live_support import call
from support import ROOT, cli, free_port, until

from meshbandit._api.http.page.progress import Point
from meshbandit._storage.disk import Journal


@pytest.mark.parametrize("name", ["split", "tally"])
def test_a_mesh_resumes_whole(name, start, tmp_path):
    shutil.unpack_archive(ROOT / "tests/samples/2/killed-meshes.tar.xz", tmp_path, filter="data")
    for path in (tmp_path / name).iterdir():
        path.rename(tmp_path / path.name)
    seen = json.loads((tmp_path / "seen.json").read_text())
    for site, experiments in seen["shown"].items():
        with closing(
            Journal(shutil.copytree(tmp_path / site, tmp_path / "copy" / site), "progress")
        ) as charts:
            for experiment, before in experiments.items():
                points = msgspec.msgpack.decode(charts.stored.parts[experiment], type=list[Point])
                assert msgspec.to_builtins(points[0]) == before["progress"]["history"][0]
    url, ports = f"tcp://127.0.0.1:{free_port()}", {site: free_port() for site in seen["shown"]}
    processes = [start("coordinator", "--bind", url, *seen["flags"])]
    for site, port in ports.items():
        own = "--site", site, "--http", port, "--state", site, "--decision-log", "decisions"
        processes.append(start("agent", "--join", url, *own))

    def ask(site, *request):
        assert all(each.popen.poll() is None for each in processes), [p.stderr for p in processes]
        return call(ports[site], *request)

    def shown(site):
        answer = until(lambda: ask(site, "GET", "/experiments"))
        return {each["experiment"]: each for each in answer["experiments"]}

    for site, experiments in seen["shown"].items():
        for experiment, before in experiments.items():
            assert shown(site)[experiment]["requests"] >= before["requests"] > 0

    choices = seen["choices"]
    waiting = [each for each in choices if each["reward"] is None]
    assert {each["site"] for each in waiting} == set(ports)
    for choice in waiting:
        choice["reward"] = 1.0
        assert ask(choice["site"], "POST", "/reward", {"id": choice["id"], "value": 1})["accepted"]
    if name == "split":  # Its keys last for years.
        for choice in choices:
            if choice["site"] in ports and choice["experiment"] == "default":
                again = ask(choice["site"], "POST", "/choose", {"key": choice["key"]})
                assert (again["id"], again["arm"]) == (choice["id"], choice["arm"])

    def learns(experiment):
        for site in ports:
            choice = ask(site, "POST", "/choose", {"experiment": experiment})
            receipt = ask(site, "POST", "/reward", {"id": choice["id"], "value": 0})
            reward = 0.0 if receipt["accepted"] else None
            choices.append(choice | {"site": site, "experiment": experiment, "reward": reward})
        return shown("north")[experiment]["requests"] > evidence[experiment]

    evidence = {experiment: each["requests"] for experiment, each in shown("north").items()}
    for experiment in evidence:
        until(lambda experiment=experiment: learns(experiment))
    until(lambda: all((tmp_path / site / "agent.pin").exists() for site in ports))
    until(
        lambda: not json.loads(cli("collect", "--join", url, "--json").stdout)["incomplete_sites"]
    )
    assert cli("stop", "--join", url).returncode == 0
    assert [process.wait() for process in processes] == [0] * len(processes)
    assert not any("journal" in process.stderr for process in processes)

    summaries = [json.loads(path.read_text()) for path in tmp_path.glob("runs/**/summary.json")]
    assert {each["experiment"] for each in summaries} == set(evidence)
    for summary in summaries:
        own = [each for each in choices if each["experiment"] == summary["experiment"]]
        rewarded = Counter(each["arm"] for each in own if each["reward"] is not None)
        assert (summary["incomplete_sites"], summary["policy"].startswith(name)) == ({}, True)
        if summary["experiment"] != "masked":  # A private result has no counts of rewards.
            assert {arm: each["rewarded"] for arm, each in summary["rewards"].items()} == rewarded
        served = {site: sum(pulls.values()) for site, pulls in summary["pulls"].items()}
        assert +Counter(served) == Counter(each["site"] for each in own)
    logs = tmp_path.glob("decisions/*.jsonl")
    lines = [json.loads(line) for path in logs for line in path.read_bytes().splitlines()]
    logged = {each["id"]: each["reward"] for each in lines if each["outcome"] == "rewarded"}
    assert len(lines) == len(choices)
    assert logged == {each["id"]: each["reward"] for each in choices if each["reward"] is not None}
