"""Commands start fast because of what they do not import. `make bench ARGS=commands` times them."""

import re

import pytest
from process_mesh import ProcessMesh
from support import cli

SLOWEST = {"scipy", "matplotlib", "networkx", "pydantic", "joblib", "aiohttp", "docker"}
NOT_FOR_OPERATORS = {*SLOWEST, "numpy", "arro3", "psutil", "sqlite3", "cryptography", "jinja2"}


def imported_by(*words, cwd):
    done = cli(*words, cwd=cwd, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0, done.stderr[-2_000:]
    modules = set(re.findall(r"^import time:.*\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert "typer" in modules
    return modules


def test_an_operators_commands_load_nothing_heavy(start, tmp_path, state_home):
    mesh = ProcessMesh(start, tmp_path, ["north", "south"], "--arm-names", "a,b").start_all()
    (tmp_path / "second.toml").write_text('arm-names = ["x", "y"]\n')
    token = "--operator-token-file", state_home / "operator-token"
    assert not imported_by("key", *token, cwd=tmp_path) & NOT_FOR_OPERATORS
    for words in (
        ("experiment", "start", "second", "second.toml", "--minimize"),
        ("experiment", "list"),
        ("site", "list", *token),
        ("arm", "add", "c", "--json"),
        ("collect",),
        ("experiment", "end", "second", "--serve", "x"),
    ):
        heavy = imported_by(*words, "--join", mesh.url, cwd=tmp_path) & NOT_FOR_OPERATORS
        assert not heavy, words


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_small_problem_loads_no_library_for_large_ones_or_for_figures(tmp_path, command):
    modules = imported_by(command, "--agents", 3, "--horizon", 500, cwd=tmp_path)
    assert not modules & SLOWEST
    assert command == "run" or not modules & {"zmq", "asyncio", "psutil", "multiprocessing"}
    assert command == "check" or "<polyline" in next(tmp_path.rglob("report.html")).read_text()
