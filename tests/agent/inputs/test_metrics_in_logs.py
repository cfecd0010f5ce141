"""Metrics, covariates and segments as columns of a log."""

import re
from functools import reduce

import numpy as np
import pytest

from meshbandit._base import InputError
from meshbandit._config import Launch, Margin, Metric, Scale, Segment
from meshbandit._inputs.tables import TableOptions, read_counts, read_rewards
from meshbandit._inputs.tables.grouping import grouped
from meshbandit._inputs.tables.metrics import combined
from meshbandit._stats import SiteLog

SPEND = Metric("revenue", "spend", Scale(0, 100))
ERRORS = Metric("errors", "errors", Scale(minimize=True), "any", margin=Margin(0.1))
EVENTS = (
    "arm,user,device,spend,errors\n"
    "a,1,pc,,1\na,1,tv,60.10,\na,1,pc,30.20,2\na,1,pc,-60.10,\na,2,tv,,\n"
    "b,3,pc,0.3,0\nb,3,pc,-0.1,\nb,3,pc,-0.2,\nb,4,tv,80,NA\n"
)


def read(path, *metrics, covariates=(), segments=(), site=None, reader=read_rewards, **options):
    launch = Launch(metrics, 0, covariates, tuple(Segment(*each.split("=")) for each in segments))
    return reader(path, metrics[0].scale, TableOptions(launch=launch, **options), site=site)


def means(table, *metrics):
    log = table.strata[0].log
    return [
        metric.scale.from_unit(each.means(0)[0]).round(9).tolist()
        for metric, each in zip(metrics, log.metrics, strict=True)
    ]


@pytest.mark.parametrize("combine", ["sum", "max", "first", "any"])
def test_rows_are_combined_as_live_events_are(combine):
    random, metric = np.random.default_rng(0), Metric("m", "m", Scale(), combine)
    visitors = grouped(random.integers(100, size=300))
    values = random.choice([np.nan, -2.0, -1.0, 0.0, 3.0, 5.0], 300)
    events = (values[(visitors.of_rows == at) & ~np.isnan(values)] for at in range(visitors.number))
    live = [reduce(metric.combined, each, None) or 0.0 for each in events]
    assert combined(values, combine, visitors).tolist() == live


def test_orders_add_up_refunds_subtract_and_an_empty_cell_is_no_event(file):
    table = read(file(EVENTS), SPEND, ERRORS, unit="user", segments=["device=pc"])
    assert means(table, SPEND, ERRORS) == [[15.1, 40.0], [0.5, 0.0]]
    assert table.strata[0].log.segments[0].sums.round(9).tolist() == [[0.302, 0.0]]
    assert "'spend' has no value in 2 rows, the first at line 2" in table.reading.warnings[0]
    assert "segments from 'device' (2 visitors in none)" in str(table.reading)


def test_rows_that_lack_a_value_are_left_out_only_on_request(file):
    path = file("arm,spend\na,10\na,\nb,20\nb,null\n")
    assert means(read(path, SPEND), SPEND) == [[5, 10]]
    assert means(read(path, SPEND, missing="skip"), SPEND) == [[10, 20]]


def test_a_reward_beside_a_guardrail_is_still_a_mean_and_may_not_be_missing(file):
    reward, text = Metric.of_reward(Scale()), "arm,id,reward,errors\na,1,1,\na,1,0,1\nb,2,1,0\n"
    assert means(read(file(text), reward, ERRORS, unit="id"), reward, ERRORS) == [[0.5, 1], [1, 0]]
    with pytest.raises(InputError, match="line 5, column 'reward': the reward is missing"):
        read(file(text + "b,3,,0\n"), reward, ERRORS)


def test_each_column_has_its_own_unit_and_the_file_one_decimal_mark(file):
    share = Metric("share", "share", Scale())
    path = file("Shop;Variant;Spend;Share\nx;a;12,50 €;25%\nx;b;1,500 €;0,5\n")
    table = read(path, SPEND, share, columns=("shop", "variant"))
    assert means(table, SPEND, share) == [[12.5, 1.5], [0.25, 0.5]]
    with pytest.raises(InputError, match="is ambiguous"):
        read(file('arm,share,spend\na,0.5,"1,500"\nb,0.5,2\n'), share, SPEND)


def test_a_word_for_success_is_about_the_deciding_metric(file):
    won, path = Metric("won", "end", Scale()), file("arm,end,spend\na,won,5\nb,lost,7\n")
    assert means(read(path, won, SPEND, success="won"), won, SPEND) == [[1, 0], [5, 7]]


def test_what_clipping_takes_off_is_kept_and_travels(file):
    table = read(file("arm,spend\na,-10\na,50\nb,300\nb,100\n"), SPEND, clip=True)
    log = SiteLog.unpack(table.played("whole").values.reshape(2, -1))
    assert log.metrics[0].sums.tolist() == [[0.5, 2]]
    assert log.excess.tolist() == [[[0, 1], [0.05, 0]]]


@pytest.mark.parametrize("place", range(8))
@pytest.mark.parametrize("value", [-1, 1e6, np.nan])
def test_numbers_that_no_log_packs_to_are_refused(file, place, value):
    packed = read(file("arm,spend\na,10\nb,20\n"), SPEND).strata[0].log.pack()
    packed[0, place] = value
    if value == 1e6 and place in (3, 4, 5):  # An excess, or visitors.
        assert SiteLog.unpack(packed).pack().tolist() == packed.tolist()
    else:
        with pytest.raises(ValueError, match=r"log|visitors"):
            SiteLog.unpack(packed)


REFUSALS = [
    ("arm,spent\na,1\nb,2\n", {}, "no column feeds the metric revenue, as none is called 'spend'"),
    ("arm,spend,spend\na,1,1\nb,2,2\n", {}, "2 columns are called 'spend'"),
    ("variant,spend\na,1\nb,2\n", {}, "name yours with --columns SITE,ARM, or ARM"),
    (EVENTS, {"columns": ("arm", "spend")}, "is taken for that of the sites or arms"),
    (EVENTS, {"columns": ("device", "arm", "spend")}, "each --metric names its own column"),
    (EVENTS, {}, "line 5: the metric revenue is -60.1, which is outside the range 0:100 (3 values"),
    (EVENTS, {}, "give range=-70:100 in its brackets"),
    (
        EVENTS + "b,4,tv,41,\n",
        {"unit": "user"},
        "line 10: the metric revenue is 121 for this row's",
    ),
    ("arm,spend\nb,1\nb,lots\na,2\n", {}, "line 3, column 'spend': 'lots' is not a number"),
    (EVENTS, {"unit": "user", "covariates": ("age",)}, "--covariates must name one of them"),
    (EVENTS, {"unit": "user", "covariates": ("spend",)}, "'spend', which holds the rewards"),
    (EVENTS, {"unit": "user", "covariates": ("device",)}, "give --strata device"),
    (EVENTS, {"segments": ["os=mac"]}, "--segment must name one of them"),
    (EVENTS, {"unit": "user", "segments": ["device=pcs"]}, "no row has 'pcs' in the column"),
    (EVENTS + "b,5,PC,1,\n", {"segments": ["device=pc"]}, "--keep PC"),
    ("arm,successes,trials\na,1,2\nb,1,2\n", {"reader": read_counts}, "no column of a table of"),
]


@pytest.mark.parametrize(("text", "options", "message"), REFUSALS)
def test_refusals_name_the_cause(file, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(file(text), SPEND, **options)


def test_a_table_with_a_column_for_each_arm_feeds_no_guardrail(file):
    with pytest.raises(InputError, match="a column for each arm feeds errors"):
        read(file("site,a,b\nx,0,1\nx,1,1\n"), Metric.of_reward(Scale()), ERRORS)


def test_counts_that_mix_a_segment_with_others_are_refused(file):
    path = file("day,device,arm,successes,trials\n1,pc,a,1,9\n1,tv,a,2,8\n1,pc,b,3,7\n1,tv,b,1,6\n")
    with pytest.raises(InputError, match="Name 'device' in --strata"):
        read(
            path,
            Metric.of_reward(Scale()),
            segments=["device=tv"],
            reader=read_counts,
            strata=("day",),
        )


def test_a_site_may_lack_a_segment(file):
    table = read(file(EVENTS), SPEND, unit="user", segments=["device=car"], site="x")
    assert table.strata[0].log.segments[0].total_count == 0
    assert "no row has 'car'" in table.reading.warnings[-1]


def with_covariate(file, cells):
    rows = (f"{'ab'[at % 2]},{at % 97 + 0.5},{cell}\n" for at, cell in enumerate(cells))
    return read(file("arm,spend,x\n" + "".join(rows)), SPEND, covariates=("x",))


def test_odd_values_of_a_covariate_are_counted_and_their_rows_still_count(file):
    cells = np.random.default_rng(0).random(2_000).astype(str).tolist()
    cells[5:11] = "", "NA", "unknown", "inf", "1e300", "$5"
    table = with_covariate(file, cells)
    assert "missing or no number for 4 visitors, the first at line 7" in table.reading.warnings[0]
    assert (table.sizes.sum(), table.reading.skipped) == (
        1_997,
        ["3 visitors at the cuts of the covariates"],
    )
    assert table.strata[0].moments.counts.sum(axis=1).round(-1).tolist() == [500] * 4


def test_a_covariate_that_depends_on_the_arm_is_refused(file):
    with pytest.raises(InputError, match="'x' differs between the arms beyond chance"):
        with_covariate(file, [f"{at}.5" if at % 2 else "" for at in range(2_000)])


def test_a_log_that_is_too_small_for_its_covariate_is_counted_without(file):
    table = with_covariate(file, np.arange(700) + 0.5)
    assert table.sizes.sum() == 700 and "the covariates save nothing" in table.reading.warnings[0]
