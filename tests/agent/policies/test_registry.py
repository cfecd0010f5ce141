"""A policy lives in its own folder. The rest of the program knows it only by its description."""

import ast
import re
import sys

import pytest
from support import ROOT, run_mesh

from meshbandit import InputError, _policies
from meshbandit._policies import built_in
from meshbandit_lab import simulate

POLICIES = ROOT / "agent/meshbandit/_policies"
FOLDERS = [
    file.parent for file in POLICIES.glob("*/__init__.py") if "DESCRIPTIONS" in file.read_text()
]

NEW_POLICY = """
from dataclasses import dataclass, replace

import numpy as np

from meshbandit._policies import Parameters
from meshbandit._policies.lockstep import Policy, describe_lockstep


@dataclass
class Options:
    arm: int = 0


class Stubborn(Policy):
    fields = {"nothing": (0, 1)}

    def plan(self):
        return np.full((*self.context.shape, 1), int(self.context.options.get("arm", 0)))

    def message(self, rewards):
        return {"nothing": rewards}

    def merge(self, inbox):
        pass

    def estimates(self):
        return np.zeros((*self.context.shape, self.context.arms))


described = describe_lockstep("stubborn", lambda context, *_: Stubborn(context))
DESCRIPTIONS = (replace(described, parameters=Parameters(options=Options)),)
"""


def ways_of_telling_policies_apart(source):
    """The lines that compare with a policy's name, or that import from a policy's own folder."""
    names = re.compile(rf"({'|'.join(built_in())})(\[.*)?")
    folders = re.compile(rf"meshbandit\._policies\.({'|'.join(each.name for each in FOLDERS)})\b")
    for node in ast.walk(ast.parse(source)) if names.search(source) else ():
        is_prefix_test = getattr(getattr(node, "func", None), "attr", "") == "startswith"
        if is_prefix_test or isinstance(node, ast.Compare | ast.MatchValue):
            texts = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
            if any(names.fullmatch(str(text)) for text in texts):
                yield node.lineno
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if any(folders.match(prefix + each.name) for each in node.names):
                yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "policy.name == 'tally'",
        "name in ('drrb', 'other')",
        "spec.startswith('dis-ucb')",
        "match name:\n case 'split': pass",
        "from meshbandit._policies.tally.learner import TallyLearner",
        "from meshbandit._policies import drrb",
    ],
)
def test_the_search_below_finds_what_it_is_meant_to(source):
    assert len(list(ways_of_telling_policies_apart(source))) == 1


def test_no_code_outside_a_policys_folder_tests_its_name_or_can_test_its_type():
    files = [
        file
        for package in ("agent", "coordinator", "lab", "deploy")
        for file in (ROOT / package).glob("meshbandit*/**/*.py")
        if "migrations" not in file.parts  # They know what each policy used to store.
        and "_launches" not in file.parts  # It is split's own simulator, for `plan`.
        and not any(map(file.is_relative_to, FOLDERS))
    ]
    assert len(files) > 100
    found = [
        f"{file.relative_to(ROOT)}:{line}"
        for file in files
        for line in ways_of_telling_policies_apart(file.read_text())
    ]
    assert found == []


@pytest.fixture
def new_folder(tmp_path, monkeypatch):
    (tmp_path / "more/stubborn").mkdir(parents=True)
    (tmp_path / "more/stubborn/__init__.py").write_text(NEW_POLICY)
    monkeypatch.setattr(_policies, "__path__", [*_policies.__path__, str(tmp_path / "more")])
    built_in.cache_clear()
    yield
    built_in.cache_clear()
    del sys.modules["meshbandit._policies.stubborn"]


async def test_a_new_folder_is_a_new_policy_with_settings_of_its_own(new_folder, tmp_path):
    settings = {"policy": ["stubborn[arm=2]"], "agents": 2, "arms": 3, "horizon": 20}
    (trial,) = simulate(trials=1, workers=1, **settings).values()
    assert trial.pulls[0].tolist() == [[0, 0, 20]] * 2
    run = await run_mesh(tmp_path, **settings)
    assert run["pulls"] == trial.summary()["pulls"]
    with pytest.raises(InputError, match="stubborn has no setting 'arms'"):
        simulate(policy="stubborn[arms=2]")
