"""The report and the terminal give a served experiment's briefing, and nothing for researchers."""

import json
import shutil
import sys
from html import unescape

import pytest
from briefing_support import PHONE, saved, shop
from support import ROOT

from meshbandit import InputError
from meshbandit_coordinator._results import ResultFolders, read_summary
from meshbandit_deploy._terminal import finish
from meshbandit_lab._report import write_report
from meshbandit_lab._wording import briefing_for

ANSWER = shop(buy=(0.10, 0.13, 0.14), segments={PHONE: (0.15, 0.09, 0.1)})


def printed(summary, folder, capsys):
    finish(summary, folder, as_json=False)
    return capsys.readouterr().out


def test_both_have_all_of_the_briefing_in_its_order(tmp_path, capsys):
    summary = saved(tmp_path, ANSWER)
    briefing = briefing_for(read_summary(summary))
    page = unescape(write_report(tmp_path).read_text().split("<body>")[1])
    parts = [briefing.title, briefing.verdict, *briefing.reasons, briefing.serving]
    for table in briefing.metrics:
        parts.append(table.about)
        for row in table.rows:
            parts += [row.arm, row.mean, row.change.estimate, row.change.interval, row.state]
    parts += [*briefing.exceptions.places, briefing.exceptions.command, briefing.promise]
    for text in page, printed(summary, tmp_path, capsys):
        place = 0
        for part in parts:
            place = text.index(part, place)
        assert briefing.period in text and briefing.exceptions.command != ""
        assert not any(word in text.lower() for word in ("seed", "λ", "regret", "missing", "slot"))


@pytest.mark.parametrize(("columns", "has_picture"), [(120, True), (86, True), (72, False)])
def test_a_terminal_has_a_picture_where_there_is_room(
    tmp_path, capsys, monkeypatch, columns, has_picture
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = printed(saved(tmp_path, ANSWER), tmp_path, capsys).splitlines()
    rows = [line for line in lines if line.startswith("one-click  ")]
    assert len(rows) == 3 and all(row.endswith("harmful: stopped") for row in rows)
    assert all(("|" in row) == has_picture and len(row) <= columns for row in rows)


@pytest.mark.parametrize("release", ["1", "2"])
def test_a_live_result_of_an_earlier_release_has_a_briefing(tmp_path, capsys, release):
    folder = shutil.copytree(ROOT / "tests/samples" / release / "run", tmp_path / "result")
    summary = json.loads((folder / "summary.json").read_text()) | {"horizon": None}
    (folder / "summary.json").write_text(json.dumps(summary))
    assert "metrics" not in summary
    collected = ResultFolders(folder, print).read(None).summary
    for text in unescape(write_report(folder).read_text()), printed(collected, folder, capsys):
        assert summary["best_arm"] in text and "against the leader" in text


@pytest.mark.parametrize(
    "damage",
    [{"control": "nobody"}, {"harmful": {"nobody": "errors"}}, {"harmful": {"wallet": "x"}}],
)
def test_a_decision_that_names_what_is_not_there_is_damaged(tmp_path, damage):
    (tmp_path / "summary.json").write_text(json.dumps(saved(tmp_path, ANSWER) | damage))
    with pytest.raises(InputError, match=r"summary\.json is damaged"):
        write_report(tmp_path)
