"""What the report and the terminal say of a result of split."""

import json
import re
import subprocess
import sys

import pytest
from live_support import all_decided, command, drive, live_mesh, send
from report_support import means_file, simulated
from support import DATA, eventually, run_mesh

from meshbandit._mesh.messages import RetireArm
from meshbandit_deploy._terminal import finish
from meshbandit_lab._report import write_report

ARMS = ["<b>wallet</b>", "short-form"]


@pytest.fixture
def result(tmp_path):
    (tmp_path / "traffic.csv").write_text("site,weight\nbig,10\nsmall,1\n")
    table = means_file(tmp_path, [[0.6, 0.3], [0.1, 0.9]], ["big", "small"], ARMS)
    weights = str(tmp_path / "traffic.csv")
    return simulated(tmp_path, means=table, weights=weights, trials=1, horizon=5_000)


def section(page, name):
    return re.search(f'<(section|header) id="{name}">(.*?)</\\1>', page, re.DOTALL)[2]


def test_the_page_gives_the_weights_the_gaps_the_shares_and_where_the_winner_loses(result):
    page = write_report(result).read_text()
    (summary,) = json.loads((result / "summary.json").read_text())["results"]
    gap, opening = summary["gaps"]["short-form"], section(page, "answer")
    assert "The best arm is &lt;b&gt;wallet" in opening and "<b>wallet" not in page
    assert "at 0.5545 with sites weighted by traffic.csv" in opening and "equally" not in page
    assert f"{summary['requests']:,} requests counted" in opening and "at small (short" in opening
    assert f"{gap['low']:.4g} to {gap['high']:.4g}" in section(page, "gaps")
    assert "90.9%" in section(page, "sites") and "9.1%" in section(page, "sites")
    assert "requests counted" in section(page, "shares") and "<svg" in section(page, "shares")


def test_without_true_means_the_sites_own_show_where_they_disagree(result):
    instance = json.loads((result / "instance.json").read_text())
    (result / "instance.json").write_text(json.dumps(instance | {"means": None}))
    summary = json.loads((result / "summary.json").read_text())
    summary["results"][0] |= {
        "site_means": {"big": {ARMS[0]: 0.625, ARMS[1]: 0.25}, "small": dict.fromkeys(ARMS)},
        "site_requests": {
            "big": {
                "served": 4_321,
                "counted": 4_000,
                "waiting": 0,
                "uncounted": 321,
                "passed_over": 0,
            }
        },
        "uncounted_requests": 321,
    }
    (result / "summary.json").write_text(json.dumps(summary))
    page = write_report(result).read_text()
    assert "measured mean" in section(page, "sites") and ">0.625" in section(page, "sites")
    assert "nan" not in section(page, "sites") and "4,321" in section(page, "requests")
    assert "321 served but left out" in section(page, "answer")


def test_the_terminal_gives_the_same(result, capsys):
    summary = json.loads((result / "summary.json").read_text())
    finish(summary, result, as_json=False)
    printed, gap = capsys.readouterr().out, summary["results"][0]["gaps"]["short-form"]
    assert "weighted by traffic.csv" in printed and "at small (short-form" in printed
    assert f"{gap['low']:.4g} to {gap['high']:.4g}" in printed


def shown(folder, capsys):
    """What the terminal prints for a result, and its page."""
    finish(json.loads((folder / "summary.json").read_text()), folder, as_json=False)
    return capsys.readouterr().out, write_report(folder).read_text()


def test_a_few_requests_name_no_leader_and_give_no_means(tmp_path, capsys):
    table = means_file(tmp_path, [[0.6, 0.3], [0.5, 0.4]], ["big", "small"], ["a", "b"])
    folder = simulated(tmp_path, means=table, policy="split", trials=1, horizon=4)
    printed, page = shown(folder, capsys)
    for text in (printed, section(page, "answer")):
        assert "too few requests have been counted to compare" in text and " leads" not in text
    assert len(re.findall(r"^[ab] +(-?[\d.]+ to [\d.]+ +)?50.0%", printed, re.MULTILINE)) == 2


def test_an_arm_that_has_just_entered_has_no_mean_beside_those_that_have(tmp_path, capsys):
    table = means_file(tmp_path, [[0.5] * 3] * 2, ["big", "small"], ["a", "b", "c"])
    folder = simulated(tmp_path, means=table, policy="split", trials=1, horizon=2_000)
    assert "Too few" not in shown(folder, capsys)[0]
    summary = json.loads((folder / "summary.json").read_text())
    (result,) = summary["results"]
    arm = next(iter(result["gaps"]))
    result["gaps"][arm] = {"mean": 0.4321, "low": -0.6, "high": 1.0}
    result["estimates"][arm]["mean"] = 0.1234
    (folder / "summary.json").write_text(json.dumps(summary))
    printed, page = shown(folder, capsys)
    for text in (printed, page):
        assert f"{result['best_arm']} leads" in text and f"to give a mean for {arm}." in text
    assert "0.1234" not in printed + section(page, "arms") and "0.4321" not in printed


async def test_a_result_with_no_answer_says_where_its_requests_are(tmp_path, capsys):
    async with live_mesh(tmp_path, weights="traffic", out=str(tmp_path)) as (coordinator, agents):
        await eventually(lambda: sum(agents["north"].status()["shares"].values()) > 0)
        agents["north"].choose()  # Its reward never comes, so its period stays open.
        await command(coordinator, stop=True)
    assert re.search(
        r"(?s)Ended undecided: no data.*\n0 requests counted, 1 ", shown(tmp_path, capsys)[0]
    )


async def test_a_private_result_has_its_gaps_and_none_of_the_sites_means(tmp_path):
    settings = {"weights": "traffic", "private": True, "reward_window": 0.2, "out": str(tmp_path)}
    async with live_mesh(tmp_path, **settings, topology="complete") as (coordinator, agents):
        await drive(agents, all_decided(agents), dict.fromkeys(agents, 50))
        summary = await command(coordinator, stop=True)
    page = write_report(tmp_path).read_text()
    assert f"counted, of {summary['served_requests']:,} served" in section(page, "answer")
    assert "own means" not in section(page, "answer") and 'id="sites"' not in page
    assert "against the leader" in section(page, "answer") and "<svg" in section(page, "shares")


async def test_a_live_result_is_about_its_requests_and_leaves_out_a_retired_arm(tmp_path, capsys):
    async with live_mesh(tmp_path, weights="traffic", out=str(tmp_path)) as (coordinator, agents):
        await command(coordinator, stop=False)
        assert "Wait: no data" in write_report(tmp_path).read_text()
        traffic = {"north": 200, "south": 50, "west": 0}
        await drive(agents, all_decided(agents), traffic)
        await send(coordinator, RetireArm("red"))
        await eventually(lambda: all(a.status()["best_arm"] != "red" for a in agents.values()))
        await drive(agents, all_decided(agents), traffic)
        summary = await command(coordinator, stop=True)
    page = write_report(tmp_path).read_text()
    finish(summary, tmp_path, as_json=False)
    printed = capsys.readouterr().out
    assert re.search(r"^red .* retired$", printed, re.MULTILINE)
    for text in (section(page, "answer"), printed):
        assert "Ship green" in text and "green is shown to beat blue on reward" in text
        assert "The best arm is green (highest mean over the requests compared at 3 sites" in text
        assert " UTC" in text and "holds for no other requests" in text
        assert "weighted by traffic, without the retired red" in text
        # South prefers blue, which is told as an exception or as an estimate, and never as both.
        assert ("Where site=south, blue" in text) != ("at south (blue" in text)
        assert "(red" not in text
    assert re.search(r'title="red">((?!<tr).)*"state">retired', page, re.DOTALL)
    assert f"{summary['site_requests']['north']['counted']:,}" in section(page, "requests")


async def test_a_report_with_no_chart_loads_no_library_for_one(tmp_path):
    await run_mesh(tmp_path, rewards=DATA / "three-sites.csv", replay="once", out=str(tmp_path))
    program = (
        "import pathlib, sys; from meshbandit_lab._report import write_report;"
        " write_report(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert "jinja2" in loaded and not {"matplotlib", "scipy"} & set(loaded)
    page = (tmp_path / "report.html").read_text()
    assert "<th>visitors" in section(page, "traffic") and "left at" not in page
