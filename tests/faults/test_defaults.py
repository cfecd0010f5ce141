"""Someone who sets nothing gets the right arm, or is told what holds the answer back."""

from contextlib import suppress
from datetime import datetime
from math import sin, tau

import pytest

from faults import weeks
from faults.shop import DAY, HOUR, Shop, tracker_at
from meshbandit import OutOfRangeError
from meshbandit._base import limits
from meshbandit._mesh.messages import EndExperiment, Refused, RemoveSite, RetireArm, StartExperiment

QUICK = {"reward_window": HOUR, "min_duration": 0}  # Where the week is not what is being tested.


def buys(shop, chances, amounts=None):
    """Visitors who buy at once. Of the others, nothing is reported."""

    def visit(site, key, choice):
        id, arm = choice
        if shop.happens(chances(site, arm) if callable(chances) else chances[arm]):
            tracker_at(site).reward_id(id, amounts[arm]() if amounts else 1.0)

    return visit


def assert_held(shop, words):
    result = shop.result()
    for answer in (result, *map(shop.status, shop.sites)):
        assert not answer["decided"]
        assert any(words in reason for reason in answer["held"]), answer["held"]


@pytest.mark.parametrize("name", weeks.WEEKS)
def test_a_week_gives_the_right_arm_for_less_than_half_the_regret(name):
    right, regret, unbenched = weeks.outcome(name, 1)
    assert right == 1 and regret <= unbenched / 2


@pytest.mark.long
@pytest.mark.timeout(3_600)
@pytest.mark.parametrize("name", weeks.WEEKS)
def test_so_do_a_hundred_weeks(name):
    right, regret, unbenched = weeks.outcome(name, 100)
    assert right >= 95 and regret <= unbenched / 2


def test_sites_in_different_time_zones_all_have_their_say_and_the_dates_are_given():
    def chance(site, arm):
        is_awake = (shop.age % DAY < 8 * HOUR) == (site.name == "east")
        return is_awake * (0.7 if (arm == "a") == (site.name == "east") else 0.1)

    shop = Shop()
    shop.choose(shop.sites[0], "a test request")
    shop.wait(2 * DAY)
    shop.open(buys(shop, chance), per_hour=30)
    assert shop.winners_during(7.5 * DAY) == set()
    assert_held(shop, "--min-duration asks for 7d")
    assert shop.winners_during(DAY) == {"b"}
    result = shop.result()
    span = result["compared_over"]["a"]
    assert span["requests"] == result["requests_to_decision"] < result["requests"]
    assert datetime.fromisoformat(span["to"]).timestamp() == pytest.approx(
        shop.opened_at + 7 * DAY, abs=4 * HOUR
    )
    assert result["held"] == [] and result["gaps"]["a"]["low"] >= 0


def test_silence_counts_as_no_purchase():
    shop = Shop(range="0:50", **QUICK)
    shop.open(buys(shop, {"a": 0.08, "b": 0.3}, {"a": lambda: 40.0, "b": lambda: 20.0}))
    assert shop.winners_during(DAY) == {"b"}


def test_when_silence_is_skipped_the_arm_that_lacks_more_rewards_does_not_win():
    shop = Shop(range="0:50", default_reward="skip", reward_window=HOUR, min_duration=4 * HOUR)
    shop.open(buys(shop, {"a": 0.08, "b": 0.3}, {"a": lambda: 40.0, "b": lambda: 20.0}))
    assert shop.winners_during(DAY) == set()
    assert_held(shop, "rewards that are missing")


@pytest.mark.parametrize("clip", [None, False])
def test_orders_above_the_range_hold_the_certificate(clip):
    def visit(site, key, choice):
        with suppress(OutOfRangeError):
            sell(site, key, choice)

    shop = Shop(range="0:50", clip=clip, reward_window=HOUR, min_duration=8 * HOUR)
    sell = buys(shop, {"a": 0.25, "b": 0.1}, {"a": lambda: 40.0, "b": lambda: 170.0})
    shop.open(visit)
    assert shop.winners_during(DAY) == set()
    assert_held(shop, "values outside --range")
    counts = shop.status()["rewards"]["b"]
    if clip is False:
        assert counts["missing"] - counts["defaulted"] > 0.8 * counts["refused"] > 0
    else:
        assert counts["clipped"] == counts["rewarded"] > 0


@pytest.mark.parametrize(("by", "day"), [("id", 2 * HOUR), ("key", DAY)])
def test_buyers_who_come_after_the_window_hold_the_certificate(by, day):
    def visit(site, key, choice):
        id, arm = choice
        if shop.happens(0.3 if arm == "a" else 0.48):
            shop.after(2 * day if arm == "b" else 0, buy, site, key, id)

    def buy(site, key, id):
        tracker_at(site).reward_id(id, 1) if by == "id" else tracker_at(site).reward_key(key, 1)

    shop = Shop() if day == DAY else Shop(reward_window=day, min_duration=7 * day)
    shop.open(visit, per_hour=45 * DAY / day)
    assert shop.winners_during(9 * day) == set()
    assert_held(shop, "came after their window")
    assert shop.status()["shares"]["b"] > 0.4


def test_a_buyer_who_returns_after_the_certificate_withdraws_it():
    def visit(site, key, choice):
        if choice[1] == "a":
            shop.happens(0.3) and tracker_at(site).reward_key(key, 1)
        elif shop.happens(0.7):
            shop.after(12 * HOUR, come_back, site, key)

    def come_back(site, key):
        shown.append(shop.choose(site, key)[1])
        tracker_at(site).reward_key(key, 1)

    shop, shown = Shop(**QUICK), []
    shop.open(visit)
    assert shop.winners_during(8 * HOUR) == {"a"}
    shop.wait(12 * HOUR)
    assert shown[0] == "a"
    assert_held(shop, "came after their window")
    assert shop.status()["candidates"] == ["a", "b"] and shop.status()["shares"]["b"] > 0.4
    assert shop.winners_during(2 * DAY) == set()


def test_second_orders_hold_the_certificate():
    def visit(site, key, choice):
        id, arm = choice
        for _ in range(shop.happens(0.3 if arm == "a" else 0.15) * (1 if arm == "a" else 4)):
            tracker_at(site).reward_id(id, 1)

    shop = Shop(reward_window=HOUR, min_duration=4 * HOUR)
    shop.open(visit)
    assert shop.winners_during(DAY) == set()
    assert_held(shop, "rewards")


def test_masked_sums_carry_what_was_left_out():
    shop = Shop(sites="xyz", range="0:50", private=True, reward_window=HOUR, min_duration=8 * HOUR)
    shop.open(buys(shop, {"a": 0.25, "b": 0.1}, {"a": lambda: 40.0, "b": lambda: 170.0}))
    assert shop.winners_during(DAY) == set()
    assert_held(shop, "values outside --range")


def test_what_is_left_out_of_all_arms_alike_holds_nothing_for_long():
    def visit(site, key, choice):
        id, arm = choice
        if shop.happens(0.2 if arm == "a" else 0.3):
            amount, delay = shop.random.expovariate(1 / 30), shop.random.expovariate(1 / HOUR)
            shop.after(delay, tracker_at(site).reward_id, id, amount)

    shop = Shop(range="0:50", **QUICK)
    shop.open(visit)
    assert shop.winners_during(2 * DAY) == {"b"}
    assert shop.result()["decided"] and shop.status()["ignored_rewards"]["late"] > 100


def test_a_removed_sites_waiting_choices_are_not_counted_as_failures():
    def visit(site, key, choice):
        id, arm = choice
        if shop.happens(0.3 if arm == "a" else 0.8):
            shop.after(20 * HOUR if arm == "b" else 0, tracker_at(site).reward_id, id, 1)

    shop = Shop(sites="xyz", min_duration=0)
    shop.has_traffic = False
    for _ in range(3_000):
        visit(shop.sites[2], None, shop.choose(shop.sites[2]))
    shop.has_traffic = True
    assert not isinstance(shop.command(RemoveSite("z")), Refused)
    shop.sites.pop()
    shop.open(visit, per_hour=30)
    assert shop.winners_during(2 * DAY) == {"b"}
    assert shop.result()["site_requests"]["z"]["uncounted"] == 3_000


def test_a_site_past_its_limit_holds_the_experiment(monkeypatch):
    def visit(site, key, choice):
        sell(site, key, choice)
        for number in range(9 * (site.name == "east")):
            sell(site, None, shop.choose(site, f"{key}-{number}"))

    monkeypatch.setattr(limits, "STORED_KEYS", 600)
    shop = Shop(reward_window=HOUR, min_duration=DAY)
    sell = buys(shop, lambda site, arm: 0.6 if (arm == "b") == (site.name == "east") else 0.1)
    shop.open(visit, per_hour=15)
    assert shop.winners_during(1.5 * DAY) == set()
    assert_held(shop, "past a site's limit")


def test_an_undecided_experiment_ends_only_with_an_arm_that_the_operator_names():
    shop = Shop(**QUICK)
    shop.open(buys(shop, {"a": 0.3, "b": 0.3}))
    shop.wait(4 * HOUR)
    refusal = shop.command(EndExperiment("default"))
    assert "undecided" in refusal.reason and "--serve" in refusal.reason
    assert shop.status()["status"] == "running"
    assert shop.command(EndExperiment("default", ["b"])).summary["serving"] == "b"


def test_a_certified_experiment_ends_with_its_winner():
    shop = Shop(**QUICK)
    shop.open(buys(shop, {"a": 0.1, "b": 0.7}))
    shop.wait(4 * HOUR)
    assert shop.command(EndExperiment("default")).summary["serving"] == "b"


def test_the_last_arm_that_retirements_leave_is_not_certified():
    shop = Shop(**QUICK)
    shop.open(buys(shop, {"a": 0.3, "b": 0.3}))
    shop.command(RetireArm("a"))
    shop.wait(4 * HOUR)
    assert_held(shop, "b is the only arm")


def test_a_sites_means_compare_the_arms_over_the_same_periods():
    def chance(site, arm):
        return {"a": 0.4, "b": 0.8, "c": 0.8}[arm] / (1 if shop.age < 4 * HOUR else 10)

    shop = Shop(arms="abc", **QUICK)
    shop.open(buys(shop, chance), per_hour=300)
    shop.wait(DAY)
    result = shop.result()
    assert "a" in result["eliminated"]
    for means in result["site_means"].values():
        assert means["b"] < 0.3 and means["a"] < means["b"] - 0.1


def test_a_reward_is_not_credited_to_an_arm_that_among_had_replaced():
    shop = Shop(**QUICK)
    site = shop.sites[0]
    own_id, own = shop.choose(site, "visitor")
    (other,) = {"a", "b"} - {own}
    assert shop.choose(site, "visitor", [other])[1] == other
    assert tracker_at(site).reward_key("visitor", 1)
    counts = shop.status()["rewards"]
    assert (counts[own]["rewarded"], counts[other]["rewarded"]) == (0, 1)
    assert shop.choose(site, "visitor") == (own_id, own)
    assert tracker_at(site).reward_key("visitor", 1)
    assert shop.status()["rewards"][own]["rewarded"] == 1


def test_an_arm_does_not_win_by_being_the_one_that_among_allows():
    def visit(site, key, choice):
        arm = shop.choose(site, key, ["a"])[1] if shop.happens(0.7) else choice[1]
        if shop.happens(0.3 if arm == "a" else 0.6):
            tracker_at(site).reward_key(key, 1)

    shop = Shop(reward_window=HOUR, min_duration=8 * HOUR)
    shop.open(visit)
    assert shop.winners_during(DAY) == set()
    assert_held(shop, "`among`")


def test_a_key_counts_once_however_long_the_experiment_is_undecided():
    shop = Shop()
    site = shop.sites[0]
    first = shop.choose(site, "visitor")
    shop.tick_seconds = DAY
    shop.wait(45 * DAY)
    assert shop.choose(site, "visitor") == first and shop.status()["choices"] == 1


def test_a_key_keeps_its_arm_inside_its_window_whatever_sticky_for_says():
    shop = Shop(sticky_for=HOUR)
    first = shop.choose(shop.sites[0], "visitor")
    shop.wait(23 * HOUR)
    assert shop.choose(shop.sites[0], "visitor") == first
    shop.wait(2 * HOUR)
    assert shop.choose(shop.sites[0], "visitor")[0] != first[0]


class TestPoliciesThatPlan:
    """tally and drrb, whose batches need every reward before they go on."""

    POLICIES = ("tally[goal=decide]", "drrb[radius=tight]")

    @staticmethod
    def hurried(policy, **settings):
        shop = Shop(policy=policy, **settings)
        shop.tick_seconds = shop.slow_tick_seconds = 1
        return shop

    @pytest.mark.parametrize("policy", POLICIES)
    def test_an_experiment_does_not_inherit_the_effect_of_another(self, policy):
        def visit(site, key, choice):
            other = shop.choose(site, key, experiment="other")
            value = 0.2 + 0.5 * (other[1] == "a") + 0.15 * (choice[1] == "b")
            tracker_at(site).reward_key(key, value)
            tracker_at(site, "other").reward_key(key, 0.5)

        shop = self.hurried(policy)
        shop.command(StartExperiment("other", {"arm_names": ["a", "b"], "policy": [policy]}))
        shop.open(visit, per_hour=10 * HOUR)
        shop.wait_for(lambda: shop.status()["decided"])
        assert shop.status()["best_arm"] == "b"

    @pytest.mark.parametrize("policy", POLICIES)
    def test_a_change_at_one_site_withdraws_the_certificate_at_all(self, policy):
        def visit(site, key, choice):
            chance = 0.9 if choice[1] == "b" and not (is_later and site.name == "z") else 0.1
            tracker_at(site).reward_key(key, float(shop.happens(chance)))

        shop, is_later = self.hurried(policy, sites="xyz", topology="path"), False
        shop.open(visit, per_hour=30 * HOUR)
        shop.wait_for(lambda: all(shop.status(site)["decided"] for site in shop.sites))
        shop.wait(20)
        is_later = True
        shop.wait_for(lambda: not shop.status()["decided"])
        shop.sites[0].crash()
        shop.revive(shop.sites[0])
        assert_held(shop, "the recent rewards of b at z contradict")
        assert {shop.choose(shop.sites[0])[1] for _ in range(50)} == {"a", "b"}

    @pytest.mark.parametrize("seed", range(3))
    def test_a_daily_cycle_leaves_no_certificate_between_equal_arms(self, seed):
        def visit(site, key, choice):
            tracker_at(site).reward_key(
                key, float(shop.happens(0.5 + 0.4 * sin(tau * shop.age / 60)))
            )

        shop = self.hurried("tally", seed=seed)
        shop.open(visit, per_hour=60 * HOUR)
        shop.wait(90)
        assert_held(shop, "contradict its earlier ones")

    @pytest.mark.parametrize(
        ("policy", "is_private"), [*((each, False) for each in POLICIES), (POLICIES[0], True)]
    )
    def test_values_above_the_range_hold_the_certificate(self, policy, is_private):
        def visit(site, key, choice):
            value = 0.6 if choice[1] == "a" else 3.0 * shop.happens(0.3)
            tracker_at(site).reward_key(key, value)

        shop = self.hurried(policy, sites="xyz", private=is_private, reward_window=1)
        shop.open(visit, per_hour=30 * HOUR)
        for _ in range(3):  # drrb's rounds grow, so how soon it hears of the excess varies.
            shop.wait(70)
            assert not shop.result()["decided"]
            if all(shop.status(site)["held"] for site in shop.sites):
                break
        assert_held(shop, "values outside --range")
