"""Each way in which masked sums could leak, as a story. A planted bug shows that it would."""

import copy
from collections import defaultdict
from random import Random

import msgpack
import pytest

from faults import changes, mishaps
from faults.live_world import LiveWorld, live_problem
from meshbandit._mesh.messages import AddArm, AddSite, Collect, Refused, RemoveSite, StartExperiment
from meshbandit._policies.learning import LearnerHost
from meshbandit._policies.split.live import root
from meshbandit._policies.split.live.reporting import Reporting
from meshbandit._site.core import events, experiment, live_status
from meshbandit_coordinator._membership import MeshExperiment

pytestmark = pytest.mark.system
POLICIES = ("split", "tally[goal=decide]")


def private_world(sites=4, topology="complete", policy="split", **settings):
    """``world.reports`` gets the time, the epoch and the body of each site's totals."""
    own = {"period": 1.0} if policy == "split" else {}
    problem = live_problem(sites, topology=topology, policy=policy, private=True, **own | settings)
    world = LiveWorld(problem, Random(0), tick_seconds=0.5)
    world.reports = defaultdict(list)

    def packet_sent(site, receiver, data, real=world.watcher.packet_sent):
        _, _, epoch, _, _, _, body, _ = msgpack.unpackb(data, strict_map_key=False)
        if body and body["type"].endswith("totals"):
            world.reports[site].append((world.now, epoch, body))
        real(site, receiver, data)

    world.watcher.packet_sent = packet_sent
    world.wait_for(lambda: all(site.learner() for site in world.sites))
    world.wait(3)
    return world


def serve(site, reward=0.5, requests=3):
    """With None, the rewards never come."""
    tracker = site.experiment().tracker
    chosen = [tracker.choose(site.now) for _ in range(requests)]
    for each in chosen if reward is not None else ():
        tracker.reward(each.serial, reward)
    site.handle(events.Served((0,)))
    return chosen


def keep_serving(world, site, reward=0.5):
    world.after(0.5, keep_serving, world, site, reward)
    if site.is_up and site.experiment():
        serve(site, reward)


def busy_world(*shape, **settings):
    world = private_world(*shape, **settings)
    for site in world.sites:
        keep_serving(world, site)
    world.wait(5)
    return world


def status(site, name="default"):
    return live_status(site.core, site.experiment(name), None, site.now)


def summary(world):
    return world.command(Collect()).summary


def wait_for_more_requests(world):
    before = status(world.root())["requests"]
    world.wait_for(lambda: status(world.root())["requests"] > before)


def test_a_site_that_would_leave_a_cut_vertex_is_not_evicted_but_can_be_removed():
    world = busy_world(4, "ring:2")
    mishaps.destroy(world, world.sites[2])
    world.wait_for(lambda: any("s0 could unmask" in line for line in world.hub.log))
    assert len(world.members()) == 4

    assert "removed" in world.command(RemoveSite("s2")).message  # The ring is drawn anew.
    wait_for_more_requests(world)
    assert summary(world)["private"]["colluders"] == 2
    assert "at least 3 sites" in world.command(RemoveSite("s1")).reason
    assert "s0 could unmask the numbers of new" in world.command(AddSite("new", ["s0"])).reason
    assert not isinstance(world.command(AddSite("new", ["s0", "s1"])), Refused)


def test_a_removal_from_a_graph_file_that_would_leave_a_cut_vertex_is_refused(tmp_path):
    (tmp_path / "ring.csv").write_text("source,target\ns0,s1\ns1,s2\ns2,s3\ns3,s0\n")
    world = private_world(4, str(tmp_path / "ring.csv"))
    answer = world.command(RemoveSite("s2"))
    assert "the graph that s2 would leave falls apart without s0" in answer.reason
    assert len(world.members()) == 4


def test_a_private_experiment_is_checked_against_the_graph_that_the_mesh_has_by_then():
    world = LiveWorld(live_problem(3, topology="path"), Random(0), tick_seconds=0.5)
    start = StartExperiment("second", {"arm_names": ["a", "b"], "private": True})
    assert "s1 could unmask" in world.command(start).reason
    world.command(AddSite("s3", ["s0", "s2"]))
    added = world.add_site(3, "s3")
    world.wait_for(lambda: added.is_placed)
    assert world.command(start).changed


def evict_a_site_that_has_reported(world):
    """Its parent is deaf to the others for a while, so the period is summed but not counted."""
    top = world.root()
    lost = next(site for site in world.sites if site is not top)
    world.blocked.add((lost.number, top.number))
    world.wait(1.5)
    mishaps.destroy(world, lost)
    world.wait_for(lambda: lost not in world.members())
    world.wait(3)
    wait_for_more_requests(world)


def test_after_an_eviction_the_periods_that_were_reported_are_discarded_and_counted_as_such():
    world = busy_world()
    evict_a_site_that_has_reported(world)
    result = summary(world)
    assert result["private"]["discarded_periods"] > 0
    assert any("reported but not counted" in text for text in result["warnings"])
    for site in world.members():
        assert status(site)["requests_here"]["passed_over"] > 0


def test_after_an_eviction_the_periods_that_nobody_had_reported_still_count():
    world = busy_world(reward_window=30.0)
    mishaps.destroy(world, world.sites[3])
    world.wait_for(lambda: len(world.members()) == 3)
    wait_for_more_requests(world)
    assert summary(world)["private"]["discarded_periods"] == 0
    assert all(status(site)["requests_here"]["passed_over"] == 0 for site in world.members())


def test_a_site_that_is_removed_hands_its_totals_to_nobody_and_arms_can_change():
    world = busy_world()
    assert "hands its totals to nobody" in world.command(RemoveSite("s3")).warnings[0]
    world.command(AddArm("d"))
    world.wait_for(lambda: status(world.root())["estimates"]["d"]["mean"] is not None)


@pytest.mark.parametrize("policy", POLICIES)
def test_after_a_crash_a_site_resends_the_bytes_that_it_had_stored(policy):
    world = busy_world(policy=policy, on_loss="wait")
    leaf, top = world.sites[1], world.root()
    world.blocked.add((leaf.number, top.number))
    sent = len(world.reports[leaf])
    world.wait_for(lambda: len(world.reports[leaf]) > sent)
    unheard = world.reports[leaf][sent][2]
    leaf.crash()
    world.blocked.clear()
    world.reports.clear()
    world.revive(leaf)
    world.wait_for(lambda: world.reports[leaf])
    assert unheard in [body for _, _, body in world.reports[leaf]]
    wait_for_more_requests(world)


def values_under_one_mask_after_a_rollback():
    """A site reports a period, and then starts from a backup that lacks its rewards."""
    world = private_world(on_loss="wait", reward_window=4.0, default_reward=0.0)
    world.watcher.expects_refusals, world.watcher.stored = True, lambda site: None
    leaf = world.sites[1]
    chosen = serve(leaf, None)
    period = [chosen[0].pick.epoch, chosen[0].pick.period]
    world.wait(2)
    backup = copy.deepcopy(leaf.disk)
    for each in chosen:
        leaf.experiment().tracker.reward(each.serial, 1.0)
    leaf.handle(events.Served((0,)))

    def values():
        return {body["sum"][0] for *_, body in world.reports[leaf] if body["period"] == period}

    world.wait_for(values)
    world.wait(1)
    leaf.crash()
    leaf.disk, world.watcher.restarted = backup, lambda site: None
    world.blocked.update((site.number, leaf.number) for site in world.sites)
    world.revive(leaf)
    world.wait(12)
    world.blocked.clear()
    world.wait_for(lambda: status(leaf)["status"] == "failed" or len(values()) > 1)
    return values()


def test_a_site_that_starts_from_an_older_journal_puts_no_used_mask_on_another_value(monkeypatch):
    assert len(values_under_one_mask_after_a_rollback()) == 1

    def only_keys(self):
        return [self.channels[site] for site in self.masks.awaited()]

    monkeypatch.setattr(LearnerHost, "_awaited_for_masks", only_keys)
    assert len(values_under_one_mask_after_a_rollback()) == 2


def times_of_reports(policy, reward, requests=30, down_seconds=0):
    world = private_world(policy=policy, on_loss="wait", reward_window=4.0, default_reward=0.0)
    world.jitter_seconds, leaf = 0, world.sites[1]
    for site in world.sites:
        serve(site, *((reward, requests) if site is leaf else (0.5, 30)))
    world.wait(2)
    if down_seconds:
        leaf.crash()
        world.after(down_seconds, world.revive, leaf)
    world.wait(14)
    return [time for time, _, _ in world.reports[leaf]]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("down_seconds", [0, 5])
def test_a_report_comes_at_the_same_time_whether_all_visitors_buy_or_none(policy, down_seconds):
    all_buy, none_buy = (times_of_reports(policy, each, 30, down_seconds) for each in (1.0, None))
    assert all_buy == none_buy != []


def test_splits_report_comes_at_the_same_time_from_an_idle_site():
    assert times_of_reports("split", None, requests=0) == times_of_reports("split", None)


def test_every_member_learns_the_reward_of_a_period_that_has_only_one_request():
    """Masks do not hide the mesh's totals. docs/security.md says so."""
    world = private_world()
    (chosen,) = serve(world.sites[1], 0.8125, requests=1)
    other = world.sites[2]
    world.wait_for(lambda: status(other)["requests"])
    (comparison,) = other.learner().agreement.confirmed.evidence.comparisons
    first_guess, share = 0.5, chosen.pick.probability
    reward = first_guess + (comparison.scores[chosen.pick.arm] - first_guess) * share
    assert reward == pytest.approx(0.8125)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_result_has_nothing_of_one_sites_rewards_and_its_own_status_has_all(policy):
    world = busy_world(policy=policy)
    result, own = summary(world), status(world.sites[1])
    assert result["rewards"] is result["ignored_rewards"] is None
    assert not result.keys() & {"site_means", "site_requests"}
    assert any("keep their counts of rewards to themselves" in text for text in result["warnings"])
    assert sum(each["rewarded"] for each in own["rewards"].values()) == own["choices"] > 0
    if policy == "split":
        assert set(own["means_here"].values()) == {0.5}
        assert result["served_requests"] >= result["requests"] > 0


def test_the_text_of_an_error_stays_at_the_site():
    world = busy_world()
    site = world.sites[1]
    site.handle(events.Stopping("row 7 of patients.csv has the reward 41"))
    world.wait_for(lambda: any("s1 has left" in line for line in world.hub.log))
    assert not any("patients" in line for line in world.hub.log)


@pytest.mark.parametrize("policy", POLICIES)
def test_masks_that_do_not_cancel_stop_the_root_and_are_not_counted(policy):
    world = busy_world(policy=policy)
    world.watcher.expects_refusals, top = True, world.root()
    world.sites[1].experiment().host.masks._seeds[2] = bytes(32)
    world.wait_for(lambda: status(top)["status"] == "failed")
    assert any("did not cancel" in text for text in status(top)["warnings"])
    means = [each["mean"] for each in status(top)["estimates"].values()]
    assert means == pytest.approx([0.5] * 3)


def sums_again_after_an_eviction(monkeypatch):
    monkeypatch.setattr(root, "without_masked_periods", lambda state, order, _: (state, order))


def reports_once_the_rewards_are_in(monkeypatch):
    def is_due(self, book, period):
        own = book.periods.get(period)
        return own is None or not own.waiting

    monkeypatch.setattr(Reporting, "is_due", is_due)


def reports_all_its_counts(monkeypatch):
    monkeypatch.setattr(experiment, "public_part", lambda report, served: report)


def checks_only_the_first_graph(monkeypatch):
    monkeypatch.setattr(MeshExperiment, "check_graph", lambda self, graph, what: None)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (sums_again_after_an_eviction, "put into a second sum"),
        (reports_once_the_rewards_are_in, "before its window had passed"),
        (reports_all_its_counts, "tells of one site's rewards"),
        (checks_only_the_first_graph, "one member can unmask others"),
    ],
)
def test_the_schedules_catch_a_planted_leak(monkeypatch, plant, symptom):
    monkeypatch.setattr(changes, "PRIVATE_SHARE", 1)
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(100):
            changes.run_schedule(seed)
