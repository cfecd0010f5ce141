"""Runs the commands and scripts of docs/studies.md. The long sweeps get fewer trials and slots."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT

pytestmark = pytest.mark.system


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(*command, cwd):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()
    return done.stdout + done.stderr


def test_the_commands(tmp_path):
    headline, *others = blocks("docs/studies.md", "sh")
    assert "--trials 20 --horizon 100000" in headline
    shorter = headline.replace("--trials 20 --horizon 100000", "--trials 2 --horizon 1000")
    script = "".join([shorter, *others]).replace("--horizon 30000 ", "--horizon 500 ")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    output = run("sh", "-ec", script, cwd=tmp_path)
    for name in ("link-up", "personal"):
        assert (tmp_path / name / "regret.png").exists()
    personal = pd.read_csv(tmp_path / "personal/sweep.csv").query("personal == 1")
    assert 10 * personal.regret.iloc[0] < personal.regret.iloc[1]
    assert "resuming after 20 trials of 60" in output
    sites, links, late = (
        pd.read_csv(tmp_path / name / "sweep.csv") for name in ("sites", "links", "late")
    )
    assert len(sites) == 4 * 2 * 3 and (sites.regret > 0).all()
    assert links[links.policy.str.startswith("drrb")].requests_to_decision.is_monotonic_increasing
    assert (late.query("rule == 'live'").decided_trials == 10).all()
    page = (ROOT / "docs/studies.md").read_text()
    for path in (tmp_path / "links").iterdir():
        assert re.search(rf"`{path.stem}(\.csv|\.toml|/)?`", page), path.name
    for name in ("sweep", "curves", "trials"):
        columns = pd.read_csv(tmp_path / f"links/{name}.csv").columns[1:]
        assert [column for column in columns if f"`{column}`" not in page] == []


def test_the_scripts(tmp_path):
    objects, policy = (
        run(sys.executable, "-c", script, cwd=tmp_path)
        for script in blocks("docs/studies.md", "python")
    )
    assert "small world" in objects and (tmp_path / "regret.svg").exists()
    regrets = {line.split()[0]: float(line.split()[2]) for line in policy.splitlines()[1:3]}
    assert regrets["Alone"] > 5 * regrets["tally"]
