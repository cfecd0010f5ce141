"""What each release stored, in a folder named after the version of its journals. Never edit one.

For a new version, add a folder: PYTHONPATH=tests python -m samples tests/samples/3
kill_meshes.py adds what real processes leave under kill -9.
"""

import json
from random import Random

from faults.invariants import Watcher
from faults.schedules import start_applications, variant
from faults.world import World
from support import DATA, ROOT, problem_of

# The runs whose journals are kept, and the simulated seconds after which they were cut short.
RUNS = {
    "drrb": ("drrb", 22.5),
    "tight": ("drrb[radius=tight]", 5),
    "tally": ("tally[goal=decide]", 5),
    "gossip": ("gossip-ucb", 5),
    "dis": ("dis-ucb", 5),
    "dpe2": ("dpe2", 5),
    "live": ("tally", 7),
    "split": ("split", 5),
    "private": ("tally[goal=decide]", 3),
}
SINCE_VERSION_2 = ("split", "private")


def learned(summary):
    """Rounded, since the last bits of a logarithm depend on the processor."""
    keys = "best_arm", "decided_at", "eliminated", "estimates", "pulls", "regret"
    text = json.dumps({key: summary[key] for key in keys})
    return json.loads(text, parse_float=lambda number: round(float(number), 8))


def seeded_run(name):
    """The flags of a `meshbandit run`, and what release 0.2.0 learned with them."""
    run = json.loads((ROOT / "tests/samples/2/seeded-runs.json").read_text())[name]
    return run["flags"].split(), run["summary"]


def world_of(name):
    policy, _ = RUNS[name]
    is_baseline = not policy.startswith(("drrb", "tally", "split"))
    problem = problem_of(
        rewards=DATA / "three-sites.csv",
        replay="in-order",
        topology="complete" if name == "private" else "path",
        private=name == "private",
        policy=policy,
        horizon=60 if is_baseline else 5_000,
    )
    world = World(variant(problem, "live" if name == "live" else "wait"), Random(0), Watcher())
    if name == "live":
        start_applications(world, problem.table, lambda: 0.1)
    return world


def journal_of(folder, process):
    """The folder and role of a process's journal."""
    if process is process.world.hub:
        return folder, "coordinator"
    return folder / f"agent-{process.number}", "agent"
