"""`meshbandit reproduce`. The default suite plays every experiment, but for very few slots."""

import csv

import pytest
from matplotlib.image import imread
from support import cli

from meshbandit import InputError
from meshbandit_lab import simulate
from meshbandit_lab._paper import figures as figures_module
from meshbandit_lab._paper.plan import FULL, Size, charts

FIGURES = [f"figure-{name}" for name in ("1a", "1a-long", "1b", "1c", "1d", "1d-complete", "2")]
FILES = {"measurements.csv", *(f"{name}.{kind}" for name in FIGURES for kind in ("csv", "png"))}
POLICIES = ["drrb", "gossip-ucb", "dis-ucb (reconstruction)"]


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    out, progress = tmp_path_factory.mktemp("figures") / "new", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures_module, "QUICK", Size(trials=3, horizon=60))
        figures_module.reproduce(
            out, quick=True, workers=1, on_progress=lambda *step: progress.append(step)
        )
    return out, progress


def table(out, name):
    with (out / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def test_every_figure_is_a_picture_with_its_data(reproduced):
    out, _ = reproduced
    assert {path.name for path in out.iterdir()} == FILES
    for name in FIGURES:
        assert imread(out / f"{name}.png").std() > 0
        labels = list(dict.fromkeys(row["policy"] for row in table(out, name)))
        assert labels == POLICIES + ["dpe2", "dpe2, worst agent"] * (name == "figure-2")


@pytest.mark.parametrize(
    ("figure", "column", "value", "settings"),
    [
        ("1a", "slot", "60", {}),
        ("1a-long", "slot", "600", {"horizon": 600}),
        ("1c", "arms", "14", {"arms": 14}),
        ("1d", "agents", "17", {"agents": 17}),
        ("1d-complete", "agents", "17", {"agents": 17, "topology": "complete"}),
        ("2", "slot", "60", {"heterogeneity": 0}),
    ],
)
def test_a_point_is_what_simulate_gives(reproduced, figure, column, value, settings):
    rows = table(reproduced[0], f"figure-{figure}")
    (row,) = (each for each in rows if (each["policy"], each[column]) == (POLICIES[2], value))
    result = simulate(policy=["dis-ucb"], **{"trials": 3, "horizon": 60, **settings})["dis-ucb"]
    summary = result.summary()
    assert [float(row["mean"]), float(row["sd"])] == pytest.approx(
        [part["regret"]["individual_mean"] for part in (summary, summary["sd"])], abs=1e-4
    )


def test_group_regret_is_the_sum_over_the_eight_agents(reproduced):
    individual, group = (table(reproduced[0], name) for name in ("figure-1a", "figure-1b"))
    assert [float(row["mean"]) for row in group] == pytest.approx(
        [8 * float(row["mean"]) for row in individual], abs=1e-3
    )


def test_drrb_mixes_as_on_the_papers_ring(reproduced):
    row = table(reproduced[0], "measurements")[0]
    assert (row["agents"], row["arms"], row["topology"]) == ("8", "10", "ring:4")
    assert row["policy"].startswith("drrb") and round(float(row["lambda2"]), 4) == 0.5713


def test_the_full_version_has_the_papers_sizes():
    planned = {chart.name: chart.cases for chart in charts(FULL)}
    assert {case.trials for cases in planned.values() for case in cases} == {50}
    assert {case.horizon for case in planned["figure-1a"]} == {10_000}
    assert {case.horizon for case in planned["figure-1a-long"]} == {100_000}
    assert {case.arms for case in planned["figure-1c"]} == {8, 10, 12, 14, 16}
    assert {case.agents for case in planned["figure-1d"]} == {5, 8, 11, 14, 17, 20}


def test_progress_rises_to_its_total(reproduced):
    steps = [(done, total) for text, done, total in reproduced[1] if text == "simulating"]
    assert steps == sorted(steps) and steps[0][0] == 0 and steps[-1][0] == steps[-1][1] > 0


@pytest.mark.parametrize("name", ["figure-1d.png", "figure-2.csv", "measurements.csv"])
def test_a_folder_that_holds_figures_is_refused_before_any_work(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"already holds figures \\({name}\\)"):
        figures_module.reproduce(
            tmp_path, quick=False, on_progress=lambda *_: pytest.fail("it began")
        )
    assert (tmp_path / name).read_text() == "mine"


def test_the_command_passes_on_its_workers(tmp_path):
    done = cli("reproduce", "--out", tmp_path, "--workers", 0)
    assert done.returncode == 2 and "--workers must be 1 or more" in done.stderr


def test_a_file_in_place_of_the_folder_is_bad_input(tmp_path):
    (tmp_path / "out").write_text("mine")
    done = cli("reproduce", "--quick", "--out", "out", cwd=tmp_path)
    assert done.returncode == 2 and done.stderr.startswith("error: cannot make")


@pytest.mark.system
def test_the_quick_version_from_the_command_line(tmp_path):
    done = cli("reproduce", "--quick", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == FILES
    drrb = [row for row in table(tmp_path / "out", "measurements") if row["theorem_1"]]
    assert drrb and all(float(row["regret"]) < float(row["theorem_1"]) for row in drrb)
