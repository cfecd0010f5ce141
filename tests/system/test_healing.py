"""Real links fail between real hosts, while the coordinator is gone for good."""

import subprocess
import sys

import pytest
from soak.__main__ import UNSHARE
from support import ROOT, environment

pytestmark = pytest.mark.system


def test_a_mesh_counts_on_and_a_new_coordinator_collects_every_reward(tmp_path):
    line = [*UNSHARE, sys.executable, "-m", "soak.healing", tmp_path, "5", "0"]
    done = subprocess.run(
        line, cwd=ROOT / "tests", env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
