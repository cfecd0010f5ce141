"""What each command does and refuses, with the real cores on a simulated network."""

from random import Random

import pytest
from faults.application import check_counts
from faults.commands import start_traffic
from faults.live_world import PATIENT_SECONDS, LiveWorld
from faults.world import HUB, OPERATOR, stored_bytes
from support import problem_of

from meshbandit._base import limits
from meshbandit._mesh.messages import (
    AddArm,
    AddSite,
    Collect,
    EndExperiment,
    ListExperiments,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit._site.core import Phase
from meshbandit._storage import Stored

SITES = ["s0", "s1", "s2", "s3"]
TIE = {"arm_names": ["b", "e"], "delta": 1e-9}  # Too close to be decided in these tests.
TALLY_TIE = TIE | {"policy": ["tally"], "reward_window": 1.5}


def settings_of(policy):
    settings = {"arm_names": ["a", "b", "c"], "policy": [policy], "reward_window": 1.5}
    return settings | ({"min_duration": 0} if policy == "split" else {})


class Mesh(LiveWorld):
    """Four sites on a ring, with traffic. With no policy it has no experiment."""

    def __init__(self, policy="split", **settings):
        own = settings_of(policy) if policy else {}
        settings = {"topology": "ring:2", "on_loss": "evict", **own, **settings}
        problem = problem_of(live=True, sites=SITES, patience=3, **settings)
        super().__init__(problem, Random(0), tick_seconds=0.5)
        for site in self.sites:
            start_traffic(self, site)

    def evidence(self, name="default"):
        return self.command(Collect(experiment=name)).summary["requests"]

    def cut_off(self, site):
        others = [HUB, *range(len(self.sites))]
        self.blocked = {pair for n in others for pair in ((site, n), (n, site))}
        entry = self.mesh.record.sites[site]
        self.run(PATIENT_SECONDS, lambda: entry.membership == "evicted")  # To the very instant.
        assert entry.membership == "evicted"

    def stop(self):
        summary = self.command(Collect(stop=True)).summary
        for name, written in self.results.written.items():
            check_counts(self, name, written)
        return summary


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    """A path from a file, whose default experiment has one arm left."""
    graph = tmp_path_factory.mktemp("graph") / "path.txt"
    graph.write_text("s0 s1\ns1 s2\ns2 s3\n")
    mesh = Mesh(topology=str(graph))
    for command in (
        RetireArm("b"),
        RetireArm("c"),
        StartExperiment("counted", settings_of("tally")),
        StartExperiment("over", settings_of("split")),
        EndExperiment("over", ["a"]),
    ):
        assert not isinstance(mesh.command(command), Refused)
    return mesh


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (StartExperiment("default", TIE), "running already"),
        (StartExperiment("counted", TIE), "with other settings"),
        (StartExperiment("over", settings_of("split")), "has ended"),
        (StartExperiment("", TIE), "has no name"),
        (StartExperiment("x" * 201, TIE), "longer than 200"),
        (StartExperiment("new", {}), "--arm-names"),
        (StartExperiment("new", {"arm_names": ["a", "a"]}), "more than once"),
        (StartExperiment("new", {**TIE, "policy": ["gossip-ucb"], "delta": None}), "cannot serve"),
        (StartExperiment("new", {**TIE, "policy": ["own:Policy"]}), "only a built-in policy"),
        (StartExperiment("new", {**TIE, "topology": "star"}), "not a setting of one experiment"),
        (StartExperiment("new", {**TIE, "colour": "red"}), "no setting 'colour'"),
        (EndExperiment("defualt"), "did you mean 'default'"),
        (EndExperiment("default", ["z"]), "no arm 'z'"),
        (EndExperiment("default", ["b"]), "was retired"),
        (Collect(experiment="nothing"), "no experiment 'nothing'"),
        (AddArm("a"), "already has an arm"),
        (AddArm("b"), "was retired"),
        (AddArm("line\nbreak"), "a line break"),
        (AddArm("d", "counted"), "--policy split"),
        (AddArm("d", "over"), "has ended"),
        (RetireArm("a"), "the last arm"),
        (RetireArm("z"), "no arm 'z'"),
        (RetireArm("a", "counted"), "cannot change"),
        (AddSite("s1"), "already has a site"),
        (AddSite("new"), "--neighbours"),
        (AddSite("new", ["s0", "nowhere"]), "no site 'nowhere'"),
        (RemoveSite("nowhere"), "no site 'nowhere'"),
        (RemoveSite("s1"), "without s1, the graph is not connected"),
    ],
)
def test_a_bad_command_is_refused_and_changes_nothing(unchanging, command, words):
    before = unchanging.hub.session.mesh.config
    answer = unchanging.command(command)
    assert isinstance(answer, Refused) and answer.bad_input and words in answer.reason
    assert unchanging.hub.session.mesh.config == before
    assert len(unchanging.hub.session.record.sites) == len(SITES)


@pytest.mark.parametrize(
    "command",
    [StartExperiment("second", TIE), AddArm("d"), RetireArm("c"), AddSite("new"), RemoveSite("s1")],
    ids=lambda command: type(command).__name__,
)
def test_a_repeat_succeeds_and_changes_nothing(command):
    mesh = Mesh()
    assert mesh.command(command).changed
    config = mesh.hub.session.mesh.config
    assert mesh.command(command).changed is False
    assert mesh.hub.session.mesh.config == config


def test_a_mesh_starts_with_no_experiment_and_refuses_one_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "RUNNING_EXPERIMENTS", 2)
    mesh = Mesh(None)
    assert mesh.command(ListExperiments()).experiments == []
    for name in ("first", "default"):
        assert mesh.command(StartExperiment(name, TIE)).unreached == []
        assert all(site.experiment(name).phase is Phase.LEARNING for site in mesh.sites)
    assert "the limit" in mesh.command(StartExperiment("third", TIE)).reason
    mesh.command(EndExperiment("first", ["b"]))
    assert mesh.command(StartExperiment("third", TIE)).changed
    rows = mesh.command(ListExperiments()).experiments
    assert [(row["name"], row["state"]) for row in rows] == [
        ("first", "ended"),
        ("default", "running"),
        ("third", "running"),
    ]
    assert mesh.stop()["incomplete_sites"] == {}


def test_an_experiment_that_fails_at_a_site_disturbs_no_other():
    mesh = Mesh(**TIE)
    mesh.watcher.expects_refusals = True
    mesh.command(StartExperiment("second", TALLY_TIE))
    mesh.sites[1].experiment("second").host.learner.advance = lambda: 1 / 0
    mesh.wait(10)
    before = mesh.evidence()
    mesh.wait(10)
    assert mesh.evidence() > before
    assert mesh.sites[1].experiment("second").phase is Phase.FAILED
    assert any("second cannot go on at s1: ZeroDivisionError" in line for line in mesh.hub.log)
    mesh.command(AddSite("s1"))
    assert mesh.sites[1].experiment("second").phase is Phase.LEARNING
    assert mesh.stop()["incomplete_sites"] == {}


def test_an_ended_experiment_serves_its_arm_and_keeps_little_also_after_a_restart():
    mesh, sizes = Mesh(None), []
    for name, seconds in (("short", 5), ("long", 50)):
        mesh.command(StartExperiment(name, {**settings_of("split"), **TIE}))
        mesh.wait(seconds)
        assert mesh.command(EndExperiment(name, ["e"])).summary["serving"] == "e"
        mesh.wait(5)
        sizes.append(stored_bytes(mesh.sites[0].disk))
    assert sizes[1] - sizes[0] < 2_000
    assert not [name for name in mesh.hub.disk.parts if name.startswith("report")]
    for process in mesh.processes:
        process.start()
    mesh.wait(3)  # The application checks the arm of each choice.
    assert mesh.sites[0].experiment("long").phase is Phase.ENDED
    assert mesh.command(EndExperiment("long")).summary["serving"] == "e"


def end_without(mesh, site, name):
    """End an experiment while a site, which goes on serving it, cannot reach the coordinator."""
    mesh.command(StartExperiment(name, {**settings_of("split"), **TIE}))
    mesh.wait(5)
    mesh.blocked = {(HUB, site), (site, HUB)}
    summary = mesh.command(EndExperiment(name, ["e"])).summary
    assert list(summary["incomplete_sites"]) == [SITES[site]]
    return summary


def holds_reports(mesh):
    return any(name.startswith("report") for name in mesh.hub.disk.parts)


@pytest.mark.parametrize("has_restarts", [False, True])
def test_a_site_that_missed_the_end_of_an_experiment_hands_in_its_counts_later(has_restarts):
    mesh = Mesh(None, on_loss="wait")
    first = end_without(mesh, 2, "trial")
    mesh.wait(5)
    for process in mesh.processes * has_restarts:
        process.start()
    mesh.blocked = set()
    mesh.wait_for(lambda: mesh.sites[2].experiment("trial").phase is Phase.ENDED)
    last = mesh.results.written["trial"]
    assert last["incomplete_sites"] == {} and last["serving"] == "e"
    assert last["seconds"]["total"] == first["seconds"]["total"]
    check_counts(mesh, "trial", last)
    served = sum(counts["served"] for counts in last["rewards"].values())
    assert last["requests"] + last["uncounted_requests"] + last["waiting_requests"] == served
    assert mesh.command(ListExperiments()).experiments[0]["served"] == served
    assert not holds_reports(mesh)


def test_late_counts_are_in_the_answer_to_collect_and_in_the_results_of_a_stop():
    mesh = Mesh(None, on_loss="wait")
    end_without(mesh, 2, "first")
    mesh.blocked = set()
    assert mesh.command(Collect(experiment="first")).summary["incomplete_sites"] == {}
    end_without(mesh, 1, "second")
    mesh.blocked = set()
    mesh.command(Collect(stop=True))
    assert mesh.results.written["second"]["incomplete_sites"] == {}


def test_removing_a_site_ends_the_wait_for_its_late_counts():
    mesh = Mesh(None, on_loss="wait")
    end_without(mesh, 2, "trial")
    assert holds_reports(mesh)
    mesh.command(RemoveSite("s2"))
    mesh.wait_for(lambda: not holds_reports(mesh))
    assert "was removed" in mesh.results.written["trial"]["incomplete_sites"]["s2"]


def test_a_site_that_was_removed_while_out_of_reach_hands_in_its_counts_later():
    mesh = Mesh(on_loss="wait", **TIE)
    mesh.wait(5)
    mesh.blocked = {(HUB, 2), (2, HUB)}
    assert "did not hand in" in mesh.command(RemoveSite("s2")).warnings[0]
    mesh.blocked = set()
    mesh.wait_for(lambda: mesh.mesh.has_final_counts_of(2))
    assert mesh.stop()["incomplete_sites"] == {}


def test_a_site_that_missed_a_change_is_named_and_follows_on_its_return():
    mesh = Mesh(on_loss="wait")
    mesh.blocked = {(HUB, 2), (2, HUB)}
    assert mesh.command(RetireArm("c")).unreached == ["s2"]
    assert mesh.sites[2].experiment().config.retired == []
    mesh.blocked = set()
    mesh.wait_for(lambda: mesh.sites[2].experiment().config.retired == [2])


def test_an_evicted_site_rejoins_split_by_itself_and_tally_only_when_it_is_added():
    mesh = Mesh(**TIE)
    mesh.command(StartExperiment("counted", TALLY_TIE))
    mesh.wait(10)
    evidence, site = mesh.evidence(), mesh.sites[0]
    mesh.cut_off(0)
    mesh.blocked = set()
    mesh.wait_for(lambda: site.experiment().host.assignment.epoch == 2)
    assert mesh.evidence() >= evidence > 0
    assert site.experiment("counted").phase is Phase.LEFT_OUT
    assert mesh.sites[1].experiment("counted").host.assignment.epoch == 1
    assert mesh.command(AddSite("s0")).changed
    assert site.experiment("counted").phase is Phase.LEARNING
    assert site.experiment().host.assignment.epoch == 2
    assert mesh.stop()["incomplete_sites"] == {}


def test_a_result_keeps_the_last_estimates_of_a_policy_that_has_just_started_over():
    mesh = Mesh("tally", **TIE)
    mesh.wait_for(lambda: mesh.sites[0].experiment().estimates())
    mesh.cut_off(3)
    mesh.blocked |= {(a, b) for a in range(4) for b in range(4)}  # So that no new batch ends.
    summary = mesh.stop()
    assert summary["best_arm"] is not None and not summary["decided"]
    assert any("from epoch 0" in warning for warning in summary["warnings"])


def test_a_site_that_lost_its_journal_returns_once_it_is_allowed():
    mesh = Mesh(**TIE)
    mesh.wait(10)
    evidence, site = mesh.evidence(), mesh.sites[1]
    site.is_up, site.disk = False, Stored()
    mesh.keep_restarting(site)
    mesh.wait_for(lambda: site.error)
    assert "meshbandit site add s1" in str(site.error)
    mesh.command(AddSite("s1"))
    mesh.wait_for(lambda: site.is_placed and site.experiment().host.learner.steps)
    mesh.wait(10)
    assert mesh.evidence() > evidence
    assert mesh.stop()["incomplete_sites"] == {"s1": "an agent there lost its journal"}


def test_a_removed_site_hands_in_its_counts_and_can_be_added_again():
    mesh = Mesh(**TIE)
    mesh.wait(5)
    assert mesh.command(RemoveSite("s1")).warnings == []
    site, key = mesh.sites[1], mesh.sites[1].key
    mesh.wait_for(lambda: not site.contacts)
    assert not any(1 in other.contacts for other in mesh.sites)
    assert site.is_up and site.experiment().phase is Phase.CLOSED
    mesh.command(AddSite("s1"))
    mesh.wait_for(lambda: site.key != key and site.is_placed)
    mesh.wait(5)
    assert mesh.stop()["incomplete_sites"] == {}


def test_removing_a_dead_site_warns_unless_sites_may_be_evicted():
    mesh = Mesh(on_loss="wait")
    mesh.sites[2].is_up, mesh.sites[2].has_ended = False, True
    lacking, bound = mesh.command(RemoveSite("s2")).warnings
    assert "did not hand in" in lacking and "error bound" in bound
    assert list(mesh.stop()["incomplete_sites"]) == ["s2"]


@pytest.mark.parametrize("teacher", ["a neighbour", "the coordinator"])
def test_a_site_that_was_down_during_the_stop_learns_of_the_end(teacher):
    mesh = Mesh(on_loss="wait")
    late = mesh.sites[3]
    late.crash()
    assert list(mesh.stop()["incomplete_sites"]) == ["s3"]
    for process in [mesh.hub] if teacher == "a neighbour" else mesh.sites[:3]:
        process.is_up, process.has_ended = False, True
    mesh.revive(late)
    mesh.wait_for(lambda: late.core.released)
    assert late.core.released.status == "complete"


def test_the_coordinator_stays_until_the_answer_to_stop_has_arrived():
    mesh = Mesh()
    mesh.blocked = {(HUB, OPERATOR)}
    mesh.operator.order(Collect(stop=True))
    mesh.wait_for(lambda: mesh.hub.core.result and not mesh.hub.session.unreleased())
    assert mesh.hub.core.is_awaited
    mesh.blocked = set()
    mesh.wait_for(lambda: not mesh.hub.core.is_awaited)
    assert mesh.operator.answers[-1][1].summary["status"] == "complete"


def test_a_clock_that_was_set_back_gives_no_negative_seconds():
    mesh = Mesh()
    mesh.hub.session.mesh.experiments["default"].record.started_at += 3_600
    assert mesh.stop()["seconds"]["total"] == 0


def test_a_late_repeat_of_a_command_does_not_undo_a_later_one():
    mesh = Mesh()
    mesh.command(AddSite("east"))
    first, _ = mesh.operator.answers[-1]
    mesh.command(RemoveSite("east"))
    mesh.operator._send(first)
    mesh.wait(10)
    assert mesh.mesh.record.sites[-1].membership == "removed"


def test_a_site_that_has_gone_leaves_its_counts_and_one_copy_of_the_history_is_kept():
    mesh = Mesh(**TIE)
    mesh.wait(10)
    mesh.command(RemoveSite("s3"))
    reports = mesh.mesh.experiments["default"].reports
    mesh.wait(10)
    mesh.command(RemoveSite("s2"))
    assert not reports[3].findings.history
    assert sum(bool(each.findings.history) for each in reports.values()) == 1
    summary = mesh.stop()
    assert summary["site_requests"]["s3"]["counted"] > 0 and len(summary["share_history"]) > 10


@pytest.mark.parametrize("policy", ["tally", "drrb"])
def test_a_policy_that_starts_over_still_learns_after_thousands_of_epochs(policy):
    mesh = Mesh(policy)
    mesh.mesh.experiments["default"].record.epochs[-1].number = 2_000
    mesh.command(RemoveSite("s3"))
    mesh.wait_for(lambda: mesh.sites[0].learner() and mesh.sites[0].learner().steps > 1)
    assert mesh.sites[0].learner().host.assignment.epoch == 2_001
    assert 0 < mesh.stop()["epochs"][-1]["error_bound"] < 1e-20


def test_both_unicode_forms_of_a_name_are_one_experiment():
    mesh, composed, decomposed = Mesh(), "Z\u00fcrich", "Zu\u0308rich"
    assert mesh.command(StartExperiment(decomposed, TIE)).changed
    assert mesh.command(StartExperiment(composed, TIE)).changed is False
    assert list(mesh.mesh.experiments) == ["default", composed]
    assert mesh.command(Collect(experiment=decomposed)).summary["experiment"] == composed
