"""A policy that was written against release 0.1.0 gives the same result here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_mesh

from meshbandit import policies
from meshbandit_lab import simulate

SETTINGS = {"agents": 4, "arms": 3, "topology": "path", "horizon": 60, "seed": 5}
COMPARED = ("pulls", "estimates", "best_arm", "regret")

UNDER_THE_RELEASE = """
import dataclasses, json, sys
from meshbandit import policies
from meshbandit_lab import simulate

assert sys.argv[2] in policies.__file__
(result,) = simulate(**json.loads(sys.argv[1])).values()
kinds = {name: getattr(policies, name) for name in policies.__all__}
names = {name: [each for each in vars(kind) if each[0] != "_"] for name, kind in kinds.items()}
fields = [each.name for each in dataclasses.fields(policies.Context)]
print(json.dumps({"summary": result.summary(), "names": names, "fields": fields}))
"""


@pytest.fixture(scope="module")
def greedy(released):
    """The released example, and what the release says of it and of its own interface."""
    root = Path(released["PYTHONPATH"].split(os.pathsep)[0]).parent
    plugin = f"{root}/examples/policy/greedy.py:Greedy"
    settings = {**SETTINGS, "policy": [f"{plugin}[epsilon=0.3]"], "trials": 1}
    command = [sys.executable, "-c", UNDER_THE_RELEASE, json.dumps(settings), str(root)]
    output = subprocess.check_output(command, env=os.environ | released, cwd=root)
    return plugin, settings, json.loads(output)


def test_every_name_of_the_released_interface_is_still_there(greedy):
    *_, release = greedy
    assert set(release["names"]) == {"Context", "Inbox", "Policy"}
    for name, members in release["names"].items():
        assert set(members) <= set(dir(getattr(policies, name))), name
    assert list(policies.Context.__match_args__) == release["fields"]


async def test_the_released_example_learns_as_it_did(greedy, tmp_path):
    plugin, settings, release = greedy
    (simulated,) = simulate(**settings).values()
    run = await run_mesh(
        tmp_path, lambda site: {"policy": plugin}, policy=settings["policy"], **SETTINGS
    )
    for name in COMPARED:
        assert simulated.summary()[name] == run[name] == release["summary"][name], name
    assert release["summary"]["communication"].items() <= run["communication"].items()
