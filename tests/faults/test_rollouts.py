"""Tickets, exposure, layers and pauses, in a mesh with real routes."""

from collections import Counter

import pytest

from faults import moving
from faults.moving import QuickShop
from meshbandit._base import OutOfRangeError, Stub, Tickets, arms_in, limits
from meshbandit._mesh.messages import (
    ChangeRollout,
    EndExperiment,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
)

KEYS = [f"visitor-{number}" for number in range(600)]
SECOND = {"arm_names": ["a", "b"], "control": "a", "min_duration": 0}
PLAIN = {"control": None, "metric": None}


def shown(shop, ticket, key):
    return arms_in(ticket, key, shop.sites[0].experiment().mesh.run)


def sales(summary):
    return {name: count for name, count in summary["events"]["sales"].items() if count}


def restart(shop, site):
    shop.store(site)
    site.crash()
    site.start()


def test_a_ticket_gives_one_arm_everywhere_and_its_events_count_once_through_kills_and_a_cut():
    shop = QuickShop(reward_window=60, on_loss="wait")
    home, middle, far = shop.sites
    firsts = {key: shop.visit(home, key) for key in KEYS[:100]}
    shop.store(home)
    shop.blocked |= {(far.number, middle.number), (middle.number, far.number)}
    sent, send = [], shop.send
    shop.send = lambda *given: (sent.append(given[2]), send(*given))
    for key, first in firsts.items():
        for site in shop.sites:
            again = shop.visit(site, key, first.ticket)
            assert (again.arm, again.ticket, again.is_repeat) == (first.arm, first.ticket, True)
            assert shop.track(site, key, "sales", 1, "order", first.ticket)
    for site in (far, home, middle):
        restart(shop, site)
        shop.wait(0.25)
        restart(shop, home)
    shop.wait(5)
    assert shop.status(home)["events"]["sales"]["received"] == 100
    shop.blocked.clear()
    shop.wait_for(lambda: not any(site.experiment().tracker.transit.size for site in shop.sites))
    result = shop.result()
    assert sum(each["served"] for each in result["rewards"].values()) == 100
    assert sales(result) == {
        "counted": 100,
        "total": 100,
        "repeated": 200,
        "sent": 200,
        "received": 200,
    }
    assert not any(
        b"visitor-" in data or b"order" in data.replace(b"\xa5order", b"") for data in sent
    )


def test_visitors_who_only_look_cost_no_message():
    def bytes_sent(buyers):
        shop, sizes = QuickShop(), Counter()
        send = shop.send
        shop.send = lambda *given: (
            sizes.update({b"events" in given[2]: len(given[2])}),
            send(*given),
        )
        for number, key in enumerate(KEYS[:200]):
            ticket = shop.visit(shop.sites[0], key).ticket
            shop.visit(shop.sites[1], key, ticket)
            shop.track(shop.sites[number < buyers], key, "sales", 1, "order", ticket)
        shop.wait(4)
        return sizes[True]

    assert bytes_sent(0) == 0 and 50 * 100 < bytes_sent(100) < 80 * 100


def test_events_that_cannot_get_home_in_time_are_counted_as_late():
    shop = QuickShop(on_loss="wait")
    home, middle, far = shop.sites
    tickets = [shop.visit(home, key).ticket for key in KEYS[:3]]
    shop.wait(10)
    shop.track(middle, KEYS[0], "sales", 1, None, tickets[0])
    shop.wait(3)
    assert sales(shop.status(home)) == {"late": 1, "received": 1}
    shop.blocked |= {(far.number, middle.number), (middle.number, far.number)}
    shop.track(far, KEYS[1], "sales", 1, None, tickets[1])
    assert sales(shop.command(EndExperiment("default", ["a"])).summary)["late"] == 2


def test_a_reward_goes_home_by_the_id_or_by_the_key_under_any_policy():
    plain = {"control": None, "metric": None, "min_duration": None, "period": None}
    shop = QuickShop(policy="tally", reward_window=60, **plain)
    home, _, far = shop.sites
    visits, experiment = far.core.experiments.visits, far.experiment()
    tickets = [shop.visit(home, key).ticket for key in KEYS[:2]]
    assert visits.reward_id(experiment, shop.visit(far, KEYS[0], tickets[0]).id, 1.0, far.now)
    assert visits.reward_key(experiment, KEYS[1], 1.0, far.now, tickets[1])
    shop.wait_for(lambda: sum(home.experiment().tracker.counts.rewarded) == 2)


def test_events_for_a_removed_home_leave_room_for_the_other_homes(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_IN_TRANSIT", 10)
    shop = QuickShop(reward_window=60)
    home, middle, gone = shop.sites
    tickets = {key: shop.visit(gone, key).ticket for key in KEYS[:30]}
    shop.command(RemoveSite(gone.name))
    gone.crash()
    taken = [shop.track(middle, key, "sales", 1, None, each) for key, each in tickets.items()]
    assert sum(taken) == 10
    assert shop.track(middle, "buyer", "sales", 1, None, shop.visit(home, "buyer").ticket)
    shop.wait_for(lambda: "sales" in shop.status(home)["events"])
    assert sales(shop.status(home)) == {"counted": 1, "total": 1, "received": 1}


@pytest.mark.parametrize("place", [0, 2])
def test_a_reward_that_another_arm_earned_is_no_evidence_at_any_site(place):
    shop = QuickShop(reward_window=60, **PLAIN)
    home, site = shop.sites[0], shop.sites[place]
    visits, experiment = site.core.experiments.visits, site.experiment()
    first, tracker = shop.visit(home, "key"), home.experiment().tracker
    other = visits.choose(experiment, site.now, "key", [1 - first.arm], ticket=first.ticket)
    assert first.counted and not other.counted
    for _ in range(2):
        visits.reward_id(experiment, other.id, 1.0, site.now, "order")
    shop.wait_for(lambda: not experiment.tracker.transit.size)
    assert not any(tracker.counts.counted)
    periods = tracker.sampler.books[0].periods.values()
    left_out = sum(each.left_out.amounts("elsewhere", 2)[first.arm] for each in periods)
    assert left_out == pytest.approx(1 / first.probability)


@pytest.mark.parametrize("place", [0, 2])
def test_an_event_that_one_experiment_refuses_is_taken_by_none(place):
    shop = QuickShop(reward_window=60, range="0:9", clip=False, **PLAIN)
    shop.command(StartExperiment("second", SECOND | {"clip": False, "reward_window": 60}))
    home, site = shop.sites[0], shop.sites[place]
    ticket = shop.visit(home, "key", shop.visit(home, "key").ticket, "second").ticket
    with pytest.raises(OutOfRangeError):
        shop.track(site, "key", "reward", 5, "order", ticket)
    assert shop.track(site, "key", "reward", 1, "order", ticket)
    shop.wait(3)
    for name in ("default", "second"):
        counts = home.experiment(name).tracker.counts
        assert (sum(counts.rewarded), counts.events["reward"].total) == (1, 1)


def test_a_withdrawn_arm_has_one_substitute_at_every_site():
    shop = QuickShop(arms=tuple("abcd"), control=None)
    firsts = {key: shop.visit(shop.sites[0], key) for key in KEYS[:60]}
    shop.command(RetireArm("a"))
    for key, first in firsts.items():
        ticket, arms = first.ticket, set()
        for site in shop.sites[::-1] * 2:
            ticket = (visit := shop.visit(site, key, ticket)).ticket
            arms.add(visit.arm)
        assert len(arms) == 1 and 0 not in arms and shown(shop, ticket, key) == {0: visit.arm}


def test_a_bad_ticket_is_ignored_and_counted():
    shop, other_run = QuickShop(), Tickets(b"secret", "another run")
    home, site, _ = shop.sites
    ticket = shop.visit(home, "owner").ticket
    flipped = ticket[:20] + ("A" if ticket[20] != "A" else "B") + ticket[21:]
    bad = [
        flipped,
        ticket[:-3],
        "undefined",
        "é" * 99,
        "x" * 10**6,
        7,
        other_run.write("owner", {}),
    ]
    assert not shop.visit(site, "thief", ticket).is_repeat
    for each in bad:
        assert shown(shop, shop.visit(site, "owner", each).ticket, "owner")
    assert shop.status(site)["ignored_tickets"] == {"foreign": 1, "forged": 6, "stale": 1}
    assert shop.status(site)["choices"] == 2


def test_a_ticket_drops_ended_experiments_skips_private_ones_and_fits_a_cookie():
    shop = QuickShop(topology="complete")
    site, ticket = shop.sites[0], None
    shop.command(StartExperiment("second", SECOND))
    shop.command(StartExperiment("hidden", SECOND | {"private": True}))
    for name in ("default", "second", "hidden"):
        ticket = shop.visit(site, "visitor", ticket, name).ticket
    assert set(shown(shop, ticket, "visitor")) == {0, 1}
    assert shop.status()["ignored_tickets"] == {"refused": 1}
    shop.command(EndExperiment("second", ["a"]))
    assert set(shown(shop, shop.visit(shop.sites[1], "visitor", ticket).ticket, "visitor")) == {0}
    largest = Stub(
        limits.EXPERIMENTS, limits.SOCKET_AGENTS - 1, 2**40 - 1, 2**22 - 1, 4_095, 4_094, 0.5, 9
    )
    assert Stub.unpack(largest.pack()) == largest
    assert len(Tickets(b"", "").write("k", dict.fromkeys(range(999), largest.pack()))) < 3_900


def members(shop, site, experiment="default", keys=KEYS):
    visits = {key: shop.visit(site, key, None, experiment) for key in keys}
    assert all(each.arm == 0 for each in visits.values() if not each.counted)
    return {key: each.arm for key, each in visits.items() if each.counted}


def test_exposure_is_the_same_everywhere_and_raising_it_only_adds_visitors():
    shop = QuickShop(exposure="10%")
    first = members(shop, shop.sites[0])
    assert 35 < len(first) < 85 and members(shop, shop.sites[1]).keys() == first.keys()
    assert shop.status()["choices"] == len(first) == 600 - shop.status()["held_out"]
    shop.command(ChangeRollout("default", exposure=1.0))
    everyone = members(shop, shop.sites[0])
    assert len(everyone) == 600 and first.items() <= everyone.items()
    shop.command(ChangeRollout("default", exposure=0.1))
    assert members(shop, shop.sites[0]) == everyone, "no window is cut"
    shop.wait(9)
    assert members(shop, shop.sites[0]) == first


def test_a_layer_shares_no_key_and_says_nothing_of_any_arm():
    shop = QuickShop(exposure=0.6, layer="page", reward_window=30)
    site, in_layer = shop.sites[0], SECOND | {"layer": "page"}
    refusal = shop.command(StartExperiment("second", in_layer))
    assert isinstance(refusal, Refused) and "room for an exposure of 0.4" in refusal.reason
    shop.command(StartExperiment("second", in_layer | {"exposure": 0.4}))
    shop.command(StartExperiment("apart", SECOND | {"exposure": 0.5}))
    shop.wait(3)
    first, second, apart = (members(shop, site, name) for name in ("default", "second", "apart"))
    assert first.keys().isdisjoint(second) and len(first) + len(second) == 600
    for arm in (0, 1):  # Of about 180 keys each, so three standard errors are 0.11.
        keys = [key for key in first if first[key] == arm]
        assert sum(key in apart for key in keys) / len(keys) == pytest.approx(0.5, abs=0.12)
    shop.command(ChangeRollout("default", exposure=0.2))
    shop.command(ChangeRollout("second", exposure=0.8))
    assert members(shop, site, "second").keys() == second.keys(), "the others' windows are open"
    shop.wait(30)
    first, second = (members(shop, site, name) for name in ("default", "second"))
    assert first.keys().isdisjoint(second) and len(first) + len(second) == 600 > 2 * len(first)


@pytest.mark.parametrize("metric", [("sales",), None], ids=["events", "one reward"])
@pytest.mark.parametrize("is_away", [False, True], ids=["heard", "missed"])
def test_a_pause_gives_everyone_the_control_and_no_window_that_it_cut_counts(metric, is_away):
    shop = QuickShop(metric=metric, on_loss="wait")
    site = shop.sites[0]

    def buy(arms, arm):
        for key in (key for key in arms if arms[key] == arm):
            shop.track(site, key, "sales" if metric else "reward", 1, "order")

    members(shop, site, keys=KEYS[:100])
    shop.wait(11)
    cut = members(shop, site, keys=KEYS[100:400])
    shop.store(site)
    if is_away:
        site.crash()
    shop.command(ChangeRollout("default", is_paused=True))
    if not is_away:
        assert not members(shop, site) and "is paused" in shop.status()["held"][0]
        buy(cut, 1)
        restart(shop, site)
    shop.command(ChangeRollout("default", is_paused=False))
    shop.revive(site)
    shop.wait_for(lambda: site.experiment().config.rollout.pauses)
    buy(cut, 1)
    assert members(shop, site, keys=cut) == cut
    assert len(members(shop, site, keys=KEYS[400:450])) == 50
    shop.wait(20)
    result = shop.result()
    assert result["requests"] == 150 and not result["decided"]
    assert result["metrics"][metric[0] if metric else "reward"]["arms"]["b"]["mean"] < 0.01


def test_an_experiment_with_no_control_holds_nobody_out():
    shop = QuickShop(control=None)
    for command in (
        ChangeRollout("default", exposure=0.5),
        ChangeRollout("default", is_paused=True),
        StartExperiment("second", {"arm_names": ["a", "b"], "exposure": 0.5}),
        StartExperiment("second", {"arm_names": ["a", "b"], "layer": "page"}),
    ):
        assert "--control" in shop.command(command).reason


def test_a_key_that_many_share_is_named():
    shop = QuickShop()
    for key in KEYS * 2:
        shop.visit(shop.sites[0], key)
    assert not shop.status()["warnings"]
    for _ in range(1_200):
        shop.visit(shop.sites[0], "undefined")
    status = shop.status()
    assert (
        list(status["shared_keys"]) == ["undefined"] and "'undefined' has" in status["warnings"][0]
    )


@pytest.mark.parametrize("trials", [4, pytest.param(2_000, marks=pytest.mark.long)])
@pytest.mark.timeout(3_600)
def test_moving_visitors_count_once_and_leave_the_error_bound_true(trials):
    winners = moving.winners(trials)
    assert winners["a"] + winners["b"] <= max(0.05 * trials, 1)
