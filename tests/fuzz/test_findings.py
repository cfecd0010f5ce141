"""What fuzzing has found. Each of these raised, or was stored and then stopped a restart."""

import msgpack
import pytest

from fuzz import agent, calls, journals
from fuzz.scenes import moments, numbered
from meshbandit._base import RunError
from meshbandit._policies.split.live.open_periods import BookState, PackedPeriod
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.shelf import Shelf
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.choices.table import RowTable
from meshbandit._stats import Moments
from meshbandit._storage import MemoryRows


def unpacked(data):
    return msgpack.unpackb(data, strict_map_key=False)


def changed(data, path, value):
    """A message with the value at a path replaced, or None if it has nothing there."""
    root = holder = unpacked(data)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    try:
        for step in steps:
            holder = holder[step]
        earlier = holder[last]
    except (IndexError, KeyError, TypeError):
        return None
    holder[last] = value(earlier) if callable(value) else value
    return msgpack.packb(root)


def outcomes(path, value):
    """Of the change, in each recorded message that has the path and is taken without it."""
    found = moments(at_coordinator=False)
    damaged = ((each, changed(each.arrival.data, path, value)) for each in found)
    return [
        agent.deliver(moment, data)
        for moment, data in damaged
        if data is not None and agent.deliver(moment, moment.arrival.data) == "accepted"
    ]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("1.assignments.0.reporters.0", 7),
        ("1.assignments.0.sends_to.0", 4_096),
        ("1.assignments.0.verdict_from", 7),
        ("1.mesh.sites", lambda names: [f"not {name}" for name in names]),
        ("1.assignments.0.lambda2", 1.0),
        ("1.assignments.0.error_share", 0.0),
        ("1.assignments.0.weights.0", 1.3),
        ("1.assignments.0.weights", []),
        ("1.assignments.0.start_slot", 1_024),
        ("1.mesh.experiments.0.policy.delta", 0),
        ("1.mesh.experiments.0.scale.minimize", True),
        ("1.data", lambda table: table[:-3]),
        ("6.evidence.comparisons.0.arms.1", 0),
        ("6.evidence.comparisons.0.table", lambda table: b"\xff" * len(table)),
        ("6.evidence.comparisons.0.table", lambda table: bytes(len(table))),
        ("6.evidence.seconds", -1.0),
        ("6.version.state.evidence.arms", 10**12),
    ],
)
def test_a_message_whose_parts_disagree_is_refused(path, value):
    assert "refused" in outcomes(path, value)


def test_an_experiment_cannot_change_its_meaning_under_an_older_revision():
    def other_policy(revision):
        def change(mesh):
            mesh["experiments"][0]["policy"]["name"] = "drrb"
            return mesh | {"revision": revision}

        return lambda mesh: mesh and change(mesh)

    for revision in (0, 1_000):
        assert "refused" in outcomes("1.mesh", other_policy(revision))


def test_a_neighbour_that_has_no_contact_is_no_error():
    assert outcomes("1.contacts", {})


@pytest.mark.parametrize(
    ("part", "path", "value"),
    [
        ("site", "site", 7),
        ("site", "mesh.experiments.0.horizon", "soon"),
        ("experiment 0", "epochs.0.members.0", 1),
        ("0/placement", "assignment.hears_from", [9]),
    ],
)
def test_a_journal_whose_parts_disagree_is_refused(part, path, value):
    bodies = {at: body for at, (*_, place, body) in enumerate(journals.entries()) if part in place}
    damaged = {at: changed(body, path, value) for at, body in bodies.items()}
    assert "refused" in [journals.run(numbered(at, body)) for at, body in damaged.items() if body]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xc1",
        msgpack.packb([0, 1, [0, True], 0.0, True, True, "key"]).replace(b"key", b"\xff" * 3),
        (b"\x9a" + msgpack.packb([0, 1, [0, True], 0.0, True, True, None, False, None])[1:]) * 9999,
    ],
    ids=["empty", "no msgpack", "no text", "too deep"],
)
def test_a_damaged_row_is_refused_whenever_it_is_read(body):
    rows = MemoryRows([(bytes(4) + b"k" + bytes(6), body)])
    table = RowTable(rows, 0, b"k", Chosen)
    for read in (lambda: table.get(0), lambda: table.scan(0, None)):
        with pytest.raises(RunError, match="the journal holds state that this release cannot read"):
            read()


def test_a_stored_choice_with_an_impossible_serial_number_is_refused():
    entries = enumerate(journals.entries())
    logs = [at for at, (process, _, (kind, _), _) in entries if kind == "log"]
    body = msgpack.packb([[0, 2**64 - 1, [1, True], 64, False]])
    assert {journals.run(numbered(at, body)) for at in logs} == {"refused"}


def test_a_damaged_period_is_refused_when_it_is_unpacked():
    shelf, name = Shelf(BookState({}, [0], Moments.zeros(1)), 0, 1.0, 0, print), Period(0, 0)
    shelf.load([PackedPeriod(0, name, 0, 0, 0.0, False, 0, b"not compressed")])
    with pytest.raises(RunError, match="the journal holds state that this release cannot read"):
        shelf[name]


def test_a_signed_ticket_with_an_impossible_probability_is_ignored():
    call = msgpack.unpackb(calls.seeds()[0])
    call["stub"] = call["stub"][:-4] + b"\xff" * 4
    assert calls.run(msgpack.packb(call)) == "refused"
