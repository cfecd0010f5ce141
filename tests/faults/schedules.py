"""A fixed mesh runs to its end under faults, and must get the result of an undisturbed run.

A seed picks the problem and the faults. Safety is checked throughout, and progress afterwards.
"""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import msgspec
from support import problem_of

from faults import mishaps
from faults.application import check_counts, run_application
from faults.invariants import Watcher
from faults.world import World

PROBLEMS = 48
STORM_SECONDS, CALM_SECONDS = 12, 600
TOPOLOGIES = ("path", "ring:2", "complete", "star", "directed-ring", "ring:2")
POLICIES = (
    *("drrb[q=0,delta=0.9]", "drrb[radius=tight,delta=0.5]"),
    *("tally[goal=decide]", "tally"),
    *("split", "split[delta=0.001]"),
)
ROWS = 5


@cache
def problem(number):
    """A small table with one clearly best arm at every site, so that any survivors agree on it."""
    random = Random(number)
    sites, arms = random.randint(2, 5), random.randint(2, 3)
    rows = [
        f"s{site},a{arm},{random.uniform(*((0.9, 1), (0.3, 0.5), (0, 0.1))[arm]):.3f}\n"
        for site in range(sites)
        for arm in range(arms)
        for _ in range(ROWS)
    ]
    policy, topology = POLICIES[number % len(POLICIES)], random.choice(TOPOLOGIES)
    can_mask = sites > 2 and topology not in ("path", "star") and not policy.startswith("drrb")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rewards.csv"
        path.write_text("site,arm,reward\n" + "".join(rows))
        return problem_of(
            rewards=path,
            replay=random.choice(("sample", "in-order")),
            topology=topology,
            policy=policy,
            private=can_mask and random.random() < 0.5,
            horizon=random.choice((41, 300, 300)),
            patience=3,
            join_timeout=0,
        )


def variant(base, mode):
    if mode != "live":
        return replace(base, scenario=base.scenario.with_settings(on_loss=mode))
    # A private report waits for the whole window.
    window = 1.0 if base.scenario.experiment.private else 300.0
    scenario = base.scenario.with_settings(live=True, on_loss="wait", reward_window=window)
    policies = {
        label: msgspec.structs.replace(each, goal="decide") for label, each in base.policies.items()
    }
    return replace(base, scenario=scenario, table=None, policies=policies)


@cache
def undisturbed(number, mode):
    world = World(variant(problem(number), mode), Random(0), Watcher())
    return finish(world), world.watcher.messages


def finish(world):
    world.run(CALM_SECONDS, lambda: all(site.has_ended for site in world.sites))
    world.run(CALM_SECONDS, lambda: world.hub.core.result is not None)
    assert all(site.has_ended for site in world.sites), "no progress after the faults ended"
    assert world.hub.core.result is not None, "the coordinator never ended the run"
    return world.hub.core.result.summary


def run_schedule(seed):
    """Raises if anything is wrong, and otherwise counts what the schedule did."""
    random = Random(seed)
    number, modes = seed % PROBLEMS, ("wait", "wait", "evict", "evict", "fail", "live")
    policy = problem(number).only_policy()[1].name
    mode = random.choice(modes[:-1] if policy == "split" else modes)  # Live split has no end.
    clean, messages = undisturbed(number, "evict" if mode == "evict" else "wait")
    # Masks depend on the agents' keys, which differ from the undisturbed run's.
    is_same = mode != "live" and not problem(number).scenario.experiment.private
    world = World(variant(problem(number), mode), random, Watcher(messages if is_same else None))
    if mode == "live":
        start_applications(world, problem(number).table, lambda: random.uniform(0.03, 0.2))
    storm(world, may_destroy=mode in ("evict", "fail"))
    summary = finish(world)
    world.counts[f"runs {summary['status']}"] += 1
    world.counts[f"runs of {'private ' * problem(number).scenario.experiment.private}{policy}"] += 1
    world.counts["new epochs"] += max(len(summary["epochs"]) - 1, 0)
    check_ending(world, mode, summary, clean)
    return world.counts


def storm(world, may_destroy):
    random = world.random
    faults = (mishaps.crash,) * 3 + (mishaps.partition, mishaps.pause, mishaps.cut, mishaps.flap)
    faults += (mishaps.step_clock, mishaps.restart_with_wrong_clock)
    faults += (mishaps.destroy,) * may_destroy
    mishaps.spoil_network(world)
    for _ in range(random.randint(1, 8)):
        world.after(0.5 + random.random() * STORM_SECONDS / 2, random.choice(faults), world)
    world.run(STORM_SECONDS + 1, lambda: all(site.has_ended for site in world.sites))
    mishaps.mend_network(world)


def start_applications(world, table, seconds):
    """Each site's rewards are the rows of its table, drawn at random."""

    def reward_of(site, arm):
        cell = site.number * len(table.arms) + table.arms.index(arm)
        return float(
            world.random.choice(table.values[table.offsets[cell] : table.offsets[cell + 1]])
        )

    for site in world.sites:
        world.after(1, run_application, world, site, reward_of, seconds())


def check_ending(world, mode, summary, clean):
    members = summary["epochs"][-1]["sites"]
    for site in world.sites:
        if site.error:
            assert "evicted" in str(site.error), site.error
            assert world.problem.sites[site.number] not in members
    if summary["status"] == "failed":
        assert mode in ("fail", "evict"), summary["reason"]
        assert any(name in summary["reason"] for name in world.problem.sites)
        assert (
            mode == "fail"
            or "not connected" in summary["reason"]
            or "not strongly connected" in summary["reason"]
            or (summary["private"] and "--private needs" in summary["reason"])
            or all(name in summary["reason"] for name in members)
        )
    elif mode == "live":
        assert (summary["decided"], summary["best_arm"]) == (True, "a0")
        check_counts(world, "default", summary)
    elif len(summary["epochs"]) == 1:
        for key in ("eliminated", "estimates", "pulls", "regret", "decided_at"):
            assert summary[key] == clean[key], f"{key} differs from the undisturbed run"
        for key in ("rounds", "sends", "messages", "bytes"):
            assert summary["communication"][key] == clean["communication"][key]
    else:
        assert mode == "evict"
        assert not summary["decided"] or summary["best_arm"] == "a0"
        for name in members if summary["best_arm"] else ():
            assert sum(summary["pulls"][name].values()) == summary["horizon"]
