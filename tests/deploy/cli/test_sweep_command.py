"""`meshbandit sweep`, the curves of `simulate`, and repeated flags."""

import json
import signal

import pandas as pd
import pytest
from support import cli, until


def test_a_sweep_writes_its_table_and_figures_and_warns_of_a_repeated_flag(tmp_path):
    words = "sweep --vary agents=2,3 --policy tally --policy central --horizon 50 --out o --json"
    done = cli(*words.split(), "--trials", 9, "--trials=2", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    warnings = [line for line in done.stderr.splitlines() if line.startswith("warning")]
    assert warnings == ["warning: --trials is given 2 times, and only its last value counts: 2"]
    table = pd.read_csv(tmp_path / "o/sweep.csv")
    assert list(table.regret) == [row["regret"] for row in json.loads(done.stdout)]
    assert list(table.trials) == [2] * 4
    assert list(table) == [
        *("agents", "policy", "trials", "regret", "regret_se", "messages", "messages_se"),
        *("decided_trials", "wrong_trials", "requests_to_decision", "requests_to_decision_se"),
        *("bytes", "bytes_se"),
    ]
    for name in ("regret", "messages", "bytes", "curves"):
        vector = (tmp_path / f"o/{name}.pdf").read_bytes()
        assert vector.startswith(b"%PDF") and b"/Subtype /Image" not in vector
        assert b"/Type3" not in vector
        assert (tmp_path / f"o/{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.system
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_resumes_to_the_same_table(tmp_path, start, stop):
    words = [
        "sweep",
        "--vary",
        "seed=0,1",
        "--horizon",
        20_000,
        "--gap",
        0,
        "--trials",
        3,
        "--workers",
        1,
    ]
    first = start(*words, "--out", "cut")
    until(lambda: list(tmp_path.glob("cut/finished/*.json")))
    first.popen.send_signal(stop)
    assert first.wait() == (130 if stop == signal.SIGINT else -stop)
    assert ("--out cut resumes" in first.stderr) == (stop == signal.SIGINT)
    assert "resuming after" in cli(*words, "--out", "cut", cwd=tmp_path).stderr
    cli(*words, "--out", "whole", cwd=tmp_path)
    for name in ("sweep.csv", "curves.csv", "trials.csv", "regret.pdf"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.system
def test_simulate_exports_its_curves(tmp_path):
    done = cli("simulate", "--trials", 3, "--horizon", 500, "--out", "o", "--json", cwd=tmp_path)
    (result,) = json.loads(done.stdout)["results"]
    last = pd.read_csv(tmp_path / "o/curves.csv").iloc[-1]
    assert last.slot == 500 and last.regret == pytest.approx(result["regret"]["individual_mean"])
    assert (tmp_path / "o/curves.pdf").exists() and (tmp_path / "o/curves.png").exists()
