"""Lifts, guardrails and exceptions from a finished log, wherever it is held."""

import json

import numpy as np
import pandas as pd
import pytest
from support import DATA, cli, problem_of, run_mesh, summary_of

from meshbandit._base import InputError
from meshbandit_lab import simulate

SITES, ARMS = ["lima", "oslo", "pune"], ["old", "fast", "fair"]
LAUNCH = {
    "control": "old",
    "metric": ["revenue[event=spend,range=0:100]", "buyers[event=spend,combine=any]"],
    "guardrail": ["errors[minimize,margin=0.04]"],
    "segment": ["device=pc,phone,tv"],
    "weights": "traffic",
}


def counted(**settings):
    (result,) = simulate(replay="once", trials=1, workers=1, **settings).values()
    return result.summary()


def lifts(summary, metric):
    arms = summary["metrics"][metric]["arms"]
    return {arm: each["lift"]["mean"] for arm, each in arms.items() if each["lift"]}


def means_by_pandas(rows, column):
    """Arms are compared within each site, and a site counts as much as it has visitors."""
    by_site = rows.pivot_table(column, "site", "arm")
    return by_site.mul(rows.site.value_counts(normalize=True), axis=0).sum()


def lifts_by_pandas(rows, column, control):
    means = means_by_pandas(rows, column)
    return pytest.approx((means.drop(control) / means[control] - 1).to_dict(), rel=1e-9)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """`fast` sells most and fails most. `fair` beats `old`, except on tv and at pune."""
    random, size = np.random.default_rng(3), 18_000
    site, arm = random.choice(SITES, size, p=[0.45, 0.45, 0.1]), random.choice(ARMS, size)
    device = np.where((site == "lima") & (random.random(size) < 0.2), "tv", "pc")
    device = np.where(random.random(size) < 0.3, "phone", device)
    is_odd, before = (device == "tv") | (site == "pune"), random.random(size).round(3)
    chances = np.select([arm == "fast", arm == "old", is_odd], [0.8, 0.4, 0.1], 0.65)
    rows = pd.DataFrame({"site": site, "arm": arm, "device": device, "before": before})
    rows["spend"] = (100 * before * (random.random(size) < chances)).round(2)
    rows["errors"] = 1 * (random.random(size) < np.where(arm == "fast", 0.1, 0.02))
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    rows.to_csv(path, index=False)
    return path, rows


def test_the_emails_have_the_lifts_that_pandas_gives(shared_data, tmp_path):
    path = shared_data / "customers/emails.csv"
    metrics = "--metric", "spend[range=0:500]", "--metric", "visit", "--metric", "conversion"
    flags = "--control", "none", "--weights", "traffic", "--no-report"
    summary, rows = (
        summary_of("run", "--rewards", path, *metrics, *flags, cwd=tmp_path),
        pd.read_csv(path),
    )
    for metric in ("spend", "visit", "conversion"):
        assert lifts(summary, metric) == lifts_by_pandas(rows, metric, "none")
        pooled = rows.groupby("arm")[metric].mean()
        pooled_lifts = (pooled.drop("none") / pooled["none"] - 1).to_dict()
        assert lifts(summary, metric) == pytest.approx(pooled_lifts, rel=0.01)
        assert summary["metrics"][metric]["arms"]["mens"]["lift"]["low"] > 0


async def test_a_harmful_arm_is_stopped_and_the_best_safe_one_certified(shop, tmp_path):
    path, rows = shop
    summary, simulated = (
        await run_mesh(tmp_path, rewards=path, **LAUNCH),
        counted(rewards=path, **LAUNCH),
    )
    assert (summary["best_arm"], summary["decided"]) == ("fair", True)
    assert (summary["harmful"], {*summary["safe"]}) == ({"fast": "errors"}, {"old", "fair"})
    assert summary["exceptions"] == {"device=tv": "old", "site=pune": "old"}
    assert lifts(summary, "revenue") == lifts_by_pandas(rows, "spend", "old")
    assert lifts(summary, "buyers") == lifts_by_pandas(rows.assign(x=rows.spend > 0), "x", "old")
    errors = {arm: each["mean"] for arm, each in summary["metrics"]["errors"]["arms"].items()}
    assert errors == pytest.approx(means_by_pandas(rows, "errors").to_dict())
    for field in ("metrics", "harmful", "exceptions", "gaps", "eliminated"):
        assert summary[field] == simulated[field]
    assert simulated["wrong_trials"] == 0


@pytest.mark.parametrize("private", [False, True])
async def test_sites_that_hold_their_rows_give_the_same_answer(shop, tmp_path, private):
    settings, own = {**LAUNCH, "covariates": "before"}, {"rewards": shop[0], "feed": "file"}
    names = {"sites": SITES, "arm_names": ARMS, "private": private}
    summary = await run_mesh(tmp_path, lambda site: own, **names, **settings)
    central = counted(rewards=shop[0], **settings)
    for metric in ("revenue", "buyers", "errors"):
        for arm in ("fast", "fair"):
            ours, theirs = (each["metrics"][metric]["arms"][arm] for each in (summary, central))
            assert ours["difference"] == pytest.approx(theirs["difference"])
    assert (summary["best_arm"], summary["decided"]) == ("fair", True)
    assert summary["exceptions"] == {"device=tv": "old"} | ({} if private else {"site=pune": "old"})


def test_a_covariate_narrows_the_interval(shop):
    def width(**more):
        gap = counted(rewards=shop[0], **LAUNCH, **more)["gaps"]["old"]
        return gap["high"] - gap["low"]

    assert width(covariates="before") < 0.95 * width()


def test_an_arm_that_is_not_shown_safe_is_not_certified_and_rules_out_no_other(shop):
    summary = counted(rewards=shop[0], **LAUNCH | {"guardrail": "errors[minimize,margin=0.08]"})
    assert summary["harmful"] == {"fast": "errors"}
    rows = shop[1].query("arm != 'fast'")
    path = shop[0].with_name("two.csv")
    rows.to_csv(path, index=False)
    summary = counted(rewards=path, **LAUNCH | {"guardrail": "errors[minimize,margin=0.003]"})
    assert (summary["best_arm"], summary["decided"], summary["eliminated"]) == ("fair", False, {})
    assert "fair is not yet shown to be within the margin" in summary["held"][0]
    assert summary["more_rows_needed"] > len(rows)


def test_harm_that_only_clipping_hides_holds_the_answer(tmp_path):
    path, rows = tmp_path / "log.csv", ["old,0,10"] * 2_000 + ["new,1,10"] * 1_990
    path.write_text("\n".join(["arm,reward,ms", *rows, *["new,1,5000"] * 10]))
    guardrail = "ms[minimize,range=0:100,margin=5]"
    summary = counted(rewards=path, control="old", guardrail=guardrail, clip=True)
    assert not summary["decided"] and "were clipped" in summary["held"][0]
    assert summary["metrics"]["ms"]["arms"]["new"]["beyond_range"] == pytest.approx(24.5)
    assert not summary["ran_out"]


@pytest.mark.parametrize(("order", "is_held"), [(120, False), (1_000, True)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_a_launch", [True, False])
def test_a_lead_that_only_clipping_gives_holds_the_answer(
    tmp_path, order, is_held, sign, is_a_launch
):
    rows = [f"old,{sign * order}"] * 200 + [f"new,{sign * 50}"] * 800
    rows += ["old,0"] * 1_800 + ["new,0"] * 1_200
    (path := tmp_path / "log.csv").write_text("\n".join(["arm,spend", *rows]))
    metric = "spend[range=0:100]" if sign > 0 else "spend[range=-100:0,minimize]"
    plain = {
        "columns": "arm,spend",
        "range": "0:100" if sign > 0 else "-100:0",
        "minimize": sign < 0,
    }
    settings = {"control": "old", "metric": metric} if is_a_launch else plain
    summary = counted(rewards=path, clip=True, **settings)
    assert (summary["best_arm"], summary["decided"]) == ("new", not is_held)
    assert ("old" in summary["candidates"]) == is_held and not summary["ran_out"]
    assert ["old may be better than new" in each for each in summary["held"]] == [True] * is_held
    assert all("correct them in the log" in each for each in summary["held"])


def baskets(folder, whale):
    """`new` has twice the buyers, with smaller baskets. The others' cells are empty."""
    orders = {"old": [60] * 200 + [whale], "new": [45] * 400}
    rows = [
        f"{site},{arm},{value}"
        for site in SITES
        for arm, values in orders.items()
        for value in (*values, *[""] * (1_000 - len(values)))
    ]
    (path := folder / "log.csv").write_text("\n".join(["site,arm,reward", *rows]))
    return path


def test_the_advice_on_empty_cells_leads_to_the_arm_that_earns_more(tmp_path):
    settings = {"rewards": baskets(tmp_path, 60), "range": "0:100", "control": "old"}
    with pytest.raises(InputError, match="give --missing zero if that means 0"):
        counted(**settings)
    summary = counted(**settings, missing="zero")
    assert (summary["best_arm"], summary["decided"]) == ("new", True)
    assert lifts(summary, "reward") == {"new": pytest.approx(400 * 45 / (201 * 60) - 1)}
    with pytest.raises(InputError, match="outside the range 10:100"):
        counted(**settings | {"range": "10:100"}, missing="zero")


def test_a_run_that_a_wide_range_leaves_undecided_names_one_that_decides(tmp_path):
    flags = ("run", "--rewards", baskets(tmp_path, 2_500), "--missing", "zero")
    refused = cli(*flags, cwd=tmp_path).stderr
    assert "give --range 0:60 and --clip" in refused and "or --range 0:3000, which" in refused
    wide = summary_of(*flags, "--range", "0:3000", cwd=tmp_path)
    assert not wide["decided"] and "values lie within 0:60." in wide["warnings"][-1]
    checked = json.loads(cli("check", *flags[1:], "--range", "0:3000", "--json").stdout)
    assert checked["warnings"][-1] == wide["warnings"][-1]
    narrow = summary_of(*flags, "--range", "0:60", "--clip", cwd=tmp_path)
    assert (narrow["best_arm"], narrow["decided"]) == ("new", True)
    assert not any("wide range" in each for each in narrow["warnings"])


def test_a_verdict_on_a_threshold_names_the_share_that_it_compares(tmp_path):
    flags = ("--rewards", baskets(tmp_path, 60), "--missing", "zero", "--threshold", "1")
    shown = cli("run", *flags, "--no-report", cwd=tmp_path).stdout
    assert "new is shown to beat old on the share with reward at or above 1." in shown


def test_check_names_the_arm_that_a_run_certifies(shop):
    flags = (
        "--control",
        "old",
        "--metric",
        "spend[range=0:100]",
        "--guardrail",
        *LAUNCH["guardrail"],
    )
    text = cli("check", "--rewards", shop[0], *flags, "--weights", "traffic").stdout
    assert "certifies fair. A guardrail rules out fast." in text


def test_counts_have_lifts_and_segments(tmp_path):
    path = tmp_path / "counts.csv"
    rows = "pc,a,1000,10000\npc,b,1500,10000\ntv,a,300,1000\ntv,b,100,1000\n"
    path.write_text("device,arm,successes,trials\n" + rows)
    summary = counted(counts=path, control="a", segment="device=pc,tv")
    assert lifts(summary, "reward") == pytest.approx({"b": 1600 / 1300 - 1})
    assert (summary["best_arm"], summary["exceptions"]) == ("b", {"device=tv": "a"})


def test_some_radios_have_a_better_channel_of_their_own(shared_data):
    path = shared_data / "rewards/grenoble.csv"
    summary, rows = counted(rewards=path), pd.read_csv(path, dtype={"site": str, "arm": str})
    means = rows.pivot_table("reward", "site", "arm")
    assert {"site=5", "site=19", "site=32"} <= summary["exceptions"].keys()
    for place, arm in summary["exceptions"].items():
        own = means.loc[place.removeprefix("site=")]
        assert own[arm] > own[summary["best_arm"]] + 0.1


def test_a_log_that_is_drawn_from_again_takes_no_control():
    with pytest.raises(InputError, match="--replay once"):
        problem_of(counts=DATA / "inputs/unlucky-size.csv", control="a", replay="sample")
