"""The live mesh of examples/shop/compose.yaml, as an operator sees it from the host."""

import json
import urllib.error
import urllib.request

import pytest
from support import until
from system.containers import SYSTEM

pytestmark = SYSTEM


def test_the_host_reaches_each_sidecar_and_stop_ends_the_mesh(shop):
    shop.compose("up", "--detach", "--wait", "berlin", "lima", "osaka")
    token = shop.compose("exec", "berlin", "cat", "/secret/http-token")

    def post(site, path, body, token=token):
        url, headers = shop.url_of(site, 8080), {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    with pytest.raises(urllib.error.HTTPError, match="401"):
        post("lima", "/choose", {"key": "lima"}, token="another")
    for site in ("berlin", "lima", "osaka"):
        post(site, "/choose", {"key": site})
        post(site, "/track", {"key": site, "event": "purchase", "value": 30})
    summary = json.loads(shop.compose("run", "--rm", "operator", "stop", "--json"))
    assert sum(counts["served"] for counts in summary["rewards"].values()) == 3
    assert summary["events"]["purchase"]["counted"] + summary["events"]["purchase"]["late"] == 3

    until(lambda: not shop.compose("ps", "--quiet"))
    shop.compose("cp", "coordinator:/work", "runs/shop")
    assert len(list(shop.folder.glob("runs/shop/runs/*/report.html"))) == 1
    logs = shop.folder.glob("runs/shop/decisions/*/*.jsonl")
    assert sum(len(log.read_text().splitlines()) for log in logs) == 3


def test_a_scenario_that_is_refused_makes_up_fail(shop):
    (shop.folder / "examples/shop/scenario.toml").write_text(
        'sites = "berlin,lima,osaka"\narms = 1'
    )
    shop.start("docker compose --file examples/shop/compose.yaml up")
    assert shop.wait() != 0
    assert "arms cannot be 1" in shop.log
    assert shop.compose("ps", "--quiet") == ""
