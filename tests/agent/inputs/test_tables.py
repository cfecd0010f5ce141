import csv
import io
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError, limits
from meshbandit._config.scale import Scale
from meshbandit._inputs.tables import TableOptions, read_means, read_rewards

UNIT = Scale()
WIDE = "site,red,green\nnorth,0.25,0.5\nZürich,1,0.125\n"
LONG = "site,arm,reward\nnorth,red,0.25\nnorth,green,0.5\nZürich,red,1\nZürich,green,0.125\n"
BOTH_FORMS = pytest.mark.parametrize(
    ("read", "clean"), [(read_means, WIDE), (read_rewards, LONG)], ids=["means", "rewards"]
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def refusal(read, path, scale=UNIT, site=None, **options):
    with pytest.raises(InputError) as caught:
        read(path, scale, TableOptions(**options), **({"site": site} if site else {}))
    assert str(path) in str(caught.value)
    return str(caught.value)


def one_cell(*rewards, delimiter="\t"):
    rows = [("site", "arm", "reward"), *(("x", "a", reward) for reward in rewards)]
    return "\n".join(map(delimiter.join, rows))


def european(text):
    return text.replace(",", ";").replace(".", ",")


DIALECTS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": european,
    "declared delimiter": lambda text: "\ufeffsep=;\r\n" + european(text),
    "header case": lambda text: text.replace("site", "SITE").replace("reward", "Reward"),
    "padding": lambda text: text.replace(",", " ,\u00a0"),
    "padded quotes": lambda text: text.replace("north,", ' "north" ,'),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "trailing columns": lambda text: text.replace("\n", ",,\n"),
    "margin": lambda text: "".join("," + line for line in text.splitlines(True)),
    "title": lambda text: "Trial results,,\nYear,2024,\n\n" + text,
    "title with commas": lambda text: "Spring, summer, autumn, 2024\n" + european(text),
    "percentages": lambda text: text.replace("0.25", "25%").replace("0.125", "12.5 %"),
}


@BOTH_FORMS
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_clean_result(saved, read, clean, dialect):
    table = read(saved(DIALECTS[dialect](clean)), UNIT)
    assert (table.sites, table.arms) == (("north", "Zürich"), ("red", "green"))
    assert table.means.tolist() == [[0.25, 0.5], [1, 0.125]]


@BOTH_FORMS
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(saved, read, clean, encoding):
    path = saved(clean.encode(encoding))
    assert "--encoding" in refusal(read, path)
    assert read(path, UNIT, TableOptions(encoding=encoding)).sites == ("north", "Zürich")


def test_a_bad_byte_far_down_is_named_by_line(saved):
    path = saved(one_cell(*["1"] * 5000).encode() + b"\nZ\xfcrich\ta\t1\n")
    assert "line 5002: is not utf-8" in refusal(read_rewards, path)


@BOTH_FORMS
def test_what_is_no_table_is_refused(saved, read, clean, tmp_path):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("sheet.xml", clean)
    assert "workbook" in refusal(read, saved(workbook.getvalue()))
    assert "folder" in refusal(read, tmp_path)
    assert "no such file" in refusal(read, tmp_path / "absent.csv")
    assert "empty" in refusal(read, saved("\n\n"))
    assert "one column" in refusal(read, saved(clean.replace(",", " ")))
    assert "no rows" in refusal(read, saved(clean.splitlines()[0]))
    assert "longer than" in refusal(read, saved("x" * 5_000_000))
    with pytest.raises(InputError, match="--encoding hex"):
        read(saved(clean), UNIT, TableOptions(encoding="hex"))


@BOTH_FORMS
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("NaN", "not finite"),
        ("-inf", "not finite"),
        ("1e999", "not finite"),
        ("n/a", "not a number"),
        ("0_1", "not a number"),
        ("1.5", "outside the range 0:1"),
        ("-0.1", "outside the range 0:1"),
        ('"0.25', "quote"),
    ],
)
def test_a_bad_reward_is_named_by_line(saved, read, clean, cell, cause):
    message = refusal(read, saved(clean.replace("0.25", cell)))
    assert "line 2" in message
    assert cause in message


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_means, WIDE + "north,0,0\n", "line 4: the site 'north' is already on line 2"),
        (read_means, WIDE.replace("green", "red"), "column 3: the arm 'red' is already"),
        (read_means, WIDE.replace("red", ""), "column 2: the arm has no name"),
        (read_means, WIDE.replace("0.25", ""), "north (line 2) lacks red"),
        (read_means, WIDE + "east,0,5,0,5\n", "line 4: a cell has no column"),
        (read_means, WIDE.partition("\n")[2], "line 1: this looks like data"),
        (read_means, WIDE.replace(",green", ""), "line 2: this looks like data"),
        (read_means, "a,b,c\n0.1,0.2,0.3\n0.4,0.5,0.6\n", "first column looks like data"),
        (
            read_means,
            WIDE + "Average,0.625,0.3125\n",
            "line 4: the site 'Average' looks like a summary",
        ),
        (read_means, WIDE.replace("green", "Grand Total"), "looks like a summary"),
        (read_means, WIDE.replace("north", "\x1b[2J"), r"'\x1b[2J' holds"),
        (read_means, WIDE.replace("north", "n" * 201), "longer than 200"),
        (read_rewards, LONG + "north,red\n", "line 6, column 'reward': the reward is missing"),
        (read_rewards, LONG + "north,red,0,5\n", "line 6: a cell has no column"),
        (read_rewards, LONG + ",red,1\n", "line 6: the site has no name"),
        (read_rewards, LONG + "east,red,1\n", "east (first on line 6) lacks green"),
        (read_rewards, LONG + "North,red,1\n", "'North' (line 6) and 'north' differ only"),
        (read_rewards, "north,red,1\n" + LONG, "line 1: data lies above the header"),
        (read_rewards, LONG.replace("reward", "reward,reward"), "2 columns are called"),
        (read_rewards, LONG.replace("reward", "score"), "no column 'reward', only 'site', 'arm'"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(saved, read, text, cause):
    assert cause in refusal(read, saved(text))


def test_names_stay_text(saved):
    table = read_means(saved("site,0.1,1\n007,0,0\nNA,0,0\nNone,0,0\n7,0,0\nyes,1,1\n"), UNIT)
    assert (table.sites, table.arms) == (("007", "NA", "None", "7", "yes"), ("0.1", "1"))


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1.234", "7"], [1.234, 7]),
        (";", ["1,234", "0,5"], [1.234, 0.5]),
        (";", ["1.234", "12.5"], [1.234, 12.5]),
        (";", ["1.234,5", "1 234", "0,123"], [1234.5, 1234, 0.123]),
        ("\t", ["1,234.5", "1'234", ".5", "2E3"], [1234.5, 1234, 0.5, 2000]),
        ("\t", ["TRUE", "false"], [1, 0]),
    ],
)
def test_numbers_with_one_reading(saved, delimiter, cells, expected):
    scale = Scale(0, 2048)
    table = read_rewards(saved(one_cell(*cells, delimiter=delimiter)), scale)
    assert scale.from_unit(table.values).tolist() == expected


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [
        (",", ['"1,234"', "7"]),
        (",", ['"1,234"', "0.5"]),
        (";", ["1,234", "7"]),
        (";", ["1.234", "7"]),
        ("\t", ["1.234", "0,5"]),
        (",", ["50%"]),
    ],
)
def test_numbers_with_two_readings_are_refused(saved, delimiter, cells):
    message = refusal(read_rewards, saved(one_cell(*cells, delimiter=delimiter)), Scale(0, 2048))
    assert "line 2" in message
    assert "ambiguous" in message


def test_advice_never_leaves_out_the_columns_that_are_needed(saved):
    path = saved("id,Store,Variant,Revenue\n1,x,a,0\n2,x,b,1\n3,y,a,1\n4,y,b,0\n")
    assert "--ignore" not in refusal(read_rewards, path)
    both = refusal(read_rewards, path, columns=("Store",), ignore=("Store",))
    assert "--columns and --ignore both name 'Store'" in both
    wide = saved("Store,note,a,b\nx,fine,0,1\ny,poor,1,0\n")
    assert "give --columns SITE and --ignore note" in refusal(read_rewards, wide)


def test_units_are_mapped_and_clipping_is_counted(saved):
    path = saved("ms,host,route\n50,x,a\n900,x,b\n-3,x,b\n200,x,a\n")
    scale = Scale(0, 200, minimize=True)
    table = read_rewards(path, scale, TableOptions(columns=("host", "route", "ms"), clip=True))
    assert table.values.tolist() == [0.75, 0, 0, 1]
    assert table.reading.warnings[0].endswith(
        "moved 2 values into the range 0:200. Furthest out: 900 at line 3, -3 at line 4"
    )
    assert "not finite" in refusal(read_rewards, saved(one_cell("1e999")), clip=True)


def test_an_agent_keeps_only_its_own_rows(saved):
    own = read_rewards(saved(LONG + "east,red,oops\n"), UNIT, site="Zürich")
    assert (own.sites, own.values.tolist()) == (("Zürich",), [1, 0.125])
    assert "did you mean 'north'" in refusal(read_rewards, saved(LONG), site="nort")
    bare = read_rewards(saved("arm,reward\nred,1\nred,0\n"), UNIT, site="x")
    assert (bare.sites, bare.means.tolist()) == (("x",), [[0.5]])


@pytest.mark.parametrize("limit", ["TABLE_ROWS", "SIMULATED_AGENTS", "ARMS"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert "the limit" in refusal(read_rewards, saved(LONG))


names = st.lists(
    st.text("aB0 ,;\"'|#é", min_size=1, max_size=5).map(str.strip).filter(bool),
    min_size=1,
    max_size=4,
    unique=True,
)


@given(names, names, st.sampled_from(",;\t"), st.randoms(use_true_random=False))
def test_what_the_csv_module_writes_is_read_back(saved, sites, arms, delimiter, random):
    rows = [
        (site, arm, random.random())
        for site in sites
        for arm in arms
        for _ in range(random.randint(1, 4))
    ]
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("site", "arm", "reward"), *rows])
    table = read_rewards(saved(text.getvalue()), UNIT)
    assert table.sites == tuple(dict.fromkeys(row[0] for row in rows))
    assert table.arms == tuple(dict.fromkeys(row[1] for row in rows))
    cells = [[row[2] for row in rows if row[:2] == (s, a)] for s in table.sites for a in table.arms]
    assert [cell.tolist() for cell in np.split(table.values, table.offsets[1:-1])] == cells
    assert table.means.ravel() == pytest.approx([np.mean(cell) for cell in cells])

    text = io.StringIO()
    body = [(site, *row) for site, row in zip(table.sites, table.means.tolist(), strict=True)]
    csv.writer(text, delimiter=delimiter).writerows([("site", *table.arms), *body])
    wide = read_means(saved(text.getvalue()), UNIT)
    assert (wide.sites, wide.arms) == (table.sites, table.arms)
    assert wide.means.tolist() == table.means.tolist()


@BOTH_FORMS
@given(st.integers(0, 80), st.integers(0, 9), st.text(',;"\n\r\t 0.e-%x\0', max_size=5))
def test_damage_gives_a_sound_table_or_an_input_error(saved, read, clean, start, length, noise):
    path = saved(clean[:start] + noise + clean[start + length :])
    try:
        table = read(path, UNIT)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert ((table.means >= 0) & (table.means <= 1)).all()


def test_the_flights_example_is_as_its_readme_says():
    folder = Path(__file__).parents[3] / "examples" / "flights"
    scenario = tomllib.loads((folder / "scenario.toml").read_text())
    columns = tuple(scenario["columns"].split(","))
    table = read_rewards(folder / scenario["rewards"], UNIT, TableOptions(columns=columns))
    readme = (folder / "README.md").read_text(encoding="utf-8").replace("*", "")
    for row in (table.means.mean(axis=0), table.means.min(axis=0), table.means.max(axis=0)):
        assert " | ".join(f"{value:.3f}" for value in row) in readme


@pytest.mark.parametrize(
    ("name", "shape", "best", "dissenters"),
    [("classifiers", (26, 15), "HC2", 20), ("grenoble", (50, 16), "15", 39)],
)
def test_real_tables(shared_data, name, shape, best, dissenters):
    wide = read_means(shared_data / "means" / f"{name}.csv", UNIT)
    long = read_rewards(shared_data / "rewards" / f"{name}.csv", UNIT)
    for table in (wide, long):
        assert table.means.shape == shape
        assert table.arms[table.means.mean(axis=0).argmax()] == best
    assert (wide.means.argmax(axis=1) != wide.arms.index(best)).sum() == dissenters


def test_every_empty_cell_of_a_real_table_is_named(shared_data):
    path = shared_data / "means" / "flights-incomplete.csv"
    message = refusal(read_means, path)
    assert "24 cells" in message
    for line, row in enumerate(csv.DictReader(path.read_text().splitlines()), 2):
        empty = ", ".join(arm for arm, cell in row.items() if not cell)
        assert f"{row['site']} (line {line}) lacks {empty}" in message
