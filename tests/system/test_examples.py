"""Follows the README and the manual as a new user would, with a wheel in an empty environment."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest
from support import ROOT, TOKEN
from system.containers import SYSTEM, output_of

pytestmark = SYSTEM
PACKAGES = {"meshbandit", "meshbandit_coordinator", "meshbandit_lab", "meshbandit_deploy"}


def blocks(page):
    """Each code block's language and text, and the file that the sentence before it names."""
    pattern = r"(?:as `([\w.]+)`:\n\n)?```(\w+)\n(.*?)```"
    found = re.findall(pattern, (ROOT / page).read_text(), re.DOTALL)
    return [(language, text, name) for name, language, text in found]


def texts(page, wanted):
    return [text for language, text, _ in blocks(page) if language == wanted]


class User:
    """A shell with an environment of its own, which knows nothing of the checkout."""

    def __init__(self, folder):
        output_of(sys.executable, "-m", "venv", folder)
        self.variables = {
            **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PIP_CONSTRAINT": str(ROOT / "constraints.txt"),
            "MESHBANDIT_TOKEN": TOKEN,
        }
        self.bin = folder / "bin"

    def sh(self, script, cwd):
        return output_of("sh", "-ec", script, cwd=cwd, env=self.variables)

    def python(self, script, cwd):
        return output_of(self.bin / "python", "-c", script, cwd=cwd, env=self.variables)


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, checkout)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def user(wheel, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("environment"))
    user.sh(f"pip install '{wheel}'", wheel.parent)
    return user


@pytest.fixture
def clone(checkout, tmp_path):
    return shutil.copytree(checkout, tmp_path / "clone")


def test_the_wheel_holds_the_four_packages_whole_and_nothing_else(wheel, checkout):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    folders = [folder for name in PACKAGES for folder in checkout.glob(f"*/{name}")]
    assert len(folders) == len(PACKAGES)
    assert held == {
        str(path.relative_to(folder.parent))
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_it_installs_from_a_git_url_and_runs_the_readme(clone, tmp_path):
    identity = "-c user.name=test -c user.email=test@example.invalid"
    user, (script,) = User(tmp_path / "environment"), texts("README.md", "sh")
    user.sh(f"git init -q; git add -A; git {identity} commit -qm clone", clone)
    assert "pip install .\n" in script
    output = user.sh(script.replace("pip install .", f"pip install 'git+{clone.as_uri()}'"), clone)
    assert "The best arm is before 9am" in output
    assert len(list(clone.glob("runs/*/report.html"))) == 2


def test_make_run_sets_itself_up(clone):
    output = output_of("make", "run", "ARGS=", f"PYTHON={sys.executable}", cwd=clone)
    (console,) = texts("README.md", "console")
    shown = console.removeprefix("$ make run").removesuffix("...\n")
    assert " ".join(shown.split()) in " ".join(output.split())
    assert (clone / ".venv/bin/meshbandit").exists()


def test_the_guide(user, tmp_path):
    output = ""
    for language, text, name in blocks("docs/guide.md"):
        if name:
            (tmp_path / name).write_text(text)
        elif language == "text":
            assert " ".join(text.split()) in " ".join(output.split())
        else:
            output = getattr(user, language)(text, tmp_path)
    assert (tmp_path / "checkout/report.html").is_file()
    (scenario,) = texts("docs/formats.md", "toml")
    (tmp_path / "formats.toml").write_text(scenario)
    assert "Best arm: globex" in user.sh("meshbandit check formats.toml", tmp_path)


def test_the_inputs_page(user, tmp_path):
    means, rewards, counts = texts("docs/inputs.md", "csv")
    _, edges = texts("docs/inputs.md", "text")
    for flag, text, agents in (
        ("means", means, 2),
        ("rewards", rewards, 1),
        ("counts", counts, 1),
        ("topology", edges, 3),
    ):
        (tmp_path / "input").write_text(text)
        facts = json.loads(user.sh(f"meshbandit check --{flag} input --json", tmp_path))
        assert (facts["agents"], facts["graph"]["directed"]) == (agents, flag == "topology")


def test_the_papers_page(user, tmp_path):
    (script,), (_, commands) = texts("docs/paper.md", "python"), texts("docs/paper.md", "sh")
    assert script.rstrip().endswith(f"# {user.python(script, tmp_path)}")
    output = user.sh(commands, tmp_path)
    assert "50/50" in output and "20/20" in output
