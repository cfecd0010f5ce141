"""The soak's own checks can fail: each is given a small record with one fault planted in it."""

import json

import pytest

from soak.audit import audit
from soak.traffic import Visit
from soak.usage import SLACK, WATCHED, Usage

VISITS = [
    Visit("default", "lima", "first", "id-1", "a", reward=1, accepted=True),
    Visit("default", "lima", "second", "id-2", "a"),
]


def audited(folder, plant):
    lines = [
        vars(visit) | {"outcome": "rewarded" if visit.accepted else "defaulted"} for visit in VISITS
    ]
    summary = {
        **{"experiment": "default", "decided": False, "incomplete_sites": {}, "site_requests": {}},
        **{"pulls": {"lima": {"a": 2}}, "rewards": {"a": {"rewarded": 1}}},
        **{"requests": 2, "uncounted_requests": 0, "waiting_requests": 0},
    }
    plant(lines, summary)
    (folder / "decisions").mkdir()
    (folder / "decisions/lima.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return audit(folder, VISITS, {"default": summary})


def test_a_true_record_passes(tmp_path):
    assert audited(tmp_path, lambda lines, summary: None) == []


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (lambda lines, summary: lines.pop(), "decision log: 1 missing"),
        (lambda lines, summary: lines.append(lines[0]), "decision log: 1 too many"),
        (lambda lines, summary: lines[0].update(outcome="defaulted"), "has the reward None"),
        (lambda lines, summary: summary["pulls"]["lima"].update(a=3), "choices: 1 too many"),
        (lambda lines, summary: summary["rewards"]["a"].update(rewarded=0), "rewards: 1 missing"),
        (lambda lines, summary: summary.update(requests=1), "uncounted and waiting, of 2"),
        (lambda lines, summary: summary.update(incomplete_sites={"lima": "down"}), "lacks counts"),
    ],
)
def test_each_planted_fault_is_found(tmp_path, plant, finding):
    assert finding in "\n".join(audited(tmp_path, plant))


@pytest.mark.parametrize("what", SLACK)
def test_growth_is_found_but_not_warming_up(what):
    usage = Usage(mesh=None)
    for quarter, value in enumerate([0, 100, 100, 100]):
        for name in WATCHED:
            for each in SLACK:
                usage.samples[name, each, quarter] = [value * 1_000]
    assert usage.growth() == []
    usage.samples["lima", what, 3] = [100_001 + SLACK[what]]
    (found,) = usage.growth()
    assert found.startswith(f"lima: {what} grew")
