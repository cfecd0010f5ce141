"""Exports of finished tests: each gives its right answer, or a refusal whose advice works."""

import re
import shlex
from random import Random

import numpy as np
import pytest
from faults.invariants import Watcher
from faults.schedules import finish
from faults.world import World
from support import DATA, problem_of

from meshbandit._base import InputError


def problem(arguments, folder=DATA / "inputs"):
    words = shlex.split(arguments)
    settings = dict(zip((word[2:] for word in words[::2]), words[1::2], strict=True))
    settings[words[0][2:]] = folder / words[1]
    return problem_of(**settings)


def counted(arguments, folder=DATA / "inputs"):
    """The table, and the summary of a mesh that counts it, with sites weighted by traffic."""
    found = problem(f"{arguments} --weights traffic", folder)
    return found.table, finish(World(found, Random(0), Watcher()))


def means_in(summary):
    return [each["mean"] for each in summary["estimates"].values()]


def refusal(arguments):
    with pytest.raises(InputError) as caught:
        problem(arguments)
    return str(caught.value)


# The leader if it matters, whether it is certified, and the number of visitors.
ANSWERS = {
    "--counts unlucky-size.csv": ("b", False, 16_000),
    "--counts running-totals.csv --cumulative day": (None, False, 22_284),
    "--counts subtotal-rows.csv --ignore Total": ("b", False, 12_000),
    "--counts ramp-up-daily.csv": ("old", True, 197_752),
    "--rewards repeat-visitors.csv --unit user_id": (None, False, 60),
    "--counts two-metrics.csv --where metric=purchase": ("control", True, 64_000),
    "--counts tiny-site.csv": ("a", True, 160_005),
    "--counts srm-lost-visitors.csv": ("redirect", True, 63_160),
    "--counts one-thin-cell.csv": ("a", True, 160_906),
    "--counts no-site-counts.csv": ("test", True, 40_100),
    "--counts no-site-counts.csv --columns variant,conversions,visitors": ("test", True, 40_100),
    "--rewards yes-no.csv": (None, False, 40),
    "--counts total-under-date.csv --ignore Total": ("b", True, 3_810),
    "--counts long-tail-sites.csv --missing skip-sites": ("b", True, 24_030),
    "--counts late-conversions.csv": ("b", True, 3_595),
    "--rewards money-symbols.csv --range -25:60": ("b", False, 6),
}


@pytest.mark.parametrize("arguments", ANSWERS)
def test_the_whole_log_gives_the_right_answer(arguments):
    leader, is_certified, visitors = ANSWERS[arguments]
    table, summary = counted(arguments)
    assert (summary["decided"], summary["requests"]) == (is_certified, visitors)
    assert leader in (None, summary["best_arm"])
    low, high = summary["range"]
    own = np.average(table.means, 0, table.sizes.sum(axis=1))
    assert means_in(summary) == pytest.approx(low + (high - low) * own)
    assert summary["sizes_differ"] == any(name in arguments for name in ("srm", "ramp-up"))


@pytest.mark.parametrize(
    ("arguments", "means"),
    [
        ("--counts unlucky-size.csv", [0.2, 0.21]),
        ("--counts ramp-up-daily.csv", [0.0553, 0.0498]),
        ("--counts late-conversions.csv", [98 / 1_780, 154 / 1_815]),
    ],
)
def test_the_means_are_the_tables_own(arguments, means):
    assert means_in(counted(arguments)[1]) == pytest.approx(means, abs=5e-5)


@pytest.mark.parametrize(
    ("arguments", "column", "advice"),
    [
        ("--counts running-totals.csv", "day", "--cumulative day"),
        ("--counts subtotal-rows.csv", "device", "--ignore Total"),
        ("--rewards repeat-visitors.csv", "user_id", "--unit user_id"),
        ("--counts two-metrics.csv", "metric", "--where metric=purchase"),
        ("--means means-weight-column.csv", "weight", "--ignore weight"),
        ("--counts total-under-date.csv", "line 6", "--ignore Total"),
        ("--counts long-tail-sites.csv", "AD", "--missing skip-sites"),
        ("--topology edges-commas-and-spaces.txt", "Bern,CH", "--delimiter space"),
    ],
)
def test_a_refusal_names_the_column_and_all_its_advice_works(arguments, column, advice):
    message = refusal(arguments)
    assert column in message and advice in message
    for flag in re.findall(r"--(?!ignore, )[a-z]+ (?:'[^']*'|[\w=-]+)", message):
        problem(f"{arguments} {flag}")


@pytest.mark.parametrize(
    ("arguments", "mean"),
    [
        ("--means means-weight-column.csv --ignore weight", 0.06),
        ("--means percent-cells.xlsx --range 0:100", 65),
        ("--means percent-cells.xlsx", 0.65),
        ("--means hidden-column.xlsx", 0.65),
    ],
)
def test_green_is_best(arguments, mean):
    found = problem(arguments)
    means = found.scale.from_unit(found.global_means)
    assert (found.arms, means[1]) == (("red", "green"), pytest.approx(mean))


def test_formulas_that_were_never_calculated_are_refused():
    assert re.search(
        "row 2, column 'green'.* no result", refusal("--means uncalculated-formulas.xlsx")
    )


def test_graphs_that_were_misread():
    spaced = problem("--topology edges-commas-and-spaces.txt --delimiter space").graph
    assert spaced.sites == ("Bern,CH", "Graz,AT", "Gent,BE")
    dotted = problem("--topology semicolons.dot").graph
    assert (dotted.sites, len(dotted.edges)) == (("a", "b", "-1"), 3)


def test_a_file_of_weights_may_list_the_sites_that_are_skipped(tmp_path):
    (tmp_path / "w.csv").write_text("site,weight\nUS,4\nDE,1\nAD,1\n")
    found = problem(f"--counts long-tail-sites.csv --missing skip-sites --weights {tmp_path}/w.csv")
    assert found.weights.relative_weights.tolist() == [1, 0.25]


def test_a_retailers_running_totals(shared_data):
    arguments, folder = "--counts asos_5ca6d6_long.csv", shared_data / "real"
    with pytest.raises(InputError, match="--cumulative day"):
        problem(arguments, folder)
    assert not counted(f"{arguments} --cumulative day", folder)[1]["decided"]
