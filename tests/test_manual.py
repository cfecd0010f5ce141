"""The manual against the code. tests/system/test_examples.py runs its examples."""

import json
import re
import runpy

import pytest
import typer
from support import ROOT, run_mesh

import meshbandit
import meshbandit.policies
import meshbandit_lab
from meshbandit_deploy._cli import app_for

DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("examples/*/README.md")]
FLAGS_OF_OTHER_PROGRAMS = {"--help", "--scale", "--exit-code-from", "--constraint"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_settings_page_is_what_its_script_writes():
    page = runpy.run_path(str(DOCS / "settings.py"))["page"]()
    assert (DOCS / "settings.md").read_text() == page, "run: python docs/settings.py"


def test_the_reference_lists_every_command():
    cells = re.findall(r"^\| (`.*?`) \|", prose(DOCS / "reference.md"), re.MULTILINE)
    assert set(typer.main.get_command(app_for([])).commands) <= set(
        re.findall(r"\w+", " ".join(cells))
    )


def test_every_flag_that_the_manual_names_exists():
    def flags_of(command):
        own = {each for param in command.params for each in param.opts + param.secondary_opts}
        return own.union(*map(flags_of, getattr(command, "commands", {}).values()))

    known = flags_of(typer.main.get_command(app_for([]))) | FLAGS_OF_OTHER_PROGRAMS
    for page in PAGES:
        assert set(re.findall(r"`(--[a-z-]+)", prose(page))) <= known, page.name


def test_the_reference_names_all_that_is_public():
    words = set(re.findall(r"\w+", prose(DOCS / "reference.md")))
    attributes = {name for name in vars(meshbandit_lab.Simulation) if name[0] != "_"}
    packages = meshbandit, meshbandit.policies, meshbandit_lab
    assert {name for package in packages for name in package.__all__} | attributes <= words


async def test_the_formats_page_names_every_field_of_a_result(tmp_path):
    summary = await run_mesh(tmp_path, agents=2, arms=2, horizon=50)
    (instance,) = tmp_path.glob("*/instance.json")
    parts = [summary[name] for name in ("graph", "regret", "communication", "seconds")]
    parts += [summary, summary["epochs"][0], json.loads(instance.read_text())]
    named = set(re.findall(r"`(\w+)`", prose(DOCS / "formats.md")))
    assert {field for part in parts for field in part} <= named
