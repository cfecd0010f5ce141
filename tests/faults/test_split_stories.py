"""What split does in each kind of change, one scripted story at a time, under the same watcher."""

from random import Random

import pytest

from faults import changes
from faults.live_world import LiveWorld, live_problem
from faults.mishaps import divide
from faults.split_invariants import check_requests
from faults.world import HUB, stored_bytes
from meshbandit._base import limits
from meshbandit._mesh.messages import AddArm, AddSite, Collect, EndExperiment, RemoveSite, RetireArm
from meshbandit._policies.split.live import learner, reporting, root, summing
from meshbandit._policies.split.live.agreement import Agreement
from meshbandit._policies.split.live.messages import PeriodHeader
from meshbandit._site.core import events, live_status
from meshbandit._storage import Stored, StoredDict

TIED = {"a": 0.5, "b": 0.5, "c": 0.5}
CLEAR = {"a": 0.1, "b": 0.6, "c": 0.1, "d": 1.0}


def busy_world(means=TIED, requests=5, sites=3, topology="complete", **settings):
    """Each site serves some requests twice a second, and has their rewards at once."""
    usual = {"policy": "split", "topology": topology, "delta": 0.001, "period": 1.0}
    world = LiveWorld(live_problem(sites, **usual | settings), Random(0), tick_seconds=0.5)
    world.wait_for(lambda: all(sampler_of(site).is_counting for site in world.sites))
    world.means, world.requests = means, requests
    for site in world.sites:
        serve(world, site)
    return world


def serve(world, site):
    world.after(0.5, serve, world, site)
    if world.has_traffic and site.is_up and (experiment := site.experiment()):
        for _ in range(world.requests):
            chosen = experiment.tracker.choose(site.now)
            arm = experiment.config.arms[chosen.pick.arm]
            assert chosen.pick.arm not in experiment.config.retired
            experiment.tracker.reward(
                chosen.serial, float(world.random.random() < world.means[arm])
            )
        site.handle(events.Served((0,)))


def status(site):
    return live_status(site.core, site.experiment(), None, site.now)


def sampler_of(site):
    return site.experiment().tracker.sampler


def drained_summary(world):
    changes.drain(world)
    summary = world.command(Collect()).summary
    check_requests(world, "default", summary)
    return summary


def counts_at_the_end(world):
    return drained_summary(world)["site_requests"]


def is_evicted(world, site):
    return site not in world.members()


def test_a_root_that_is_cut_off_as_it_counts_acts_on_nothing_and_later_returns():
    world = busy_world()
    old = world.root()
    world.wait_for(lambda: status(old)["requests"] > 30)
    known = old.learner().agreement.stored
    world.run(5, lambda: old.learner().agreement.stored is not known)
    # The proposal that it has just sent is still on its way.
    world._events[:] = sorted(each for each in world._events if each[2] != world._deliver)
    heal = divide(world, [old.number])
    world.wait_for(lambda: is_evicted(world, old))
    world.wait(6)
    assert status(old)["requests"] == known.evidence.requests < status(world.root())["requests"]

    heal()
    world.wait_for(lambda: not is_evicted(world, old))
    world.wait(4)
    counts = counts_at_the_end(world)
    own = counts.pop(old.name)
    assert own["uncounted"] == own["passed_over"] > 0 and own["counted"] > 30
    assert all(each["counted"] == each["served"] for each in counts.values())
    assert status(old)["error_bound"] == 0.001


def test_a_site_that_is_back_before_its_periods_are_due_loses_nothing():
    world = busy_world(reward_window=20)
    world.wait(3)
    away = world.sites[-1]
    heal = divide(world, [away.number])
    world.wait_for(lambda: is_evicted(world, away))
    heal()
    assert all(each["counted"] == each["served"] for each in counts_at_the_end(world).values())
    assert world.watcher.counts["periods from an earlier epoch"] > 10


def test_open_periods_are_summed_again_after_a_restart_and_an_eviction():
    world = busy_world(sites=4, topology="ring:2")
    world.wait(2)
    centre = world.root()
    # A choice with no reward keeps the root's own period open, so its reporters' sums pile up.
    centre.experiment().tracker.windows.seconds = 12
    centre.experiment().tracker.choose(centre.now)
    world.wait_for(lambda: len(centre.learner().summings[0].partial_sums) > 3)
    centre.crash()
    world.revive(centre)
    world.wait(3)
    centre.experiment().tracker.windows.seconds = 12
    centre.experiment().tracker.choose(centre.now)
    world.wait_for(lambda: len(centre.learner().summings[0].partial_sums) > 3)
    world.command(AddSite("new"))
    serve(world, world.add_site(4, "new"))
    world.wait(15)
    counts = counts_at_the_end(world)
    assert counts.pop("new")["counted"] > 0
    assert sum(each["served"] - each["counted"] for each in counts.values()) == 2


def test_a_site_that_is_cut_off_holds_the_others_up_but_loses_nothing():
    world = busy_world(on_loss="wait", topology="path", period=0.25)
    heal = divide(world, [world.sites[-1].number])
    world.wait(25)
    assert status(world.sites[0])["requests"] == 0
    assert status(world.root())["waiting_for_sites"] == ["s2"]
    heal()
    assert all(each["counted"] == each["served"] for each in counts_at_the_end(world).values())


def coordinator_changes_sides():
    """It evicts one site, and later sees only that one, while the others go on counting."""
    world = busy_world()
    lone, *others = world.sites
    heal = divide(world, [lone.number])
    world.wait_for(lambda: is_evicted(world, lone))
    world.wait(5)
    heal()
    heal = divide(world, [lone.number, HUB])
    world.wait_for(lambda: world.members() == [lone])
    world.wait(5)
    return world, lone, others, heal


def test_a_site_with_old_evidence_waits_for_those_that_have_the_newest():
    world, lone, others, heal = coordinator_changes_sides()
    warnings, newest = status(lone)["warnings"], status(others[0])["requests"]
    heal()
    world.wait_for(lambda: status(lone)["requests"] > newest)
    assert any("only sites that have been evicted hold" in text for text in warnings)
    assert status(lone)["warnings"] == []


def test_an_operator_can_give_up_the_sites_that_have_the_newest_evidence():
    world, lone, others, _ = coordinator_changes_sides()
    before = status(lone)["requests"]
    for site in others:
        world.command(RemoveSite(site.name))
    world.wait_for(lambda: status(lone)["requests"] > before)
    assert world.watcher.counts["evidence lost with all its holders"]


@pytest.mark.parametrize("leaves_root", [True, False])
def test_a_removed_site_leaves_at_once_and_no_period_that_it_cut_short_counts(leaves_root):
    world = busy_world(reward_window=15)
    world.wait(4)
    leaver = next(site for site in world.sites if (site is world.root()) == leaves_root)
    world.command(RemoveSite(leaver.name))
    assert status(world.root())["requests"] == 0
    counts = counts_at_the_end(world)
    own = counts.pop(leaver.name)
    assert own["uncounted"] == own["served"] > 0
    assert all(each["counted"] == each["served"] for each in counts.values())


def test_a_removed_sites_whole_periods_count_later_through_a_neighbour():
    world = busy_world(on_loss="wait", reward_window=15)
    world.wait(2)
    leaver, slow = (site for site in world.sites if site is not world.root())
    slow.experiment().tracker.choose(slow.now)  # With no reward, it keeps a period open.
    world.wait(5)
    before = status(leaver)["requests_here"]
    world.command(RemoveSite(leaver.name))
    own = counts_at_the_end(world)[leaver.name]
    inherited = world.watcher.counts["requests counted through a delegate"]
    assert own["counted"] == before["counted"] + inherited and inherited > before["waiting"] / 2


def test_the_evidence_outlives_a_root_that_loses_its_journal():
    world = busy_world(on_loss="wait")
    old = world.root()
    world.wait_for(lambda: status(old)["requests"] > 50)
    before = status(old)["requests"]
    old.is_up, old.disk = False, Stored()
    world.command(AddSite(old.name))
    world.revive(old)
    world.wait_for(lambda: old.learner() and old.learner().steps)
    assert status(old)["requests"] >= before
    world.wait_for(lambda: status(old)["requests_here"]["counted"] > 0)


def has_decided(world, arm):
    return lambda: all(
        (now := status(site))["decided"] and now["best_arm"] == arm for site in world.sites
    )


def test_an_added_arm_can_win_and_a_retired_winner_loses_its_certificate():
    world = busy_world(CLEAR, requests=40, on_loss="wait")
    world.wait_for(has_decided(world, "b"))
    world.command(AddArm("d"))
    assert not any(status(site)["decided"] for site in world.sites)
    world.wait_for(has_decided(world, "d"))
    assert status(world.sites[0])["error_bound"] == pytest.approx(0.001 * 1.5)

    heal = divide(world, [world.sites[-1].number])
    world.command(RetireArm("d"))
    now = status(world.sites[0])
    assert now["best_arm"] != "d" and now["shares"]["d"] == 0
    assert any("not being counted" in text for text in now["warnings"])
    heal()
    world.wait_for(has_decided(world, "b"))
    summary = drained_summary(world)
    assert summary["retired"] == ["d"] and "d" not in summary["gaps"] | summary["eliminated"]


@pytest.mark.parametrize("command", [AddArm("d"), RetireArm("b")])
@pytest.mark.parametrize("unreached", [[0], [0, 1, 2]])
def test_a_change_of_arms_voids_the_certificate_of_a_site_that_has_not_heard(command, unreached):
    world = busy_world(CLEAR, requests=40, on_loss="wait")
    world.wait_for(has_decided(world, "b"))
    world.run(5, lambda: all(site.learner().agreement.is_settled for site in world.sites))
    world.blocked |= {(a, b) for a in range(3) for b in range(3)}  # All keep the same evidence.
    assert world.command(Collect()).summary["decided"]
    divide(world, unreached)
    world.command(command)
    summary = world.command(Collect()).summary
    assert not summary["decided"] and summary["best_arm"] not in summary["retired"]
    assert (summary["error_bound"] > 0.001) == (len(unreached) == 1)


def test_watching_reopens_the_contest_and_min_duration_delays_its_end():
    world = busy_world(CLEAR, requests=60, on_loss="wait", watch=0.3, min_duration=6)
    start = world.now
    world.wait_for(has_decided(world, "b"))
    assert 6 < world.now - start < 10
    world.means = CLEAR | {"c": 1.0, "b": 0.2}
    world.wait_for(has_decided(world, "c"))
    assert status(world.sites[0])["reopenings"] == 1


def test_a_tolerance_ends_a_tie():
    world = busy_world(requests=100, on_loss="wait", delta=0.05, tolerance=0.15)
    world.wait_for(lambda: all(status(site)["decided"] for site in world.sites))
    assert status(world.sites[0])["eliminated"] == {}


def test_rewards_that_come_days_late_or_never_are_counted_when_the_window_has_passed():
    hour, day = 3_600, 86_400
    settings = {"period": 4 * hour, "reward_window": 2 * day, "default_reward": 0}
    world = busy_world(requests=0, sites=2, on_loss="wait", **settings)
    world.has_traffic, world.tick_seconds, busy = False, 2 * hour, world.sites[1]
    world._events[:] = sorted(each for each in world._events if each[2] is not serve)
    tracker = busy.experiment().tracker
    choices = [tracker.choose(world.now) for _ in range(600)]
    busy.handle(events.Served((0,)))
    world.wait(day)
    busy.crash()
    world.revive(busy)
    for chosen in choices:
        if chosen.pick.arm == 1:
            assert busy.experiment().tracker.reward(chosen.serial, 1.0)
    busy.handle(events.Served((0,)))
    world.wait(day - 2 * hour)
    assert (status(busy)["requests"], status(busy)["requests_here"]["waiting"]) == (0, 600)
    world.wait(8 * hour)
    assert status(world.sites[0])["requests"] == 600 and has_decided(world, "b")()


def test_counting_goes_on_while_the_coordinator_is_down():
    world = busy_world(CLEAR, requests=40)
    world.hub.crash()
    world.wait_for(has_decided(world, "b"))
    assert not world.hub.is_up


def test_messages_grow_with_periods_and_never_with_requests():
    def cost(requests):
        world = busy_world(requests=requests, on_loss="wait", topology="path")
        world.wait(10)
        summary = drained_summary(world)
        return summary["requests"], summary["communication"]

    (few, quiet), (many, busy) = cost(1), cost(100)
    assert many == 100 * few
    assert busy["messages"] == pytest.approx(quiet["messages"], rel=0.1)
    assert busy["bytes"] == pytest.approx(quiet["bytes"], rel=0.1)
    # On each of two edges: a plan, its totals, a proposal, its receipt and its confirmation.
    assert busy["messages"] <= 2 * 5 * (busy["rounds"] + 3)


def test_a_step_stores_no_more_when_many_periods_are_open_and_their_number_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "OPEN_PERIODS", 120)
    world = busy_world(requests=1, sites=2, on_loss="wait", period=0.5, reward_window=1e6)
    centre, sizes = world.root(), []
    centre.experiment().tracker.choose(centre.now)
    store = centre.store

    def measured(changes):
        sizes.append(sum(map(len, [*changes.parts.values(), *changes.logs.values()])))
        store(changes)

    world.wait(2)
    centre.store = measured
    world.wait_for(lambda: status(centre)["warnings"])
    assert "periods are open" in status(centre)["warnings"][0]
    assert max(sizes[-50:]) < 1.2 * max(sizes[:50]) < 3_000
    world.wait(3)
    assert len(centre.experiment().tracker.sampler.books[0].periods) == 120


def test_what_an_ended_experiment_keeps_is_small_however_long_it_ran():
    def kept_after(seconds):
        world = busy_world(sites=2, requests=20, reward_window=100)
        world.wait(seconds)
        world.has_traffic = False
        world.command(EndExperiment("default", ["a"]))
        world.wait(5)
        assert all(site.experiment().host is None for site in world.sites)
        return max(stored_bytes(process.disk) for process in world.processes)

    assert kept_after(30) < 1.05 * kept_after(3) < 4_000


def test_a_removal_finishes_although_all_other_sites_are_lost_meanwhile():
    world = busy_world(sites=2)
    leaver, other = world.sites
    world.wait(2)
    heal = divide(world, [other.number])
    answer = world.command(RemoveSite(leaver.name))
    assert "did not hand" in answer.warnings[0]
    heal()
    changes.check_progress(world)
    assert world.members() == [other]


def test_evicted_sites_that_need_each_others_links_return_together():
    world = busy_world(topology="directed-ring")
    heal = divide(world, [1, 2])
    world.wait_for(lambda: len(world.members()) == 1)
    heal()
    changes.check_progress(world)
    assert world.members() == world.sites


def acts_before_all_have_stored(monkeypatch):
    is_under_way = property(lambda self: self.state.receipt is not None and not self.is_settled)
    monkeypatch.setattr(Agreement, "is_stored_everywhere", is_under_way)


def carries_on_from_the_oldest(monkeypatch):
    real = learner.merged

    def merged(parts):
        inventory, versions = real(parts), [part.newest for part in parts if part.newest]
        inventory.newest = min(versions, key=lambda version: version.age, default=None)
        return inventory

    monkeypatch.setattr(learner, "merged", merged)


def never_waits_for_absent_sites(monkeypatch):
    monkeypatch.setattr(root.Root, "may_begin", lambda self, inventory: True)


def keeps_an_old_epochs_sums(monkeypatch):
    def begin_epoch(self, tree):
        self._tree, self.state = tree, summing.SummingState()

    monkeypatch.setattr(summing.Summing, "begin_epoch", begin_epoch)


def forgets_sums_in_a_restart(monkeypatch):
    real = StoredDict.restore

    def restore(self, parts):
        real(self, {name: part for name, part in parts.items() if not name.startswith("sums")})

    monkeypatch.setattr(StoredDict, "restore", restore)


def counts_under_the_latest_shares(monkeypatch):
    real = root.with_totals

    def with_totals(state, header, *rest):
        return real(state, PeriodHeader(state.evidence.allocation(), 0, 0), *rest)

    monkeypatch.setattr(root, "with_totals", with_totals)


def takes_every_period_as_counted(monkeypatch):
    monkeypatch.setattr(reporting.ReportedRange, "covers", lambda *given: True)


ROOT_STORY = test_a_root_that_is_cut_off_as_it_counts_acts_on_nothing_and_later_returns
SUMS_STORY = test_open_periods_are_summed_again_after_a_restart_and_an_eviction
SIDES_STORY = test_a_site_with_old_evidence_waits_for_those_that_have_the_newest


@pytest.mark.parametrize(
    ("plant", "story", "symptom"),
    [
        (acts_before_all_have_stored, ROOT_STORY, "different verdicts|counted twice"),
        (carries_on_from_the_oldest, ROOT_STORY, "different verdicts"),
        (never_waits_for_absent_sites, SIDES_STORY, "different verdicts"),
        (keeps_an_old_epochs_sums, SUMS_STORY, "counted twice"),
        (forgets_sums_in_a_restart, SUMS_STORY, "left out"),
        (counts_under_the_latest_shares, ROOT_STORY, "not that of the periods"),
        (takes_every_period_as_counted, ROOT_STORY, "wrong about which"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, story, symptom):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        story()
