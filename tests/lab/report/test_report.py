"""The report, for every kind of result, read as text. test_report_browser.py looks at it."""

import asyncio
import csv
import json
import re
import shutil
from html import unescape

import numpy as np
import pytest
from live_support import command, drive, live_mesh
from report_support import ODD_NAMES, means_file, odd_simulation, simulated
from support import DATA, DEADLINE_SECONDS, cli, eventually, hub, options_for, problem_of, run_mesh

from meshbandit import InputError, RunError
from meshbandit._results import number
from meshbandit._site.runtime import serve
from meshbandit_coordinator._membership import Outcome
from meshbandit_coordinator._results import read_summary, write_result
from meshbandit_lab import bounds, simulate
from meshbandit_lab._report import saved as saved_module
from meshbandit_lab._report import write_report
from meshbandit_lab._report.saved import read_saved
from meshbandit_lab._simulation import sheets
from meshbandit_lab._wording import wording_of

COMPARED = {"policy": ["drrb", "dis-ucb", "drrb[radius=tight]"], "trials": 3, "horizon": 1_500}
# b is best on average, and only y prefers it.
MEANS = [[1.0, 0.75, 0.0], [0.0, 0.9, 0.1], [0.2, 0.75, 0.8]]


def sections(folder):
    """The text of each part of the page, by its id."""
    page = write_report(folder).read_text(encoding="utf-8")
    parts = re.findall(r'<(header|section) id="(\w+)">(.*?)</\1>', page, re.DOTALL)
    texts = {
        name: " ".join(unescape(re.sub(r"<[^>]*>", " ", part)).split()) for _, name, part in parts
    }
    assert not any(re.search(r"\b(None|nan|inf)\b", text) for text in texts.values())
    return texts


def three_sites(folder, factor=1):
    return means_file(folder, np.multiply(MEANS, factor), "xyz", "abc")


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    return simulated(folder, means=three_sites(folder), **COMPARED)


@pytest.fixture
def copy(comparison, tmp_path):
    return shutil.copytree(comparison, tmp_path / "copy", ignore=shutil.ignore_patterns("*.html"))


async def test_a_decided_run(tmp_path):
    summary = await run_mesh(
        tmp_path, out=str(tmp_path), means=three_sites(tmp_path), horizon=3_000
    )
    page = sections(tmp_path)
    assert summary["decided"] and wording_of(read_summary(summary)).verdict() in page["answer"]
    assert "b is best, at 0.8 with sites weighted equally. 2 of the 3 sites" in page["answer"]
    estimate = {name: number(value) for name, value in summary["estimates"]["c"].items()}
    pulls = sum(each["c"] for each in summary["pulls"].values())
    row = "c 0.3 {mean} {low} to {high}".format(**estimate)
    assert f"{row} {pulls:,} {summary['eliminated']['c']:,}" in page["arms"]
    assert page["sites"].endswith("b a c x 0.75 1 0 z 0.75 0.2 0.8 y 0.9 0 0.1")
    assert " ".join(map(number, summary["communication"].values())) in page["communication"]
    assert " ".join(map(number, summary["regret"].values())) in page["regret"]


def test_a_comparison(comparison):
    page = sections(comparison)
    for result in json.loads((comparison / "summary.json").read_text())["results"]:
        mean, sd = (number(each["regret"]["individual_mean"]) for each in (result, result["sd"]))
        assert f"{mean} ± {sd}" in page["regret"]
        assert f"{mean} with {result['policy']}" in page["answer"]
    assert "6 of the 9 trials certified an arm, none of them a wrong one" in page["answer"]
    text = " ".join(page.values())
    assert text.count("dis-ucb") == text.count("dis-ucb (reconstruction)") > 3


def test_curves_and_departures_are_those_of_the_trials(comparison, tmp_path, monkeypatch):
    monkeypatch.setattr(
        saved_module, "_CHUNK_ROWS", 50
    )  # So that one slot's sites straddle chunks.
    saved = read_saved(comparison)
    for policy, result in simulate(means=three_sites(tmp_path), **COMPARED).items():
        curve, regret = saved.curves[policy], result.regret.mean(axis=1)
        assert curve.slots.tolist() == result.slots.tolist()
        assert curve.mean == pytest.approx(regret.mean(axis=0), abs=1e-5)
        assert curve.sd == pytest.approx(regret.std(axis=0, ddof=1), abs=1e-5)
        left = result.eliminated_at[:, 2]
        assert saved.left_at.get((policy, "c"), []) == left[~np.isnan(left)].tolist()


def test_bounds_stand_beside_the_measurement_in_the_users_units(tmp_path):
    settings = {"means": three_sites(tmp_path, 200), "range": "0:200", "minimize": True}
    folder = simulated(tmp_path, policy=["drrb[q=3]"], trials=1, horizon=900, **settings)
    page, gaps, size = sections(folder), [0.1, 0.5, 0], {"agents": 3, "horizon": 900}
    upper = bounds.regret_upper_bound(gaps, **size, diameter=1, lambda2=0, q=3)
    sends = bounds.communication_upper_bound(gaps, **size, diameter=1, lambda2=0, q=3)
    lower = bounds.regret_lower_bound(gaps, **size)
    for title, bound in (("upper bound on regret", upper), ("any algorithm", lower)):
        assert f"{title} {number(200 * bound[0])} {number(200 * bound[1])}" in page["bounds"]
    assert f"communication {number(sends)} Measured: drrb[q=3]" in page["bounds"]
    assert "asymptotic, and for Gaussian rewards" in page["bounds"]
    assert "c is best, at 60" in page["answer"] and "2 of the 3 sites prefer" in page["answer"]
    assert page["sites"].endswith("c a b z 160 40 150 y 20 0 180 x 0 200 150")


@pytest.mark.parametrize(
    ("settings", "section", "words"),
    [
        ({"trials": 1}, "answer", "Undecided"),
        ({"trials": 1, "horizon": 1}, "answer", "No answer yet"),
        ({"agents": 1}, "graph", "1 site and 0 links"),
        ({"topology": "directed-ring"}, "graph", "8 directed links"),
        ({"policy": ["tally", "central"]}, "bounds", "was not run here"),
        ({"policy": ["central"], "trials": 1}, "answer", "central certifies nothing"),
        ({"delay": 5}, "bounds", "was not run here"),
        ({"gap": 0.0}, "bounds", "no bound on communication when arms tie"),
        ({"means": [[0.5, 0.5], [0.5, 0.5]]}, "answer", "arm-0, arm-1 tie for best"),
    ],
)
def test_other_kinds_of_simulation(tmp_path, settings, section, words):
    if "means" in settings:
        settings = {"means": means_file(tmp_path, settings["means"])}
    folder = simulated(tmp_path, **{"trials": 2, "horizon": 100, **settings})
    assert words in sections(folder)[section]


def test_a_simulation_that_was_stopped_before_any_trial_ended(tmp_path):
    summary = {"format": 1, "status": "interrupted", "reason": "stopped by SIGINT", "results": []}
    write_result(tmp_path, problem_of(), summary, sheets([]))
    page = sections(tmp_path)
    assert "No trial finished" in page["answer"] and "stopped by SIGINT" in page["answer"]
    assert page.keys() == {"answer", "arms", "sites", "graph"}


async def test_a_run_that_failed_before_any_agent_joined(tmp_path):
    async with hub(tmp_path, out=str(tmp_path)) as coordinator:
        coordinator.stop(Outcome("failed", "nobody <came>"), final=True)
        await coordinator.summary
    page = sections(tmp_path)
    assert "There is no answer yet" in page["answer"] and "Failed: nobody <came>" in page["answer"]
    assert "No site reported" in page["regret"] and "Theorem" not in page["bounds"]


async def test_a_live_run_with_refused_rewards(tmp_path):
    async with live_mesh(tmp_path, out=str(tmp_path)) as (coordinator, agents):
        await drive(agents, lambda: agents["north"].status()["best_arm"] == "green")
        for _ in range(300):
            if (choice := agents["north"].choose()).arm == "green":
                with pytest.raises(InputError):
                    agents["north"].reward(choice.id, -1)
        summary = await command(coordinator, stop=False)
        page = sections(tmp_path)
    assert summary["warnings"][0] in page["answer"]
    green = summary["rewards"]["green"]
    assert f"green {green['served']:,} {green['refused']:,}" in page["traffic"]
    assert "arm served refused" in page["traffic"] and page.keys() == {"answer", "traffic"}


async def test_a_run_that_lost_a_site_is_judged_by_the_sites_that_are_left(tmp_path):
    settings = {"means": three_sites(tmp_path), "horizon": 3_000, "on_loss": "evict", "patience": 2}
    async with (
        hub(tmp_path, out=str(tmp_path), **settings) as coordinator,
        asyncio.timeout(DEADLINE_SECONDS),
    ):
        x, y, z = (asyncio.create_task(serve(options_for(coordinator, site))) for site in "xyz")
        await eventually(lambda: coordinator.session.record.has_started)
        y.cancel()
        await asyncio.gather(x, y, z, return_exceptions=True)
        summary = await coordinator.summary
    page = sections(tmp_path)
    assert summary["epochs"][-1]["reason"] in page["graph"]
    assert "b is best, at 0.75 with sites weighted equally. 2 of the 2 sites" in page["answer"]
    assert "had several" in page["bounds"]
    curve = read_saved(tmp_path).curves["drrb"]
    assert curve.slots[-1] == 3_000 and (np.diff(curve.mean) >= 0).all()


def test_names_come_back_as_they_were_typed(tmp_path):
    folder = odd_simulation(tmp_path)
    page = sections(folder)
    for name in ODD_NAMES:
        assert all(name in page[part] for part in ("arms", "sites", "graph"))
    with (folder / "eliminations.csv").open(encoding="utf-8") as file:
        assert "'=1+1" in {row["arm"] for row in csv.DictReader(file)}
    assert ("drrb[radius=tight,delta=0.1]", "=1+1") in read_saved(folder).left_at


def test_the_page_of_a_huge_result_stays_small_and_says_what_it_leaves_out(tmp_path):
    folder = simulated(tmp_path, agents=1_000, arms=150, topology="regular:4", trials=1, horizon=3)
    page = sections(folder)
    assert "200 of the 1,000 sites" in page["sites"] and "100 of the 150 arms" in page["arms"]
    assert "Only the 300 sites nearest" in page["graph"]
    assert (folder / "report.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("summary.json", '"format": 1', '"format": 2', "has format 2.*upgrade"),
        ("summary.json", '"format": 1,', "", "no known format"),
        ("summary.json", "{", "", "is damaged"),
        ("summary.json", '"trials": 3', '"trials": "3"', r"results\[0\].*\.trials"),
        ("summary.json", '"dis-ucb"', '"other"', "names differ"),
        ("instance.json", '"format": 1', '"format": 7', "has format 7"),
        ("instance.json", "[0, 1]", "[0, 9]", "an edge ends at no site"),
        ("instance.json", "[1.0, 0.75, 0.0]", "[1.0]", "one per site and arm"),
        ("instance.json", "0.75", "75", "out of range"),
        ("scenario.toml", "seed = 0", "seed", "is damaged"),
        ("regret.csv", "slot", "time", "not its header"),
        ("regret.csv", "drrb,0,2,", "drrb,0,two,", "two"),
        ("regret.csv", "drrb,0,2,", "drrb,0,nan,", "not finite"),
        ("regret.csv", "drrb,0,2,", "other,0,2,", "other"),
        ("eliminations.csv", ",c,", ",q,", "'q' is no name"),
        ("eliminations.csv", ",c,", ",", "line . has 3 cells"),
        ("trials.csv", "drrb", "\udcff", "is damaged"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(copy, name, old, new, words):
    text = (copy / name).read_text()
    assert old in text
    (copy / name).write_text(text.replace(old, new, 1), "utf-8", "surrogateescape")
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        write_report(copy)
    assert not (copy / "report.html").exists()


@pytest.mark.parametrize(
    "name", ["summary.json", "instance.json", "regret.csv", "eliminations.csv", "trials.csv"]
)
def test_a_missing_file_is_named(copy, name):
    (copy / name).unlink()
    with pytest.raises(InputError, match=name):
        write_report(copy)


def test_a_page_that_cannot_be_written_leaves_nothing_behind(copy):
    (copy / "report.html").mkdir()
    before = set(copy.iterdir())
    with pytest.raises(RunError, match="cannot write"):
        write_report(copy)
    assert set(copy.iterdir()) == before


def test_the_command_draws_from_a_moved_folder_the_page_that_simulate_left(tmp_path):
    table = shutil.copy(DATA / "ten-arms.csv", tmp_path)
    done = cli("simulate", "--means", table, "--horizon", 50, "--out", "first", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (tmp_path / "ten-arms.csv").unlink()
    page = (tmp_path / "first").rename(tmp_path / "moved") / "report.html"
    first = page.read_bytes()
    page.unlink()
    assert cli("report", "moved", cwd=tmp_path).stdout == "moved/report.html\n"
    assert page.read_bytes() == first and bytes(tmp_path) not in first


def test_a_folder_that_does_not_exist(tmp_path):
    with pytest.raises(InputError, match="there is no such folder"):
        write_report(tmp_path / "nowhere")
