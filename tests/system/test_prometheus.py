"""A real Prometheus, with the shipped configuration and rules, watches a live mesh."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import yaml
from http_support import program
from live_support import call
from support import ROOT, cli, free_port, until

pytestmark = pytest.mark.system

SECRET = "a-bearer-token"
BEARER = {"Authorization": f"Bearer {SECRET}"}
CHECKOUT = 'check "out" é'


@contextmanager
def prometheus(folder, ports):
    """Only the targets and the intervals differ from what is shipped. It gives a way to query."""
    folder = shutil.copytree(ROOT / "deploy/prometheus", folder)
    settings = yaml.safe_load((folder / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["scrape_configs"][0]["static_configs"][0]["targets"] = [
        f"127.0.0.1:{p}" for p in ports
    ]
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    (folder / "http-token").write_text(SECRET + "\n")
    port = free_port()
    words = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    process = subprocess.Popen([*words, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder)

    def api(path, **query):
        assert process.poll() is None
        return until(lambda: call(port, "GET", f"/api/v1/{path}?{urlencode(query)}"))["data"]

    try:
        yield api
    finally:
        process.kill()
        process.wait()


def test_prometheus_scrapes_each_experiment_and_raises_the_alerts(tmp_path, start):
    def values(query):
        return [float(each["value"][1]) for each in api("query", query=query)["result"]]

    def alerts():
        found = api("alerts")["alerts"]
        return {each["labels"]["alertname"]: each["annotations"]["summary"] for each in found}

    def ask(site, method, path, body=None):
        return until(lambda: call(ports[site], method, path, body, BEARER))

    def play_until_decided():
        for site in ports:
            for _ in range(10):
                choice = ask(site, "POST", "/choose", {"experiment": CHECKOUT})
                ask(
                    site,
                    "POST",
                    "/reward",
                    {"id": choice["id"], "value": int(choice["arm"] == "x")},
                )
        return ask("north", "GET", "/status?" + urlencode({"experiment": CHECKOUT}))["decided"]

    url, ports = f"tcp://127.0.0.1:{free_port()}", {"north": free_port(), "south": free_port()}
    mesh = "--sites", "north,south", "--arm-names", "a,b", "--on-loss", "wait"
    start("coordinator", "--live", "--bind", url, *mesh)
    agents = [
        start("agent", "--join", url, "--site", site, "--http", port, MESHBANDIT_HTTP_TOKEN=SECRET)
        for site, port in ports.items()
    ]
    for site in ports:
        ask(site, "GET", "/healthz")
    with prometheus(tmp_path / "prometheus", ports.values()) as api:
        until(lambda: values("meshbandit_neighbour_connected") == values("up") == [1, 1])
        until(lambda: alerts() == {})
        flags = "--join", url, "--arm-names", "x,y", "--min-duration", 0
        assert (done := cli("experiment", "start", CHECKOUT, *flags)).returncode == 0, done.stderr
        until(play_until_decided)

        named = f"experiment={json.dumps(CHECKOUT)}"
        query = "/status?" + urlencode({"experiment": CHECKOUT})
        choices = sum(ask(site, "GET", query)["choices"] for site in ports)
        until(lambda: values(f"sum(meshbandit_requests_total{{{named}}})") == [choices])
        until(lambda: len(values(f'meshbandit_gap_mean{{{named},arm="y"}} > 0.5')) == 2)
        assert values('sum(meshbandit_choices_total{experiment="default"})') == [0]
        decided = {"MeshbanditDecided": f"{CHECKOUT} has certified x, and can be ended."}
        until(lambda: alerts() == decided)

        agents[1].kill()
        until(lambda: len(alerts()) == 3)  # These wait some minutes before they fire.
        assert alerts()["MeshbanditNeighbourSilent"] == "north hears nothing from south."
        assert str(ports["south"]) in alerts()["MeshbanditAgentDown"]
        rules = [rule for group in api("rules")["groups"] for rule in group["rules"]]
        assert rules and all(rule["health"] == "ok" for rule in rules)
