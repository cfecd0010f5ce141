"""Tables in the shapes that people bring: each is read rightly, or the doubt is said."""

import re
import shlex

import numpy as np
import pytest

from meshbandit._base import InputError
from meshbandit._config.scale import Scale
from meshbandit._inputs.tables import (
    TableOptions,
    read_counts,
    read_means,
    read_rewards,
    read_weights,
)

UNIT, PERCENT = Scale(), Scale(0, 100)
COUNTED = ("site", "arm", "conversions", "visitors")


def best(table, scale=UNIT):
    means = scale.from_unit(table.means.mean(axis=0))
    return table.arms[means.argmax()], pytest.approx(means.max(), rel=1e-3)


def said(read, path, scale=UNIT, **options):
    """The refusal, or else the warnings."""
    try:
        return "\n".join(read(path, scale, TableOptions(**options)).reading.warnings)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("content", "scale", "place", "ignore", "right"),
    [
        ("means-mean-then-sd.csv", UNIT, "line 6", ("Mean", "SD"), ("a", 0.615)),
        ("means-total-first.csv", UNIT, "line 2", ("Total",), ("red", 0.49)),
        ("means-count-column.csv", PERCENT, "column 2", ("visitors",), ("green", 13.17)),
        (
            "site,a,b\nn,.6,.1\nAll sites,.1,.9\ns,.4,.3\n",
            UNIT,
            "line 3",
            ("All sites",),
            ("a", 0.5),
        ),
        (
            "site,a,b\nn,.6,.1\ns,.4,.3\nEU total:,1,.4\n",
            UNIT,
            "line 4",
            ("EU total:",),
            ("a", 0.5),
        ),
        ("site,a,b\nn,.6,.1\ns,.4,.3\nSD,.14,.14\n", UNIT, "line 4", ("SD",), ("a", 0.5)),
        ("x,a,b\nn,6,1\ns,4,3\ne,5,2\n合計,15,6\n", PERCENT, "line 5", ("合計",), ("a", 5)),
        ("site,a,b\nn,.6,.1\ns,.4,.3\nSt. dev,.1,.1\n", UNIT, "line 4", ("St. dev",), ("a", 0.5)),
        ("x,a,b,c\nEU,5,2,3\nn,6,1,1\ns,4,3,3\ne,5,2,5\n", PERCENT, "line 2", ("EU",), ("a", 5)),
        ("site,n_obs,a,b\nn,80,6,1\ns,90,4,3\n", PERCENT, "column 2", ("n_obs",), ("a", 5)),
        ("site,Sum,a,b\nn,.7,.6,.1\ns,.7,.4,.3\n", UNIT, "column 2", ("Sum",), ("a", 0.5)),
        ("site,a,b,max\nn,.6,.1,.6\ns,.4,.5,.5\n", UNIT, "column 4", ("max",), ("a", 0.5)),
        ("site,a,a_sd,b\nn,.6,.9,.1\ns,.4,.9,.3\n", UNIT, "column 3", ("a_sd",), ("a", 0.5)),
        ("site,a,b,n\ne,.6,.1,800\ns,.4,.3,950\n", UNIT, "column 4", ("n",), ("a", 0.5)),
        ("site,Gäste,a,b\nn,80,6.5,1.5\ns,90,3.5,3\n", PERCENT, "column 2", ("Gäste",), ("a", 5)),
        ("site,weight,a,b\nn,.9,.6,.1\ns,.1,.4,.3\n", UNIT, "column 2", ("weight",), ("a", 0.5)),
        ("site,a,b,note\nn,.6,.1,wet\ns,.4,.3,\n", UNIT, "line 1", ("note",), ("a", 0.5)),
    ],
)
def test_what_is_no_site_or_arm_is_pointed_out_and_can_be_ignored(
    file, content, scale, place, ignore, right
):
    message = said(read_means, file(content), scale)
    assert place in message and f"--ignore {shlex.quote(','.join(ignore))}" in message
    table = read_means(file(content), scale, TableOptions(ignore=ignore))
    assert (best(table, scale), table.reading.warnings) == (right, [])
    assert not set(ignore) & {*table.sites, *table.arms}
    assert all(name in str(table.reading) for name in ignore)


@pytest.mark.parametrize(
    ("read", "content", "scale"),
    [
        (read_means, "state,a,b\nND,.6,.1\nSD,.4,.3\nNE,.5,.7\nSE,.2,.9\n", UNIT),
        (read_means, "site,mean,median,knn,max\nn,.6,.1,.3,.2\ns,.4,.3,.9,.1\n", UNIT),
        (read_means, "store,a,b\n1,52,31\n2,47,35\n3,61,30\n", PERCENT),
        (read_means, "store,a,b\n104,52,31\n230,47,35\n", PERCENT),
        (read_means, "site,a,b,c\nn,1,.1,.2\ns,1,.3,.4\n", UNIT),
        (read_means, "site,a,b\nn,.2,.2\ns,.4,.4\ne,.6,.6\n", UNIT),
        (read_means, "site,a,b,c\nn,.5,.2,.1\ns,.5,.2,.1\ne,.5,.2,.1\nw,.5,.2,.1\n", UNIT),
        (read_counts, "site,arm,successes,trials\nn,a,1,9\nn,b,2,9\ns,a,1,9\ns,b,2,9\n", UNIT),
        (read_rewards, "site,arm,reward,visits\nn,a,1,3\nn,b,0,8\n", UNIT),
        (read_rewards, "site,arm,reward,trial\nn,a,.5,1\nn,b,.2,2\n", UNIT),
    ],
)
def test_a_clean_table_gets_no_warning(file, read, content, scale):
    assert said(read, file(content), scale) == ""


@pytest.mark.parametrize("content", ["means-no-site-column.csv", "a;b;c\n7;3;2\n9;5;2\n"])
def test_whole_numbers_in_place_of_sites_are_pointed_out(file, content):
    assert re.search(
        "line 1: the first column.* looks like data", said(read_means, file(content), PERCENT)
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,site,b\n.6,n,.1\n.4,s,.3\n", {}),
        ("a,b,Region\n.6,.1,n\n.4,.3,s\n", {"columns": ("region",)}),
        (",site,a,b\n0,n,.6,.1\n1,s,.4,.3\n", {}),
        ('"","region","a","b"\n"1","n",.6,.1\n"2","s",.4,.3\n', {}),
        ("Unnamed: 0,site,a,b\n7,n,.6,.1\n9,s,.4,.3\n", {}),
        (",a,b\nn,.6,.1\ns,.4,.3\n", {}),
        ("id,region,a,b\n7,n,.6,.1\n9,s,.4,.3\n", {"ignore": ("ID",)}),
        ("site,a,c,b\nn,.6,NA,.1\ns,.4,.9,.3\n", {"missing": "skip"}),
        ("site,a,b,c\nn,.6,.1,\ns,.4,.3,.9\ne,.1,.1,.1\n", {"ignore": ("e", "c")}),
    ],
)
@pytest.mark.parametrize("read", [read_means, read_rewards])
def test_wide_tables(file, read, content, options):
    table = read(file(content), UNIT, TableOptions(**options))
    assert (table.sites, table.arms) == (("n", "s"), ("a", "b"))
    assert table.means.tolist() == [[0.6, 0.1], [0.4, 0.3]]


def test_a_wide_table_with_repeated_sites_is_a_log(file):
    path = file("rewards-wide.csv")
    assert "--ignore rep" in said(read_rewards, path)
    assert "use --rewards" in said(read_means, path, ignore=("rep",))
    table = read_rewards(path, UNIT, TableOptions(ignore=("rep",)))
    assert best(table) == ("b", 0.75)
    assert table.values.tolist() == [0.5, 0.4, 0.7, 0.6, 0.4, 0.3, 0.8, 0.9]
    own = read_rewards(file("a,b\n.5,.7\n.4,.6\n"), UNIT, site="n")
    assert (own.sites, own.arms, own.values.tolist()) == (("n",), ("a", "b"), [0.5, 0.4, 0.7, 0.6])


@pytest.mark.parametrize("cell", ["$5", "12 ms", "yes"])
def test_only_remarks_are_left_out_unasked(file, cell):
    assert read_means(file("site,a,note,b\nn,1,checked,0\n"), UNIT).arms == ("a", "b")
    with pytest.raises(InputError, match=r"line 2, column 'c'.* is not a number"):
        read_means(file(f"site,a,c,b\nn,1,{cell},0\n"), UNIT)


def test_a_long_table_of_numbers_is_not_taken_for_a_wide_one(file):
    assert "--columns SITE,ARM,REWARD" in said(
        read_rewards, file("site,variant,won\nn,0,1\nn,1,0\n")
    )


@pytest.mark.parametrize(
    ("content", "left_out"),
    [
        ("rewards-na.csv", "2 missing rewards, the first at line 3"),
        ("rewards-gap.csv", "1 arm that some site lacks, 'c': s (first on line 5) lacks c"),
        ("site,a,b\nn,.5,.7\nn,#N/A,\ns,.4,null\ns,nan,.8\n", "4 missing rewards"),
    ],
)
def test_what_is_missing_is_refused_or_else_left_out_and_said(file, content, left_out):
    with pytest.raises(InputError, match="--missing skip"):
        read_rewards(file(content), UNIT)
    table = read_rewards(file(content), UNIT, TableOptions(missing="skip"))
    assert (best(table), table.arms) == (("b", 0.75), ("a", "b"))
    assert left_out in table.reading.warnings[0]


def test_skipping_never_leaves_nothing_to_compare(file):
    path = file("site,a,b\nn,.5,.7\ns,NA,NA\ne,.1,.2\n")
    assert re.search(r"s \(line 3\) lacks a, b.*--ignore", said(read_means, path, missing="skip"))


def test_a_name_to_ignore_must_be_there(file):
    path = file("means-total-first.csv")
    assert "did you mean 'Total'" in said(read_means, path, ignore=("Totl",))
    assert "which is needed" in said(read_rewards, file("rewards-gap.csv"), ignore=("arm",))


def test_the_decimal_mark_can_be_named(file):
    path, scale = file("rewards-thousands.csv"), Scale(0, 20_000)
    assert "--decimal '.' for 1250" in said(read_rewards, path, scale)
    assert best(read_rewards(path, scale, TableOptions(decimal=".")), scale) == ("a", 6687.5)
    assert best(read_rewards(path, scale, TableOptions(decimal=",")), scale) == ("b", 375.75)
    german = file("site;a;b\nn;1.250;7,5\n")
    assert best(read_means(german, scale, TableOptions(decimal=",")), scale) == ("a", 1250)
    assert "'7,5' is not a number with --decimal '.'" in said(
        read_means, german, scale, decimal="."
    )


@pytest.mark.parametrize(
    ("reward", "scale"), [("conversions", UNIT), ("conversions", Scale(0, 200)), ("rate", UNIT)]
)
def test_counts_given_as_rewards_are_pointed_out(file, reward, scale):
    message = said(read_rewards, file("rewards-counts.csv"), scale, columns=("site", "arm", reward))
    assert "'visitors'" in message and "--counts" in message and "--range" not in message


@pytest.mark.parametrize(
    ("read", "columns"), [(read_counts, COUNTED), (read_counts, None), (read_rewards, COUNTED)]
)
def test_counts_are_added_up(file, read, columns):
    table = read(file("rewards-counts.csv"), UNIT, TableOptions(columns=columns, ignore=("day",)))
    assert table.means.mean(axis=0) == pytest.approx([0.1025, 0.2])
    assert table.sizes.tolist() == [[1000, 1000], [2000, 200]]
    assert (table.reading.left_out, table.reading.warnings) == (["day", "rate"], [])


@pytest.mark.parametrize("trials", ['"2,000"', "2 000", "2000.0", "2e3"])
def test_counts_as_spreadsheets_write_them(file, trials):
    path = file(f"site,arm,successes,trials\nn,a,500,{trials}\nn,a,0,0\nn,b,1,2\n")
    table = read_counts(path, Scale(minimize=True))
    assert (table.sizes.tolist(), table.means.tolist()) == ([[2000, 2]], [[0.75, 0.5]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("5,3", "line 2: 5 successes in 3 trials"),
        ("0.5,3", "line 2, column 'successes': '0.5' is not a count"),
        ("-1,3", "is not a count"),
        ("5%,30", "is a rate"),
        (",3", "the count is missing"),
        ("0,0", "n (first on line 2) lacks a"),
        ("1,2.000", "ambiguous"),
    ],
)
def test_impossible_counts_are_refused(file, row, cause):
    assert cause in said(read_counts, file(f"site,arm,successes,trials\nn,a,{row}\nn,b,1,2\n"))


def test_a_total_among_counts_is_pointed_out(file):
    path = file("site,arm,successes,trials\nn,a,1,2\nn,b,1,2\nTotal,a,1,2\nTotal,b,1,2\n")
    assert "line 4: the site 'Total' looks like a summary" in said(read_counts, path)


def test_a_total_among_counts_is_known_by_its_sums(file):
    rows = "n,a,1,9\nn,b,2,8\ns,a,3,7\ns,b,4,9\nWorld,a,4,16\nWorld,b,6,17\n"
    path = file("site,arm,successes,trials\n" + rows)
    assert "line 6: the site 'World' looks like a summary" in said(read_counts, path)


@pytest.mark.parametrize("total", ["Total,,2,4", ",Total,2,4"])
def test_a_total_with_one_name_can_be_ignored(file, total):
    path = file(f"site,arm,successes,trials\nn,a,1,2\nn,b,1,2\n{total}\n")
    table = read_counts(path, UNIT, TableOptions(ignore=("Total",)))
    assert (table.sizes.tolist(), table.reading.skipped) == ([[2, 2]], ["1 row of 'Total'"])


@pytest.mark.parametrize("gap", " \t")
@pytest.mark.parametrize(
    "content",
    [
        '"a" "b"\n"n" 0.6 0.1\n"s" 0.4 0.3\n',
        '"site" "a" "b"\n"1" "n" 0.6 0.1\n"2" "s" 0.4 0.3\n',
        "site arm reward\n1 n a 0.6\n2 n b 0.1\n3 s a 0.4\n4 s b 0.3\n",
    ],
)
def test_a_header_with_no_corner_is_read_as_r_writes_it(file, content, gap):
    table = read_rewards(file(content.replace(" ", gap), "table.txt"), UNIT)
    assert (table.sites, best(table), table.reading.warnings) == (("n", "s"), ("a", 0.5), [])


def test_names_with_spaces_are_not_taken_for_such_a_table(file):
    with pytest.raises(InputError):
        read_means(file("site a b\nNew York .6 .1\nSan Jose .4 .3\n", "table.txt"), UNIT)


def test_an_accent_is_the_same_however_it_is_encoded(file):
    apart, joined = "Zu\u0308rich", "Z\u00fcrich"
    path = file(f"site,arm,reward\n{apart},a,1\n{joined},b,0\n{joined},a,0\n")
    for table in (read_rewards(path, UNIT), read_rewards(path, UNIT, site=joined)):
        assert (table.sites, table.means.tolist()) == ((apart,), [[0.5, 0]])
        assert table.reading.warnings == []


def test_names_that_differ_in_case_are_refused(file):
    message = said(read_means, file("site,a,A\nlima,0,1\nLIMA,1,0\n"))
    assert "'LIMA' (line 3) and 'lima'" in message and "'A' (line 1, column 3) and 'a'" in message


def test_weights(file):
    path = file("Site;note;Weight\ns;big;2,5\nn;;0\ne;;1\n")
    ignoring = TableOptions(ignore=("e",))
    assert np.array_equal(read_weights(path, ["n", "s"], ignoring), [0, 2.5])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("site,weight\nn,1\ns,-1\n", "line 3: the weight of 's' must be a number, 0 or more"),
        ("site,weight\nn,1\ns,\n", "the weight of 's'"),
        ("site,weight\nn,0\ns,0\n", "every weight is 0"),
        ("site,weight\nn,1\ne,1\n", "no weight for 's'; the run has no site 'e'"),
        ("site,weight\nn,1\ns,1\nn,2\n", "'n' is already on line 2"),
        ("n,1\ns,1\n", "the header site,weight"),
    ],
)
def test_bad_weights_are_refused(file, content, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_weights(file(content), ["n", "s"])
