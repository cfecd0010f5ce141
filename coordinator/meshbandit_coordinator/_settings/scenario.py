"""Every setting of a run, declared once for the flags, the scenario file and the reference page."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from meshbandit._base import InputError, limits

FORMAT = 1

# Which commands offer a setting as a flag.
EVERY = ("run", "coordinator", "check", "simulate")
SOCKETS = ("run", "coordinator")
SAVING = ("run", "coordinator", "simulate")


def _about(
    group: str, value: str | None, text: str, commands: tuple[str, ...] = EVERY, **bounds: Any
) -> Meta:
    extra = {"group": group, "value": value, "commands": commands}
    return Meta(description=text, extra=extra, **bounds)


# fmt: off
class Scenario(Struct, frozen=True, kw_only=True):
    """The settings as the user gave them, each checked on its own. ``given`` names those."""

    agents: Annotated[int, _about(
        "Sites and arms", "N", "Number of sites. With a table or a graph file it must match.",
        ge=1, le=limits.SIMULATED_AGENTS)] = 8
    arms: Annotated[int, _about(
        "Sites and arms", "K", "Number of arms of the built-in scenario.",
        ge=2, le=limits.ARMS)] = 10
    gap: Annotated[float, _about(
        "Sites and arms", "G", "Gap between the built-in scenario's two best arms. Without it the"
        " means are evenly spaced from 0.30 to 0.75.", ge=0, le=0.75)] | None = None
    heterogeneity: Annotated[float, _about(
        "Sites and arms", "H", "How far built-in sites stray from the global means; 0 for alike.",
        ge=0, le=1)] = 0.25
    sites: Annotated[list[str], _about(
        "Sites and arms", "A,B,C", "Site names, when there is no table.")] | None = None
    arm_names: Annotated[list[str], _about(
        "Sites and arms", "A,B,C", "Arm names, when there is no table: the rewards are at the"
        " sites, measured or live.")] | None = None

    means: Annotated[str, _about(
        "Rewards", "FILE", "Wide table of means: a row per site, a column per arm.")] | None = None
    noise: Annotated[Literal["bernoulli", "beta"], _about(
        "Rewards", "KIND", "How rewards are drawn around means: bernoulli or beta.")] = "bernoulli"
    rewards: Annotated[str, _about(
        "Rewards", "FILE", "Long table of logged rewards: a row per reward.")] | None = None
    columns: Annotated[list[str], _about(
        "Rewards", "SITE,ARM,REWARD", "The long table's column names.",
        min_length=3, max_length=3)] = field(default_factory=lambda: ["site", "arm", "reward"])
    replay: Annotated[Literal["sample", "in-order"], _about(
        "Rewards", "HOW", "sample draws logged rewards with replacement; in-order takes them in"
        " file order and starts over, which voids the error bound unless that order is random.",
        )] = "sample"
    encoding: Annotated[str, _about(
        "Rewards", "NAME", "Text encoding of tables and edge lists.")] = "utf-8"
    range: Annotated[str, _about(
        "Rewards", "LOW:HIGH", "The range of rewards, in your units.")] = "0:1"
    minimize: Annotated[bool, _about(
        "Rewards", None, "Smaller rewards are better, as with latency.")] = False
    clip: Annotated[bool, _about(
        "Rewards", None, "Move rewards outside the range to its ends, and count them.")] = False
    pull: Annotated[str, _about(
        "Rewards", "MODULE:FUNCTION", "Measure arms by calling function(site, arm).",
        ("run",))] | None = None
    exec: Annotated[str, _about(
        "Rewards", "COMMAND", "Measure arms with a command that gets MESHBANDIT_SITE and"
        " MESHBANDIT_ARM and prints the reward last. No shell is used.", ("run",))] | None = None
    pull_timeout: Annotated[float, _about(
        "Rewards", "SECONDS", "How long one measurement may take.", ("run",), gt=0, le=1e9)] = 60.0
    pull_retries: Annotated[int, _about(
        "Rewards", "N", "How often a failed measurement is tried again.", ("run",),
        ge=0, le=1_000)] = 3

    topology: Annotated[str, _about(
        "Run", "SPEC", "ring:D, complete, path, star, grid, regular:D, erdos-renyi:P,"
        " directed-ring, or a graph file. Without it, ring:4.")] | None = None
    horizon: Annotated[int, _about(
        "Run", "T", "Slots per agent. A live run has none.", ge=1, le=limits.HORIZON)] = 100_000
    seed: Annotated[int, _about(
        "Run", "S", "Seed of the rewards, the built-in means and a random graph.",
        ge=0, le=2**62)] = 0
    out: Annotated[str, _about(
        "Run", "DIR", "Folder for the result. Without it, a new one under runs/.",
        SAVING)] | None = None
    trace: Annotated[bool, _about(
        "Run", None, "Each agent logs the messages it sends, as JSON lines.", SOCKETS)] = False

    policy: Annotated[list[str], _about(
        "Policy", "SPEC", "drrb, tally, gossip-ucb, dis-ucb, dpe2, central or MODULE:CLASS, with"
        " any settings in brackets: 'drrb[radius=tight]'. Repeat it to compare. Without it, drrb,"
        " or tally when live.", min_length=1)] | None = None
    delta: Annotated[float, _about(
        "Policy", "P", "A bound on the chance, over the whole run, of certifying a wrong arm.",
        ge=1e-100, lt=1)] | None = None
    radius: Annotated[Literal["paper", "tight"], _about(
        "Policy", "KIND", "drrb's elimination test: paper, or tight, which decides far sooner.",
        )] = "paper"
    mixing: Annotated[Literal["metropolis", "perron"], _about(
        "Policy", "KIND", "drrb's mixing weights: metropolis or perron.")] = "metropolis"
    perron_beta: Annotated[float, _about(
        "Policy", "B", "The beta of Perron weights. Without it, 1/(1 + largest degree).",
        gt=0, le=1)] | None = None
    q: Annotated[float, _about(
        "Policy", "Q", "Q in the paper's radius. Without it, the root of N; less may void the"
        " error bound.", ge=0, le=1e9)] | None = None
    goal: Annotated[Literal["reward", "decide"], _about(
        "Policy", "GOAL", "tally's aim: reward loses least on the way, decide certifies soonest.",
        )] = "reward"
    tolerance: Annotated[float, _about(
        "Policy", "E", "tally accepts an arm that is certainly within this of the best, in your"
        " units.", ge=0, le=1e300)] = 0.0
    interval: Annotated[Literal["variance", "bernoulli"], _about(
        "Policy", "KIND", "tally's intervals: variance uses the sites' real variance, bernoulli"
        " assumes the worst.")] = "variance"

    live: Annotated[bool, _about(
        "Live", None, "Learn with no horizon, from applications at the sites that ask for choices"
        " and report rewards. In run, from --pull or --exec.",
        ("run", "coordinator", "check"))] = False
    reward_window: Annotated[float, _about(
        "Live", "SECONDS", "How long a choice waits for its reward.", ("coordinator",),
        gt=0, le=1e9)] = 300.0
    default_reward: Annotated[float, _about(
        "Live", "X", "What a missing reward counts as. Without it, the sample is asked for again.",
        ("coordinator",))] | None = None

    state: Annotated[str, _about(
        "Recovery", "DIR", "Keep journals here, so that a process can crash and resume.",
        SOCKETS)] | None = None
    durable: Annotated[bool, _about(
        "Recovery", None, "Sync every journal write to disk: slower, but survives a power cut.",
        SOCKETS)] = False
    patience: Annotated[float, _about(
        "Recovery", "SECONDS", "How long a neighbour may be silent.", SOCKETS,
        ge=0.5, le=1e9)] = 60.0
    on_loss: Annotated[Literal["fail", "wait", "evict"], _about(
        "Recovery", "ACTION", "What follows: fail, wait, or evict and start over without the site."
        " Without it, fail, or wait when live.", SOCKETS)] | None = None
    join_timeout: Annotated[float, _about(
        "Recovery", "SECONDS", "How long to wait for all agents to join; 0 for ever. Without it,"
        " 300, or for ever when live.", SOCKETS, ge=0, le=1e9)] | None = None

    trials: Annotated[int, _about(
        "Simulation", "R", "Number of trials.", ("simulate",), ge=1, le=1_000_000)] = 50
    delay: Annotated[int, _about(
        "Simulation", "SLOTS", "Every reward arrives this many slots after its pull.",
        ("simulate",), ge=0, le=limits.HORIZON)] = 0
    traffic: Annotated[float, _about(
        "Simulation", "RATIO", "The first site makes this many times the choices of the last. The"
        " horizon is the first's, so the others have fewer slots to lose reward in.",
        ("simulate",), ge=1, le=1e6)] = 1.0

    given: frozenset[str] = frozenset()
# fmt: on


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_companions(given: frozenset[str], needs: Mapping[str, tuple[str, ...]]) -> None:
    """Refuse a setting that would have no effect, because none of those it needs is given."""
    for name, needed in needs.items():
        if name in given and given.isdisjoint(needed):
            raise InputError(f"{flag(name)} is used only with {' or '.join(map(flag, needed))}")
