"""One table in every format, the limits on size, and large tables of text."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError, Scale, limits
from meshbandit._files import Column, delimited
from meshbandit._tables import TableOptions, read_means, read_rewards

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


def outcome(path):
    try:
        table = read_rewards(path, Scale(0, 2_000))
    except InputError as error:
        return str(error)
    return table.sites, table.arms, table.values.tobytes(), table.offsets.tolist()


NAMES = ["n", '"n"', " n", '"n,s"', '"n""s"', 'n"', '"a\nb"', "é", "", '"n" ']
NUMBERS = [
    "1",
    "0.5",
    '"0,5"',
    "1.234",
    '"1,234"',
    "-0",
    " 1e-3",
    "007",
    "",
    '"1,2,3"',
    "1,1",
    "+.5",
]


@given(
    st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(NUMBERS)), min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n", "\r", "\n,,\n"]),
    st.integers(1, 30),
)
def test_arrow_and_the_csv_module_read_alike(tmp_path_factory, rows, end, chunk):
    path = tmp_path_factory.getbasetemp() / "fast.csv"
    lines = ["site,arm,reward", "n,a,1", *(f"{name},a,{number}" for name, number in rows), ""]
    path.write_bytes(end.join(lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "HEAD_ROWS", 2)
        patch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
        fast = outcome(path)
        patch.setattr(delimited, "parse_even", lambda *_: None)
        patch.setattr(Column, "floats", lambda column: np.full(len(column), np.nan))
        assert fast == outcome(path)


@pytest.mark.parametrize("row", ["n,a,1\n", '"n","a",1\r\n', "n,a,1\n\n"])
def test_a_fault_far_down_is_named_by_its_line(file, monkeypatch, row):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 1)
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
