"""This checkout beside the last release, which runs from its own commit."""

import subprocess
import sys

import pytest
from support import environment, summary_of


@pytest.mark.parametrize("radius", ["paper", "tight"])
def test_a_seeded_drrb_run_gives_the_releases_result_to_the_bit(radius, released, tmp_path):
    where = [sys.executable, "-c", "import meshbandit; print(meshbandit.__file__)"]
    found = subprocess.check_output(where, env=environment(**released), text=True)
    assert found.startswith(released["PYTHONPATH"].partition(":")[0])
    words = "run", "--agents", 3, "--arms", 3, "--gap", 0.6, "--horizon", 6_000, "--seed", 5
    words += "--radius", radius
    then, now = summary_of(*words, cwd=tmp_path, **released), summary_of(*words, cwd=tmp_path)
    assert then["eliminated"]
    for key in ("best_arm", "decided_at", "eliminated", "estimates", "pulls", "regret"):
        assert now[key] == then[key], key
