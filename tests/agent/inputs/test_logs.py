"""Logs and counts: strata, units and running totals, and rows that are not separate visitors."""

import re
import shlex
import subprocess
import sys
from itertools import product

import numpy as np
import openpyxl
import pytest

from meshbandit._base import InputError
from meshbandit._config import AGENT_FLAGS, SiteSettings
from meshbandit._config.scale import Scale
from meshbandit._inputs.tables import TableOptions, read_counts, read_means, read_rewards

UNIT = Scale()
CELLS = list(product(("north", "south"), "ab"))
DATES = [f"2026-03-{day:02}" for day in range(1, 29)]
US_DATES = [f"3/{day}/2026" for day in range(1, 29)]
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def options(flags=""):
    words = shlex.split(flags)
    given = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        value = AGENT_FLAGS[flag[2:]].convert(value, flag)
        given[flag[2:]] = given.get("where", []) + value if flag == "--where" else value
    return TableOptions.of(SiteSettings(**given))


def advice(read, path, flags=""):
    """The flags that a refusal offers, as they would be typed."""
    with pytest.raises(InputError) as caught:
        read(path, UNIT, options(flags))
    return re.findall(r"--[a-z]+ (?:'[^']*'|[\w=,-]*\w)", str(caught.value))


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""])


def drawn(sizes, seed=0, rates=0.1, *, exact=False):
    """Visitors and conversions by cell and period."""
    random = np.random.default_rng(seed)
    visitors = np.tile(sizes, (len(CELLS), 1))
    visitors = visitors if exact else random.poisson(visitors)
    return np.stack((visitors, random.binomial(visitors, rates)), axis=-1)


def counts(labels, numbers, step=1):
    rows = [
        (x, *cell, *numbers[c, at]) for at, x in enumerate(labels) for c, cell in enumerate(CELLS)
    ]
    return lines("part,site,variant,visitors,conversions", rows[::step])


ORDINARY = {
    "four weeks": (DATES, [300] * 28, {}),
    "three days that grow": (DATES[:3], [900, 1_100, 1_300], {}),
    "two days, the first of them half": (DATES[:2], [500, 1_000], {}),
    "a planned number each day": (DATES[:5], [1_000] * 5, {"exact": True}),
    "the same, by day number": ([1, 2, 3], [1_000] * 3, {"exact": True}),
    "the same, by weekday": (WEEKDAYS, [1_000] * 7, {"exact": True}),
    "devices in order of size": (["tablet", "desktop", "phone"], [200, 2_000, 5_000], {}),
    "a half and two quarters": (["phone", "desktop", "tablet"], [4_000, 2_000, 2_000], {}),
    "a handful a day": (DATES, [3] * 28, {}),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_counts_are_read_and_stratified(file, kind):
    labels, sizes, how = ORDINARY[kind]
    for seed in range(20):
        numbers = drawn(sizes, seed, **how)
        table = read_counts(file(counts(labels, numbers)), UNIT)
        shared = numbers[:2, :, 0].all(axis=0)
        assert table.strata[0].names == tuple(f"part={x}" for x in np.array(labels)[shared])
        assert table.strata[0].moments.sums.tolist() == numbers[:2, shared, 1].T.tolist()


@pytest.mark.parametrize(
    ("labels", "step", "start"),
    [
        (DATES, 1, 0),
        (DATES, -1, 0),
        (US_DATES, -1, 0),
        (range(1, 4), 1, 0),
        (WEEKDAYS, 1, 0),
        ([f"week {n}" for n in range(1, 5)], 1, 0),
        (DATES[:7], 1, 20_000),
    ],
)
def test_running_totals_are_refused_until_a_flag_says_what_they_are(file, labels, step, start):
    totals = drawn([start + 500] + [500] * (len(labels) - 1)).cumsum(axis=1)
    path = file(counts(labels, totals, step))
    assert advice(read_counts, path) == ["--cumulative part", "--keep part"]
    assert "--cumulative part" in advice(read_counts, path, "--strata part")
    table = read_counts(path, UNIT, options("--cumulative part"))
    assert table.sizes.ravel()[::step].tolist() == totals[:, -1, 0].tolist()
    assert table.means.ravel()[::step] == pytest.approx(totals[:, -1, 1] / totals[:, -1, 0])
    assert read_counts(path, UNIT, options("--keep part")).sizes.sum() == totals[..., 0].sum()


def test_running_totals_with_times_of_their_own_or_with_none(file):
    totals = drawn([500] * 9).cumsum(axis=1)
    rows = [
        (f"{DATES[at]} 0{c}:00", *CELLS[c], *totals[c, at]) for at in range(9) for c in range(4)
    ]
    path = file(lines("at,site,variant,visitors,conversions", rows))
    flag = advice(read_counts, path)[0]
    assert read_counts(path, UNIT, options(flag)).sizes.sum() == totals[:, -1, 0].sum()
    path = file(lines("site,variant,visitors,conversions", [row[1:] for row in rows]))
    assert advice(read_counts, path) == ["--keep visitors"]
    assert read_counts(path, UNIT, options("--keep visitors")).sizes.sum() == totals[..., 0].sum()


def test_daily_counts_are_not_taken_as_running_totals_on_request(file):
    with pytest.raises(InputError, match="drop --cumulative"):
        read_counts(file(counts(DATES, drawn([300] * 28))), UNIT, options("--cumulative part"))


def test_running_totals_of_a_ramp_up_are_compared_day_by_day(file):
    rows = [(1, "a", 9_000, 270), (1, "b", 1_000, 27), (2, "a", 14_000, 670), (2, "b", 6_000, 387)]
    path = file(lines("day,variant,visitors,conversions", rows))
    table = read_counts(path, UNIT, options("--cumulative day"))
    assert table.means[0] == pytest.approx([0.055, 0.0495])


@pytest.mark.parametrize("name", ["合計", "", "north", "0", "all, together"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_stratum_that_is_the_sum_of_the_others_is_refused_whatever_its_name(file, name, place):
    parts, labels = drawn([900, 400, 150]), ["phone", "desktop", "tablet"]
    labels.insert(place, f'"{name}"')
    path = file(counts(labels, np.insert(parts, place, parts.sum(axis=1), axis=1)))
    ignore, keep = advice(read_counts, path)
    assert read_counts(path, UNIT, options(ignore)).sizes.sum() == parts[..., 0].sum()
    assert read_counts(path, UNIT, options(keep)).sizes.sum() == 2 * parts[..., 0].sum()


def test_weekly_totals_among_days_are_refused(file):
    days = drawn([300] * 14)
    weeks = np.insert(days, [7, 14], days.reshape(4, 2, 7, 2).sum(axis=2), axis=1)
    path = file(counts([*DATES[:7], "W1", *DATES[7:14], "W2"], weeks))
    assert advice(read_counts, path)[0] == "--ignore W1,W2"
    assert read_counts(path, UNIT, options("--ignore W1,W2")).sizes.sum() == days[..., 0].sum()


def test_an_arm_that_is_the_sum_of_the_others_is_refused(file):
    path = file("variant,visitors,conversions\na,1000,50\nb,1100,70\nΣ,2100,120\n")
    assert read_counts(path, UNIT, options(advice(read_counts, path)[0])).arms == ("a", "b")


@pytest.mark.parametrize(("usual", "slip"), [("1", "１"), ("phone", "Phone"), ("a b", "a  b")])
@pytest.mark.parametrize(
    ("read", "flags"),
    [
        (read_counts, ""),
        (read_counts, "--strata part"),
        (read_rewards, "--columns arm,successes --strata part"),
        (read_counts, "--where 'part={}'"),
    ],
)
def test_a_slip_in_a_value_that_groups_rows_is_refused(file, read, flags, usual, slip):
    rows = [(x, arm, 1, n) for n, x in enumerate([usual, "2"], 5) for arm in "ab"]
    rows.append((slip, "a", 0, 9))
    path, flags = file(lines("part,arm,successes,trials", rows)), flags.format(usual)
    flags += " --ignore trials" if read is read_rewards else ""
    with pytest.raises(InputError, match=r"line 6.* differ only in letter case, width or spacing"):
        read(path, UNIT, options(flags))
    keep = advice(read, path, flags)[-1]
    assert read(path, UNIT, options(f"{flags} {keep}")).arms == ("a", "b")


def test_a_slip_does_not_hide_a_column_of_days(file):
    text = file("late-conversions.csv").read_text().replace("\n1,", "\n１,", 1)
    with pytest.raises(InputError, match=r"the 'day' values '1' \(line 3\) and '１' differ"):
        read_counts(file(text), UNIT)


def test_full_width_digits_are_read_as_numbers(file):
    table = read_rewards(file("site,arm,reward\nn,a,０．２５\nn,a,５０％\nn,a,1\n"), UNIT)
    assert table.values.tolist() == [0.25, 0.5, 1]


def test_a_table_that_was_pasted_twice_is_refused(file):
    path = file("variant,visitors,conversions\n" + "a,1003,50\nb,998,60\n" * 2)
    (keep,) = advice(read_counts, path)
    assert read_counts(path, UNIT, options(keep)).sizes.tolist() == [[2_006, 1_996]]


def test_a_region_among_its_sites_is_refused(file):
    sites = {"US": (900, 80), "FR": (300, 20), "DE": (400, 50), "EU": (700, 70), "JP": (90, 9)}
    rows = [(site, arm, *numbers) for site, numbers in sites.items() for arm in "ab"]
    path = file(lines("site,variant,visitors,conversions", rows))
    assert advice(read_counts, path) == ["--ignore EU", "--keep EU"]


@pytest.mark.parametrize("labels", [["cart", "order"], [1, 7], ["retained_1", "retained_7"]])
@pytest.mark.parametrize("exact", [True, False])
def test_the_same_visitors_under_each_metric_are_refused(file, labels, exact):
    numbers = drawn([5_000] * 2, rates=[0.4, 0.1], exact=True)
    if not exact:
        numbers[..., 0] += np.array([[3], [-41], [17], [8]])
    path = file(counts(labels, numbers))
    where, keep = advice(read_counts, path)
    assert read_counts(path, UNIT, options(where)).sizes.sum() == numbers[:, 0, 0].sum()
    assert read_counts(path, UNIT, options(keep)).sizes.sum() == numbers[..., 0].sum()


def test_columns_that_arms_do_not_share_are_no_strata(file):
    numbers = drawn([300] * 14)
    rows = [
        (4 * at + c, WEEKDAYS[at % 7], f"{k / n:.1%}", DATES[at], *CELLS[c], n, k)
        for at in range(14)
        for c, (n, k) in enumerate(numbers[:, at])
    ]
    table = read_counts(file(lines("row,weekday,rate,date,site,arm,trials,successes", rows)), UNIT)
    assert table.reading.columns["strata"] == "'date'"
    assert table.reading.left_out == ["row", "weekday", "rate"]


def test_days_on_which_an_arm_did_not_run_are_left_out(file):
    rows = [(day, "a", 1_000 + day, 20) for day in range(1, 9)] + [
        (9, "a", 500, 50),
        (9, "b", 500, 40),
    ]
    path = file(lines("day,variant,visitors,conversions", rows))
    table = read_counts(path, UNIT)
    assert (table.sites, table.means.tolist()) == (("all",), [[0.1, 0.08]])
    assert "8,036 visitors in strata that lack an arm" in table.reading.warnings[0]
    assert read_counts(path, UNIT, options("--ignore day")).sizes.tolist() == [[8_536, 500]]


def test_arms_that_never_ran_on_the_same_day_are_refused(file):
    rows = [(DATES[at], "x", "ab"[at // 2], 100 - at, 9) for at in range(4)]
    rows += [(DATES[0], "y", arm, 100, 9) for arm in "ab"]
    path = file(lines("date,site,variant,visitors,conversions", rows))
    skip, pool = advice(read_counts, path)
    assert read_counts(path, UNIT, options(skip)).sites == ("y",)
    assert read_counts(path, UNIT, options(pool)).sites == ("x", "y")


@pytest.mark.parametrize("step", [1, -1])
def test_late_successes_after_a_ramp_up_go_to_the_latest_visitors(file, step):
    days = [((9_000, 270), (1_000, 27)), ((5_000, 350), (5_000, 320)), ((0, 50), (0, 40))]
    rows = [
        (day, arm, *x) for day, both in enumerate(days) for arm, x in zip("ab", both, strict=True)
    ]
    table = read_counts(file(lines("day,variant,visitors,conversions", rows[::step])), UNIT)
    assert table.means[0, ::step] == pytest.approx([0.055, 0.0495])
    assert "came late" in table.reading.warnings[0]


def test_a_slip_is_not_taken_for_late_successes(file):
    rows = [(1, "a", 9_000, 270), (2, "a", 40, 500), (1, "b", 9_000, 270), (2, "b", 500, 40)]
    with pytest.raises(InputError, match="line 3: 500 successes in 40 trials"):
        read_counts(file(lines("day,variant,visitors,conversions", rows)), UNIT)


def visits(users, rows=600, seed=0):
    random = np.random.default_rng(seed)
    return [
        (u, "xy"[u % 2], "ab"[u // 2 % 2], random.integers(2))
        for u in random.integers(users, size=rows)
    ]


@pytest.mark.parametrize("users", [40, 5_000])
@pytest.mark.parametrize("spelled", ["{}", "u-{:x}"])
def test_an_id_that_repeats_and_keeps_its_arm_is_refused(file, users, spelled):
    rows = visits(users)
    path = file(lines("who,site,arm,reward", [(spelled.format(u), *rest) for u, *rest in rows]))
    unit, keep = advice(read_rewards, path)
    table = read_rewards(path, UNIT, options(unit))
    means = [np.mean([row[3] for row in rows if row[0] == u]) for u in {row[0] for row in rows}]
    assert sorted(table.values) == pytest.approx(sorted(means))
    assert sum(site.moments.squares.sum() for site in table.strata) == pytest.approx(
        np.square(means).sum()
    )
    assert read_rewards(path, UNIT, options(keep)).sizes.sum() == len(rows)


def test_a_visitor_with_two_arms_is_refused_or_left_out(file):
    path = file(lines("who,site,arm,reward", [*visits(40), (0, "x", "b", 1), ("", "x", "a", 1)]))
    assert advice(read_rewards, path)[0] == "--unit who"
    assert advice(read_rewards, path, "--unit who") == ["--missing skip"]
    assert read_rewards(path, UNIT, options("--unit who --missing skip")).sizes.sum() == 39


def test_ordinary_columns_of_a_log_are_no_ids(file):
    random = np.random.default_rng(0)
    rows = [
        (n, DATES[n // 100], random.integers(18, 80), f"ad-{arm}{n % 3}", "", site, arm, reward)
        for n, (_, site, arm, reward) in enumerate(visits(10**9, 2_000))
    ]
    path = file(lines("order,date,age,creative,coupon,site,arm,reward", rows))
    assert read_rewards(path, UNIT).sizes.sum() == 2_000


def test_a_log_of_a_ramp_up_needs_its_strata(file):
    cells = [(0, "old", 900, 27), (0, "new", 100, 2), (1, "old", 500, 40), (1, "new", 500, 35)]
    rows = [(DATES[day], arm, int(row < k)) for day, arm, n, k in cells for row in range(n)]
    path = file(lines("date,arm,reward", rows))
    strata, keep = advice(read_rewards, path)
    table = read_rewards(path, UNIT, options(strata))
    assert table.means[0] == pytest.approx([0.055, 0.045])
    assert table.strata[0].moments.counts.tolist() == [[900, 100], [500, 500]]
    assert read_rewards(path, UNIT, options(keep)).means.argmax() == 1


LOG = "site,arm,os,won\nn,a,ios,Won\nn,b,ios,lost\nn,a,web,\nn,b,web,won\nn,a,b,won\nn,c,ios,won\n"


@pytest.mark.parametrize(
    ("flags", "sizes", "means"),
    [
        ("--ignore c", [3, 2], [2 / 3, 0.5]),
        ("--ignore b", [3, 1], [2 / 3, 1]),
        ("--ignore c,os=b", [2, 2], [0.5, 0.5]),
        ("--ignore c,web", [2, 1], [1, 0]),
        ("--where os=web", [1, 1], [0, 1]),
        ("--where os=web --where os=b", [2, 1], [0.5, 1]),
        ("--where os=ios --where arm=a --where arm=b", [1, 1], [1, 0]),
    ],
)
def test_rows_are_chosen_and_words_are_outcomes(file, flags, sizes, means):
    table = read_rewards(file(LOG), UNIT, options(f"--columns arm,won --success won {flags}"))
    assert (table.sizes.tolist(), table.means.tolist()) == ([sizes], [means])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--success WORD"),
        ("--success wonn", "did you mean 'won'"),
        ("--success won --where os=iso", "did you mean 'ios'"),
        ("--success won --where os", "COLUMN=VALUE"),
        ("--success won --strata day", "no column 'day'"),
        ("--success won --strata arm", "the column of the arms"),
        ("--success won --unit won", "holds the rewards"),
        ("--cumulative os", "--counts"),
        ("--delimiter comma", "one character"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused(file, flags, cause):
    with pytest.raises(InputError, match=cause):
        read_rewards(file(LOG), UNIT, options(f"--columns site,arm,won {flags}"))


@pytest.mark.parametrize(
    "note", ["Source: the shop's own count", "\nMay, June, July, and August", "* est."]
)
@pytest.mark.parametrize(
    ("read", "table"),
    [
        (read_rewards, "site,arm,reward\n" + "n,a,0.5\nn,b,1\n" * 300),
        (read_counts, "site,arm,successes,trials\nn,a,1,2\nn,b,2,2\n"),
        (read_means, "site,a,b\nn,0.5,1\n"),
    ],
    ids=["rewards", "counts", "means"],
)
def test_a_note_under_the_table_is_left_out(file, read, table, note):
    found = read(file(f"{table}{note}\n"), UNIT)
    assert found.means.tolist() == [[0.5, 1]] and "1 note under the table" in str(found.reading)


def test_a_last_site_with_no_numbers_is_no_note(file):
    path = file("site,a,b\nn,0.5,1\nNew York,,\n")
    assert advice(read_means, path)[-1] == "--missing skip-sites"
    assert read_means(path, UNIT, options("--missing skip-sites")).skipped_sites == ("New York",)


def test_money_is_read_in_one_currency(file):
    scale, text = Scale(-8, 2_040), 'site,arm,reward\nn,a,"$1,024.50"\nn,a,($5.00)\nn,a,-$2\n'
    assert scale.from_unit(read_rewards(file(text), scale).values).tolist() == [1024.5, -5, -2]
    assert scale.from_unit(read_means(file("site;a\nn;3,50 €\n"), scale).values).tolist() == [3.5]
    with pytest.raises(InputError, match="one currency"):
        read_rewards(file(text + "n,a,£3\n"), scale)


@pytest.mark.parametrize(("mark", "flag"), [(" ", "space"), ("\t", "tab"), ("§", "§"), (":", ":")])
def test_the_delimiter_can_be_named(file, mark, flag):
    text = "site_arm_reward\n" + "Bern,CH_a_1\nBern,CH_b_0\n" * 200
    table = read_rewards(file(text.replace("_", mark)), UNIT, options(f"--delimiter {flag}"))
    assert (table.sites, table.sizes.tolist()) == (("Bern,CH",), [[200, 200]])


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_means, "site,a,b,n_obs\nn,.6,.1,1\nTotal,.4,.3,1\nMean,.1,.1,1\n"),
        (read_means, "site,a,A\nlima,0,1\nLIMA,1,0\n"),
        (read_rewards, "site,arm,reward\nn,a,1\nTotal,a,1\n"),
        (read_rewards, "site,arm,reward,visitors\nn,a,.5,80\nn,b,.2,90\n"),
    ],
)
def test_a_doubt_is_refused_and_each_flag_that_it_offers_settles_it(file, read, text):
    flags = [flag for flag in advice(read, file(text)) if flag.startswith(("--ignore", "--keep"))]
    assert flags
    for flag in flags:
        assert read(file(text), UNIT, options(flag)).reading.warnings == []


def test_a_formula_with_no_result_matters_only_where_it_is_read(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (
        ["arm", "successes", "trials", "rate"],
        ["a", 1, 2, "=B2/C2"],
        ["b", 1, 4, "=B3/C3"],
    ):
        book.active.append(row)
    book.save(path)
    assert read_counts(path, UNIT).means.tolist() == [[0.5, 0.25]]
    with pytest.raises(InputError, match="formula with no result"):
        read_rewards(path, UNIT, options("--columns arm,rate"))


def test_an_agent_has_the_strata_that_the_whole_table_gives_its_site(file):
    whole, own = (read_counts(file("ramp-up-daily.csv"), UNIT, site=x) for x in (None, "south"))
    assert own.strata[0].names == whole.strata[1].names
    assert own.strata[0].moments.sums.tolist() == whole.strata[1].moments.sums.tolist()


def test_arrow_is_imported_only_to_read_a_table():
    modules = "sys, meshbandit._site.runtime, meshbandit._inputs.tables"
    program = f"import {modules}; sys.exit('arro3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
