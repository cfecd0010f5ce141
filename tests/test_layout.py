"""The shape of the project: its folders, and its two installs. `make lint` checks the imports."""

import ast
import re
import tomllib

import pytest
from layout import trespasses
from support import ROOT

from meshbandit_deploy._docker.image import AGENT_LIBRARIES

WHOLE, AGENT = (
    tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "agent")
)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("from shop.till import total", None),
        ("from shop.shelf.row import anything", None),
        ("import json", None),
        ("from shop.till import drawer", "shop.till does not export drawer"),
        ("from shop.till.drawer import total", "shop.till.drawer is inside another folder"),
        ("def late():\n import shop.till.drawer", "shop.till.drawer is inside another folder"),
    ],
)
def test_the_contract_allows_exports_and_a_folders_own_modules(tmp_path, statement, complaint):
    files = {"till/__init__.py": '__all__ = ["total"]', "till/drawer.py": "", "shelf/row.py": ""}
    for name, text in {**files, "shelf/user.py": statement}.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)
    found = list(trespasses([tmp_path / "shop"]))
    assert [complaint in line for line in found] == [True] * bool(complaint)


def test_every_module_says_what_it_is_for():
    packages = WHOLE["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = [file for package in packages for file in (ROOT / package).rglob("*.py")]
    assert files
    assert [file for file in files if not ast.get_docstring(ast.parse(file.read_text()))] == []


def test_the_whole_install_gives_all_that_the_agents_does():
    whole, agent = WHOLE["project"], AGENT["project"]
    assert set(agent["dependencies"]) <= set(whole["dependencies"])
    assert agent["scripts"].items() <= whole["scripts"].items()
    assert agent["requires-python"] == whole["requires-python"]


def test_run_docker_installs_the_agents_libraries():
    names = [re.match(r"[\w-]+", each)[0] for each in AGENT["project"]["dependencies"]]
    assert names == list(AGENT_LIBRARIES)
