"""The commands of docs/live.md and of the live examples, run as they are written."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import DEADLINE_SECONDS, ROOT, free_port


def follow(page, folder, ports=(), before="", after=""):
    """The output of a page's commands, and their result. Its ports give way to free ones."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    free = {str(port): str(free_port()) for port in ports}
    text = before + (ROOT / page).read_text() + after
    text = re.sub(r"\b\d{4}\b", lambda number: free.get(number[0], number[0]), text)
    for name, code in re.findall(r"as `([\w.]+)`:\n\n```python\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(code)
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-ec", script],
            cwd=folder,
            env={**os.environ, "PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = shell.wait(DEADLINE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    text = (folder / "output").read_text()
    assert code == 0 and "Traceback" not in text, text
    (summary,) = folder.glob("runs/*/summary.json")
    return text, json.loads(summary.read_text())


@pytest.mark.system
def test_the_live_page_ends_with_the_answer_that_it_shows(tmp_path):
    text, summary = follow("docs/live.md", tmp_path, [7400, 8001, 8002, 8003])
    assert '"arm":' in text and '"accepted":' in text
    assert (summary["best_arm"], summary["decided"], summary["warnings"]) == ("shipping", True, [])


@pytest.mark.system
def test_the_page_on_changes_follows_from_the_mesh_of_the_live_page(tmp_path):
    start, _ = (ROOT / "docs/live.md").read_text().split("## Choose and reward")
    text, summary = follow("docs/operations.md", tmp_path, [7400, 8001, 8002, 8003], before=start)
    assert '"accepted":true' in text and "Agents serve wallet from now on" in text
    assert "no answer from" not in text and summary["status"] == "complete"


@pytest.mark.system
def test_the_pages_on_launches_and_rollouts_follow_from_that_mesh_too(tmp_path):
    start, _ = (ROOT / "docs/live.md").read_text().split("## Choose and reward")
    before = start + (ROOT / "docs/launches.md").read_text()
    stop = "```sh\nmeshbandit stop --join tcp://127.0.0.1:7400\nwait\n```"
    text, _ = follow("docs/rollouts.md", tmp_path, [7400, 8001, 8002, 8003], before, stop)
    assert "Ship wallet" in text and "It does not raise errors" in text
    assert "has the results of 2 experiments: checkout, headline" in text
    assert "Ended undecided: no data" not in text


def test_the_shops_certify_the_headline_that_only_one_prefers(tmp_path):
    text, summary = follow("examples/variants/README.md", tmp_path, [7400, 8001, 8002, 8003])
    assert text.count("settled on shipping") == 3
    assert (summary["status"], summary["decided"]) == ("complete", True)
    assert summary["estimates"]["shipping"]["mean"] == pytest.approx(0.6, abs=0.15)
    assert summary["rewards"]["reviews"]["missing"] > 0 and summary["warnings"] == []


def test_the_codecs_are_measured_in_milliseconds(tmp_path):
    _, summary = follow("examples/codecs/README.md", tmp_path)
    assert (summary["range"], summary["minimize"], summary["decided"]) == ([0, 5], True, True)
    means = {arm: estimate["mean"] for arm, estimate in summary["estimates"].items()}
    assert summary["best_arm"] == min(means, key=means.get) and min(means.values()) > 0
    assert all(counts["rewarded"] > 3 for counts in summary["rewards"].values())
