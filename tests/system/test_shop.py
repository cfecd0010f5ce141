"""The demonstration shop in containers, with an agent killed midway."""

import json
import re
import runpy

import pytest
from live_support import call
from support import ROOT, until
from system.containers import SYSTEM, docker

pytestmark = SYSTEM

SITES = ("berlin", "lima", "osaka")


def test_the_shop_certifies_the_right_headline_and_its_logs_add_up(shop, tmp_path):
    def status(site):
        return until(lambda: call(port, "GET", f"/{site}/status"))

    shop.compose("up", "--detach")
    port = int(shop.compose("port", "shop", "8000").rpartition(":")[2])
    until(lambda: status("lima")["requests"] > 0 and status("lima")["pending"] > 0)
    before = status("lima")
    assert before["choices"] > 0 and not before["decided"]
    shop.compose("kill", "lima")
    shop.compose("start", "lima")
    assert status("lima")["choices"] >= before["choices"]

    assert docker("wait", shop.container("visitors-1")) == "0"
    said = shop.compose("logs", "visitors")
    seen = {what: int(n.replace(",", "")) for n, what in re.findall(r"(\d[\d,]*) ([a-z ]+)", said)}
    assert "shipping is certified at every site" in said
    assert seen["came back"] > 20 and seen["got the fallback"] > 0
    assert seen["saw another headline"] == 0
    late = sum(status(site)["ignored_rewards"]["late"] for site in SITES)

    summary = json.loads(shop.compose("run", "--rm", "-T", "operator", "stop", "--json"))
    until(lambda: not {*SITES} & {*shop.compose("ps", "--services").split()})
    shop.compose("cp", "coordinator:/work", tmp_path / "work")
    assert (summary["best_arm"], summary["decided"]) == ("shipping", True)
    check_logs(tmp_path / "work/decisions", summary)
    rewarded = sum(counts["rewarded"] for counts in summary["rewards"].values())
    # A late purchase that was stored as the agent died is sent again, and is late twice.
    assert rewarded < seen["bought"] <= rewarded + late


def check_logs(folder, summary):
    """Every choice is in the logs once, and the result's counts and gaps follow from them."""
    audit = runpy.run_path(str(ROOT / "examples/audit/recompute.py"))
    folders = [folder / site for site in SITES]
    choices, _ = audit["read"](folders, "default")
    assert choices.id.is_unique and choices[choices.counted].key.is_unique
    served = {site: counts["served"] for site, counts in summary["site_requests"].items()}
    assert choices.site.value_counts().to_dict() == served

    found = audit["recompute"](folders)
    for arm, counts in summary["rewards"].items():
        assert counts["rewarded"] > 0 and counts["defaulted"] > 0
        assert found["outcomes"][arm] == {
            "rewarded": counts["rewarded"],
            "defaulted": counts["defaulted"],
            "missing": counts["missing"] - counts["defaulted"],
            "untracked": counts["untracked"],
            "unsettled": counts["pending"],
        }
    assert found["requests"] == summary["requests"]
    assert found["gaps"] == pytest.approx(
        {arm: gap["mean"] for arm, gap in summary["gaps"].items()}
    )
