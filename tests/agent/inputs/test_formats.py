"""One table in every format, the limits on size, and large tables of text."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError, limits
from meshbandit._config.scale import Scale
from meshbandit._inputs.files import DelimitedText, opening
from meshbandit._inputs.files.sheet import filled_rows
from meshbandit._inputs.files.splitting import Splitter
from meshbandit._inputs.tables import TableOptions, read_means, read_rewards

UNIT = Scale()
LONG = "site,arm,reward\nn,a,0.5\nn,b,0.7\ns,a,0.4\ns,b,0.8\n"
RECORDS = list(csv.DictReader(io.StringIO(LONG)))
SAMPLES = [
    f"rewards.{end}" for end in ["json", "jsonl", "parquet", "feather", "xlsx", "csv.gz", "csv.bz2"]
]


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name.replace("_", "."), text)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        *((sample, None) for sample in [*SAMPLES, "rewards-spaces.txt"]),
        (lzma.compress(LONG.encode()), "t.CSV.XZ"),
        (zipped(log_jsonl="\n".join(map(json.dumps, RECORDS))), "t.zip"),
        (gzip.compress(json.dumps({"n": 4, "data": RECORDS}).encode()), "t.json.gz"),
        (LONG.replace(",", " \t").replace(".", ","), "t.dat"),
        ('site   a    b\n"n" 0,5  0,7\ns   0,4  0,8\n', "t.txt"),
    ],
    ids=lambda value: ascii(value)[: 16 if isinstance(value, bytes) else 24],  # No time stamp.
)
def test_every_format_gives_the_same_table(file, content, name):
    table = read_rewards(file(content, name), UNIT)
    assert (table.sites, table.arms) == (("n", "s"), ("a", "b"))
    assert (table.values.tolist(), table.reading.warnings) == ([0.5, 0.7, 0.4, 0.8], [])


def test_spaces_in_the_names_of_a_text_file_stay(file):
    table = read_means(
        file("site,a,b\nRack 1 2 3 x,0.5,0.7\nRack 4 5 6 y,0.4,0.8\n", "t.txt"), UNIT
    )
    assert table.sites == ("Rack 1 2 3 x", "Rack 4 5 6 y")


def test_a_workbook_with_several_sheets_needs_a_choice(file):
    rows = [["Trial 7"], [], [None, "site", "a", 2], [None, 7, 1.234, "0,5"], [None, "s", True, 0]]
    path, scale = file(workbook(Notes=[["read me"]], Data=rows), "t.xlsx"), Scale(0, 2)
    with pytest.raises(InputError, match=r"'Notes', 'Data'; choose one with --sheet"):
        read_means(path, scale)
    with pytest.raises(InputError, match="did you mean 'Data'"):
        read_means(path, scale, TableOptions(sheet="data"))
    table = read_means(path, scale, TableOptions(sheet="Data", decimal=","))
    assert (table.sites, table.arms) == (("7", "s"), ("a", "2"))
    assert scale.from_unit(table.values).tolist() == [1.234, 0.5, 1, 0]
    assert "sheet 'Data'" in str(table.reading) and "'Trial 7'" in str(table.reading)


@pytest.mark.parametrize("index", [None, "region"])
@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_data_frame_keeps_its_index_as_the_sites(tmp_path, suffix, index):
    frame = pandas.DataFrame({"a": [0.1, 0.2], "b": [1, None], "c": [True, False]}, ["n", "s"])
    path = tmp_path / f"t.{suffix}"
    getattr(frame.astype({"a": "float32"}).rename_axis(index), f"to_{suffix}")(path)
    table = read_means(path, UNIT, TableOptions(missing="skip", decimal=","))
    assert (table.sites, table.arms) == (("n", "s"), ("a", "c"))
    assert table.values.tolist() == [0.1, 1, 0.2, 0]


def test_a_key_that_comes_late_is_not_lost(file):
    lines = ['{"site": "n", "a": 1, "b": 0}'] * 300 + ['{"b": NaN, "site": "n", "c": 1, "a": null}']
    table = read_rewards(file("\n".join(lines), "t.jsonl"), UNIT, TableOptions(missing="skip"))
    assert (table.arms, table.sizes.tolist()) == (("a", "b", "c"), [[300, 300, 1]])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ('[{"site": "n", "arm": "a", "reward": "x"}]\n', "t.json", "record 1, column 'reward'"),
        ('{"site": {"0": "n"}}\n', "t.json", 'orient="records"'),
        ('{"a": 1}\n{"a": 2}\n', "t.json", "ending .jsonl"),
        ('{"a": 1}\n[2]\n', "t.jsonl", "line 2: a record must be a JSON object"),
        ("[" * 100_000 + "\n", "t.jsonl", "nested too deeply"),
        (gzip.compress(LONG.encode()), "t.csv", "is compressed"),
        (LONG, "t.csv.gz", "cannot be read"),
        (LONG, "t.xlsx", "cannot be read as an Excel workbook"),
        (LONG, "t.ods", "save it as .xlsx"),
        (zipped(a_csv=LONG, b_csv=LONG), "t.zip", "holds 2 files"),
    ],
    ids=lambda value: ascii(value)[: 16 if isinstance(value, bytes) else 24],  # No time stamp.
)
def test_a_broken_file_is_refused_with_its_cause(file, content, name, cause):
    with pytest.raises(InputError) as caught:
        read_rewards(file(content, name), UNIT)
    assert name in str(caught.value) and cause in str(caught.value)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_that_is_cut_short_is_refused(file, sample):
    with pytest.raises(InputError, match=sample):
        read_rewards(file(file(sample).read_bytes()[:-12], sample), UNIT)


@pytest.mark.parametrize(
    ("sample", "module", "extra"),
    [("rewards.xlsx", "openpyxl", "excel"), ("rewards.parquet", "pyarrow", "parquet")],
)
def test_a_library_that_is_not_installed_is_named(file, monkeypatch, sample, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"needs {module}; .* extra \[{extra}\]"):
        read_rewards(file(sample), UNIT)


@pytest.mark.parametrize(
    ("limit", "value", "content", "name"),
    [
        ("TABLE_ROWS", 4, bz2.compress(LONG.encode() + b"never,parsed,at all\n"), "t.csv.bz2"),
        ("TABLE_ROWS", 4, gzip.compress(LONG.encode() + b"\n" * 999), "t.csv.gz"),
        ("TABLE_ROWS", 3, "rewards.parquet", None),
        ("TABLE_ROWS", 3, "rewards.jsonl", None),
        ("UNPACKED_BYTES", 500, gzip.compress(LONG.encode() + b" " * 999), "t.csv.gz"),
        ("DOCUMENT_BYTES", 500, gzip.compress(b"[" + b" " * 999), "t.json.gz"),
        ("DOCUMENT_BYTES", 5_000, "rewards.xlsx", None),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_limits_apply_to_the_unpacked_size(file, monkeypatch, limit, value, content, name):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="the limit"):
        read_rewards(file(content, name), UNIT)


def test_a_table_at_the_limit_is_read(file, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 4)
    path = file(("A title\n\n" + LONG).replace("\n", "\r\n").encode("utf-16"))
    assert read_rewards(path, UNIT, TableOptions(encoding="utf-16")).sizes.sum() == 4


def split(path, delimiter, chunk):
    """The rows with their lines, and then None if a quote is refused."""
    rows = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "_CHUNK_CHARACTERS", chunk)
        text = DelimitedText(path, opening.text_chunks(path, "utf-8"), delimiter)
        try:
            rows.extend(text.rows(delimiter))
        except InputError as error:
            assert "quote" in str(error)
            rows.append(None)
    return rows


CELLS = ["n", '"n"', " n", '"n,s"', '"n""s"', '12"', 'a "b" c', '"a\nb"', '"\n"', '","', "é", ""]
CELLS += ['""', '""""', '"a,""b"', "a\\", '"a\\"', "#", ' "n,s"', '"open', '"a,"b', '"a"b', '"a"b"']


@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([0, 199]),
    st.integers(1, 30),
)
def test_rows_and_their_lines_are_those_of_the_csv_module(
    tmp_path_factory, rows, end, above, chunk
):
    path = tmp_path_factory.getbasetemp() / "ragged.csv"
    text = "".join(",".join(cells) + "\n" for cells in [["x", "y"]] * above + rows)
    path.write_bytes(text.replace("\n", end).encode())
    reader = csv.reader(io.StringIO(text), skipinitialspace=True, strict=True)
    expected, line = [], 1
    try:
        for padded in reader:
            cells = [cell.strip() for cell in padded]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                expected.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        expected.append(None)
    assert split(path, ",", chunk) == expected


@given(
    st.lists(
        st.lists(st.sampled_from(CELLS), min_size=2, max_size=3) | st.just([]),
        min_size=1,
        max_size=3,
    ),
    st.integers(1, 12),
)
def test_arrow_takes_only_chunks_that_it_splits_as_the_csv_module_does(rows, lines_a_chunk):
    lines = "".join(",".join(cells) + "\n" for cells in rows).encode().splitlines(keepends=True)
    chunk = b"".join(lines[:lines_a_chunk])
    if block := Splitter(Path("t.csv"), [], ",").block(chunk, 2, [0, 1], [0]):
        cells = ([each[row] for each in block.columns.values()] for row in range(len(block.lines)))
        expected = Splitter(Path("t.csv"), [], ",").rows(chunk)
        assert [*filled_rows(zip(block.lines, cells, strict=True))] == [*filled_rows(expected)]


@pytest.mark.parametrize("row", ["n,a,1\n", '"n","a ""b"" c",1\n', "n,a,1,,\n", "\nNew York,,1\n"])
def test_ordinary_rows_go_to_arrow(row):
    block = Splitter(Path("t.csv"), [], ",").block(row.encode() * 5, 3, [2], [])
    assert block.columns[2].floats().tolist() == [1] * 5


def test_a_row_of_too_many_cells_is_refused(file):
    with pytest.raises(InputError, match="line 302: more than 16,384 cells, the limit"):
        read_rewards(file("site,arm,reward\n" + "n,a,1\n" * 300 + "," * 20_000 + "\n"), UNIT)


@pytest.mark.parametrize(("sites", "arms"), [(1, 256), (2, 128), (127, 2), (128, 2), (300, 120)])
def test_rewards_keep_their_cells_and_order_across_batches(file, sites, arms):
    cells, rows = sites * arms, 150_000
    lines = (f"s{row % cells // arms},a{row % arms},{row / rows}\n" for row in range(rows))
    table = read_rewards(file("site,arm,reward\n" + "".join(lines)), UNIT)
    assert table.sites == tuple(f"s{site}" for site in range(sites))
    expected = [row / rows for cell in range(cells) for row in range(cell, rows, cells)]
    assert table.values.tolist() == expected


@pytest.mark.parametrize("row", ["n,a,1\n", '"n","a",1\r\n', "n,a,1\n\n"])
def test_a_fault_far_down_is_named_by_its_line(file, monkeypatch, row):
    monkeypatch.setattr(opening, "_CHUNK_CHARACTERS", 1)
    text = "site,arm,reward\n" + row * 3_000
    line = text.count("\n") + 1
    for fault, cause in [("n,a,x", "not a number"), ("n,a,1,1", "no column"), (",a,1", "no name")]:
        with pytest.raises(InputError, match=f"line {line}[,:].*{cause}"):
            read_rewards(file(text + fault + "\n" + row), UNIT)


def test_a_damaged_size_in_a_feather_file_is_refused(tmp_path):
    path, rows = tmp_path / "log.feather", 123
    frame = pandas.DataFrame([{"site": "x", "arm": "a", "reward": 0.5}] * rows)
    frame.to_feather(path, compression="lz4")
    size, lz4_magic = (8 * rows).to_bytes(8, "little"), b"\x04\x22\x4d\x18"
    huge = (2**62).to_bytes(8, "little")
    path.write_bytes(path.read_bytes().replace(size + lz4_magic, huge + lz4_magic))
    with pytest.raises(InputError, match="needs more memory than there is; it may be damaged"):
        read_rewards(path, Scale())
