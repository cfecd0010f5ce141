"""How an answer is built from what learners report, written as JSON, and worded."""

import dataclasses
import json

import msgspec
import pytest
from answer_support import SETUP, answer_with
from msgspec.structs import replace

from meshbandit._config import Scale
from meshbandit._mesh.messages import Estimates
from meshbandit._results import (
    Answer,
    Basis,
    Estimate,
    Gap,
    Learned,
    LiveStatus,
    Wording,
    answer_of,
    as_json,
    from_json,
    json_struct,
)

THREE = dataclasses.replace(SETUP, label="tally", arms=["a", "b", "untried"], scale=Scale(0, 16))
VIEW = Estimates(0, None, [0.5, 0.25], [0.375, 0.125], [0.75, 0.4375], [0, 0])


def answer_to(view, **setup):
    return answer_of(dataclasses.replace(THREE, **setup), Learned.of(view, None, 0.05, [50, 40]))


def test_costs_are_given_in_the_users_units_with_the_low_end_first():
    answer = answer_to(VIEW, scale=Scale(0, 16, minimize=True))
    assert (answer.best_arm, answer.requests) == ("a", 90)
    assert answer.estimates["a"] == Estimate(8, 4, 10)


def test_a_retired_leader_is_no_answer():
    answer = answer_to(replace(VIEW, decided_at=30, left_at=[0, 30]), arms=["a", "b"], retired=[0])
    assert (answer.best_arm, answer.decided, answer.decided_at) == (None, False, None)
    assert (answer.candidates, answer.eliminated, answer.retired) == ([], {"b": 30}, ["a"])


@pytest.mark.parametrize("minimize", [False, True])
def test_gaps_follow_from_intervals_where_a_policy_has_none(minimize):
    answer = answer_to(VIEW, scale=Scale(0, 16, minimize))
    assert answer.gaps() == {"b": Gap(mean=4, low=-1, high=10)}
    assert replace(answer, decided=True, candidates=["a"]).gaps()["b"].low == 0


@pytest.mark.parametrize(
    "answer", [answer_to(VIEW), answer_to(None), answer_with({"b": Gap(0.1, 0.0, 0.2)})]
)
def test_an_answer_is_flat_json_and_is_read_back_the_same(answer):
    document = as_json(answer)
    assert document == json.loads(json.dumps(document))
    assert document["minimize"] is False and document["threshold"] is None
    assert ("shares" in document) == (answer.comparison is not None)
    assert from_json(document | {"unknown": 1}, Answer) == answer


def test_a_group_that_lacks_a_key_is_refused():
    document = as_json(answer_with({}))
    del document["gaps"]
    with pytest.raises(msgspec.ValidationError, match="missing required field `gaps`"):
        from_json(document, Answer)


def test_the_schema_of_a_status_requires_only_what_concerns_the_site():
    schema = msgspec.json.schema(json_struct(LiveStatus, "Status"))["$defs"]["Status"]
    assert set(schema["required"]) == {
        *("unmatched_events", "ignored_tickets"),
        "status",
        "site",
        "experiments",
        "lost_writes",
        "neighbours",
        "warnings",
    }
    assert {*as_json(answer_with({})), "rewards", "means_here"} <= schema["properties"].keys()
    assert schema["properties"]["best_arm"]["description"] == "The leader."


def test_means_that_say_nothing_yet_are_not_shown():
    wording = Wording(answer_with({"b": Gap(0.1, -0.9, 0.9)}))
    assert wording.headline() == "Undecided: too few requests"
    assert wording.cells("b") == {
        "mean": "",
        "behind by": "",
        "interval": "-0.9 to 0.9",
        "share": "0.0%",
    }


def test_a_whole_log_has_visitors_and_no_clock():
    whole = Basis(
        horizon=100,
        certificate_about="world",
        ran_out=True,
        more_rows_needed=None,
        counted_whole=True,
        sizes_differ=False,
        test=None,
    )
    answer = answer_with({"b": Gap(0.1, -0.9, 0.9)}, requests=12)
    wording = Wording(answer, whole)
    assert (wording.clock, wording.notes()) == (None, ["12 visitors counted."])
    assert (
        wording.verdict().startswith("Undecided: a leads") and wording.cells("a")["mean"] == "0.6"
    )
    played = Wording(answer, replace(whole, counted_whole=False))
    assert (played.clock, played.notes()) == ("slot", ["12 requests counted."])
    assert played.verdict().startswith("The log ran out. Undecided: too few")
