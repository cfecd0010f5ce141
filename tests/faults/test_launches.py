"""Launch decisions in a shop's mesh, over simulated days."""

import pytest

from faults.shop import DAY, HOUR, Shop
from meshbandit._mesh.messages import (
    AddArm,
    Collect,
    EndExperiment,
    ListExperiments,
    RetireArm,
    StartExperiment,
)

REVENUE = "revenue[event=purchase,range=0:200,window=3h]"
ERRORS = "errors[minimize,margin=0.1,window=10m]"


def shop_with(*arms, **settings):
    settings = {"control": "a", "metric": (REVENUE,), "min_duration": 0} | settings
    return Shop(arms=arms or ("a", "b"), **settings)


def buying(shop, sales, errors=None):
    """A buyer orders for 80 and for 40, and gets 20 back."""

    def visit(site, key, choice):
        if shop.happens(sales(site, key, choice[1]) if callable(sales) else sales[choice[1]]):
            for id, value in (("first", 80), ("second", 40), ("first", 80), ("refund", -20)):
                shop.track(site, key, "purchase", value, id)
        if shop.happens((errors or {}).get(choice[1], 0.02)):
            shop.track(site, key, "errors")

    return visit


@pytest.mark.parametrize("private", [False, True])
def test_the_arm_that_sells_best_but_raises_errors_is_stopped_and_the_next_best_wins(private):
    sites = {"sites": ("x", "y", "z"), "topology": "complete", "private": True} if private else {}
    shop = shop_with("a", "b", "c", guardrail=(ERRORS,), min_duration=8 * HOUR, **sites)
    had_it, visit = [], buying(shop, {"a": 0.2, "b": 0.4, "c": 0.6}, {"c": 0.5})
    shop.open(lambda *given: (had_it.append(given) if given[2][1] == "c" else 0, visit(*given)))
    shop.wait(2 * HOUR)
    for site in shop.sites:
        status = shop.status(site)
        assert status["requests"] == 0, "the goal's window has not passed yet"
        assert (status["harmful"], status["alarms"]["harmful"]) == ({"c": "errors"}, ["c"])
    assert had_it and {shop.choose(site, key)[1] for site, key, _ in had_it} == {"a"}
    stopped_after = len(had_it)
    shop.wait(14 * HOUR)
    result = shop.result()
    assert (result["best_arm"], result["decided"], result["error_bound"]) == ("b", True, 0.05)
    assert len(had_it) == stopped_after and result["safe"] == ["a", "b"]
    revenue = result["metrics"]["revenue"]["arms"]
    assert revenue["a"]["mean"] == pytest.approx(20, abs=5) and revenue["a"]["lift"] is None
    assert 0 < revenue["b"]["lift"]["low"] < 1 < revenue["b"]["lift"]["high"]
    assert revenue["b"]["difference"]["low"] < 20 < revenue["b"]["difference"]["high"]
    assert result["metrics"]["errors"]["arms"]["c"]["difference"]["low"] > 0.05
    assert result["dates"]["from"] < result["dates"]["to"]
    assert "harmful" in shop.command(EndExperiment("default", ["c"])).reason


def test_the_control_is_kept_when_every_other_arm_is_harmful():
    shop = shop_with(guardrail=(ERRORS,))
    shop.open(buying(shop, {"a": 0.2, "b": 0.6}, {"b": 0.5}))
    shop.wait(2 * HOUR)
    assert shop.command(EndExperiment("default")).summary["serving"] == "a"


def test_an_arm_is_not_called_safe_because_its_errors_were_clipped():
    """As many visitors meet errors, but each meets twenty."""
    shop = shop_with(guardrail=(ERRORS,))
    visit = buying(shop, {"a": 0.1, "b": 0.6}, {"a": 0, "b": 0})

    def fail(site, key, choice):
        visit(site, key, choice)
        if shop.happens(0.03):
            shop.track(site, key, "errors", 20 if choice[1] == "b" else 1)

    shop.open(fail)
    shop.wait(10 * HOUR)
    status = shop.status()
    assert not status["decided"] and "outside its range 0:1" in status["held"][0]
    assert status["metrics"]["errors"]["arms"]["b"]["beyond_range"] > 0.2


@pytest.mark.parametrize("delay", [HOUR, 12 * HOUR])
def test_an_arm_is_not_called_safe_because_its_errors_came_late(delay):
    """With the longer delay it has been certified by then."""
    shop = shop_with(guardrail=(ERRORS,))
    visit = buying(shop, {"a": 0.1, "b": 0.6})

    def cancel(site, key, choice):
        visit(site, key, choice)
        if choice[1] == "b" and shop.happens(0.4):
            shop.after(delay, shop.track, site, key, "errors")

    shop.open(cancel)
    shop.wait(10 * HOUR)
    assert shop.status()["decided"] is (delay > HOUR)
    shop.wait(delay)
    status = shop.status()
    assert not status["decided"] and "came after its window" in status["held"][0]
    assert status["safe"] == ["a"] and status["shares"]["a"] > 0


def test_orders_after_the_window_hold_an_answer_that_they_would_change():
    shop = shop_with()

    def visit(site, key, choice):
        if choice[1] == "a":
            shop.after(4 * HOUR, shop.track, site, key, "purchase", 100)
        elif shop.happens(0.2):
            shop.track(site, key, "purchase", 100)

    shop.open(visit)
    shop.wait(14 * HOUR)
    status = shop.status()
    assert not status["decided"] and "after their window" in status["held"][0]
    assert status["events"]["purchase"]["late"] > 0


def test_exceptions_are_found_and_served_after_the_end():
    def device(key):
        return {"device": "phone" if key.endswith("0") else "desktop"}

    def sales(site, key, arm):
        prefers_control = site.name == "lima" or device(key)["device"] == "phone"
        return 0.8 if (arm == "a") == prefers_control else 0.1

    sites = ("berlin", "lima", "osaka", "quito")
    shop = shop_with(sites=sites, segment="device=phone,desktop", min_duration=8 * HOUR)
    shop.open(buying(shop, sales), context_of=device)
    shop.wait(6 * HOUR)
    assert shop.status()["exceptions"] == {}, "hours are too few for an exception, too"
    shop.wait(8 * HOUR)
    result, (berlin, lima, *_) = shop.result(), shop.sites
    assert (result["best_arm"], result["decided"]) == ("b", True)
    assert result["exceptions"] == {"device=phone": "a", "site=lima": "a"}
    assert shop.status(berlin)["exceptions"] == {"device=phone": "a"}
    assert shop.status(lima)["exceptions"] == result["exceptions"]

    ended = shop.command(EndExperiment("default", ["device=phone:a", "site=lima:a"])).summary
    assert (ended["serving"], ended["serving_instead"]) == ("b", result["exceptions"])
    for _ in range(2):
        served = [
            shop.choose(site, key, context=device(key))[1]
            for site, key in ((berlin, "visitor-10"), (berlin, "visitor-11"), (lima, "visitor-11"))
        ]
        assert served == ["a", "b", "a"]
        for site in shop.sites:
            site.crash()
            site.start()
    shop.command(EndExperiment("default", ["a", "device=desktop:b"]))
    result = shop.result()
    assert (result["serving"], result["serving_instead"]) == ("a", {"device=desktop": "b"})


def test_a_covariate_narrows_the_interval_and_odd_values_are_counted():
    def width(**settings):
        shop, spends = shop_with(min_duration=DAY, **settings), {}

        def context_of(key):
            spends[key] = shop.random.uniform(0, 150)
            return {"spend": shop.random.choice([spends[key]] * 97 + ["much", 1e12, None])}

        shop.open(
            lambda site, key, _: shop.track(site, key, "purchase", spends[key]), 450, context_of
        )
        shop.wait(7 * HOUR)
        result = shop.result()
        difference = result["metrics"]["revenue"]["arms"]["b"]["difference"]
        assert difference["low"] < 0 < difference["high"]
        return difference["high"] - difference["low"], result["odd_contexts"], shop.visitors

    (plain, *_), (adjusted, odd, visitors) = width(), width(covariates="spend")
    assert adjusted < 0.7 * plain
    assert odd["spend"] == pytest.approx(0.03 * visitors, rel=0.3)


def test_the_list_tells_of_a_guardrail_that_no_event_has_fed():
    shop = shop_with(guardrail=("error[minimize,margin=0.1,window=10m]",))
    shop.open(buying(shop, {"a": 0.1, "b": 0.6}))
    shop.wait(10 * HOUR)
    (row,) = shop.command(ListExperiments()).experiments
    assert row["verdict"] == "Ship b; but error had no events"


def test_collect_writes_every_running_experiment_of_a_mesh_with_no_default():
    shop = Shop(arms=())
    settings = {"arm_names": ["a", "b"], "control": "a", "guardrail": ["errors[margin=0.1]"]}
    started = [shop.command(StartExperiment(name, settings)) for name in ("one", "two")]
    assert "stops an arm that lowers errors" in started[0].message
    shop.command(Collect())
    assert list(shop.results.written) == ["one", "two"]


def test_the_control_stays_and_arms_have_a_limit():
    segments = "hour=" + ",".join(map(str, range(24)))
    shop = shop_with(*"abcdefghijkl", segment=segments)
    assert "is the control" in shop.command(RetireArm("a")).reason
    assert "neither an arm" in shop.command(EndExperiment("default", ["b", "hour=24:a"])).reason
    assert "may have 12 arms" in shop.command(AddArm("m")).reason
