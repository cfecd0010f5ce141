"""Every setting of a run, declared once for the flags, the scenario file and the reference page."""

from typing import Annotated, Any, Literal, Self

from msgspec.structs import replace

from meshbandit._base import limits
from meshbandit._config import SOCKETS, SiteSettings, about

FORMAT = 2  # The keys are those of format 1, which has other defaults.

TABLES = ("means", "rewards", "counts")  # The settings that name a table of rewards.
# The settings whose defaults depend on the use, and may differ from one format to the next.
BY_USE = (
    *("policy", "min_duration", "private", "clip", "replay"),
    *("reward_window", "default_reward", "sticky_for", "on_loss"),
)
SAVING = ("run", "coordinator", "simulate")  # The commands that write a result.


class Scenario(SiteSettings, frozen=True, kw_only=True):
    """The settings as the user gave them, each checked on its own. ``given`` names those.

    Some defaults depend on the use. Those settings are None until the problem is loaded.
    """

    # fmt: off
    agents: Annotated[int, about(
        "Sites and arms", "N", "Number of sites. With a table or a graph file it must match.",
        ge=1, le=limits.SIMULATED_AGENTS)] = 8
    arms: Annotated[int, about(
        "Sites and arms", "K", "Number of arms of the built-in scenario.",
        ge=2, le=limits.ARMS)] = 10
    gap: Annotated[float, about(
        "Sites and arms", "G", "Gap between the built-in scenario's two best arms. Without it the"
        " means are evenly spaced from 0.30 to 0.75.", ge=0, le=0.75)] | None = None
    heterogeneity: Annotated[float, about(
        "Sites and arms", "H", "How far built-in sites stray from the global means; 0 for alike.",
        ge=0, le=1)] = 0.25
    sites: Annotated[list[str], about(
        "Sites and arms", "A,B,C", "Site names, when there is no table.")] | None = None
    arm_names: Annotated[list[str], about(
        "Sites and arms", "A,B,C", "Arm names, when there is no table: the rewards are at the"
        " sites, measured or live.")] | None = None

    means: Annotated[str, about(
        "Rewards", "FILE", "Wide table of means: a row per site, a column per arm.")] | None = None
    noise: Annotated[Literal["bernoulli", "beta", "gaussian"], about(
        "Rewards", "KIND", "How rewards are drawn around means: bernoulli, beta, or gaussian, which"
        " has no bounds.")] = "bernoulli"
    sigma: Annotated[float, about(
        "Rewards", "S", "The standard deviation of Gaussian rewards, in your units.",
        ge=1e-100, le=1e100)] = 1.0
    rewards: Annotated[str, about(
        "Rewards", "FILE", "Table of logged rewards: a row per reward, or a column per arm.",
        )] | None = None
    counts: Annotated[str, about(
        "Rewards", "FILE", "Table of successes and trials: a row, or several, per site and arm.",
        )] | None = None
    replay: Annotated[Literal["sample", "in-order", "once"], about(
        "Rewards", "HOW", "once, the default, counts each logged reward once, so a certificate is"
        " about the world. sample, the default of simulate and sweep, draws them with replacement,"
        " so it is about the table. in-order takes them in file order and starts over, which voids"
        " the error bound unless that order is random.",
        )] | None = None
    range: Annotated[str, about(
        "Rewards", "LOW:HIGH", "The range of rewards, in your units.")] = "0:1"
    threshold: Annotated[float, about(
        "Rewards", "X", "Compare the share of rewards at or above X, or at or below it with"
        " --minimize. It needs no --range.")] | None = None
    weights: Annotated[str, about(
        "Rewards", "HOW", "How much each site counts: equal, traffic (each request or logged row"
        " counts once), or a file of site,weight. Any but equal chooses the policy split.",
        )] = "equal"

    topology: Annotated[str, about(
        "Run", "SPEC", "ring:D, complete, path, star, grid, regular:D, erdos-renyi:P,"
        " directed-ring, or a graph file. Without it, ring:4.")] | None = None
    graph_format: Annotated[
        Literal["edges", "adjacency", "matrix", "graphml", "gml", "json", "dot"], about(
        "Run", "NAME", "The graph file's format, where its ending does not say: edges, adjacency,"
        " matrix, graphml, gml, json or dot.")] | None = None
    graph_columns: Annotated[list[str], about(
        "Run", "SOURCE,TARGET", "The columns of an edge list's two ends, by name or number.",
        min_length=2, max_length=2)] | None = None
    horizon: Annotated[int, about(
        "Run", "T", "Slots per agent. A live run has none.", ge=1, le=limits.HORIZON)] = 100_000
    seed: Annotated[int, about(
        "Run", "S", "Seed of the rewards, the built-in means and a random graph.",
        ge=0, le=2**62)] = 0
    out: Annotated[str, about(
        "Run", "DIR", "Folder for the result. Without it, a new one under runs/.",
        SAVING)] | None = None

    policy: Annotated[list[str], about(
        "Policy", "SPEC", "drrb, tally, split, gossip-ucb, dis-ucb, dpe2, central or MODULE:CLASS,"
        " with any settings in brackets: 'drrb[radius=tight]'. Repeat it to compare. Without it,"
        " split when live, with --weights, or for logs at the sites; tally[goal=decide] for"
        " measurements; and otherwise drrb, or tally if private.",
        min_length=1)] | None = None
    delta: Annotated[float, about(
        "Policy", "P", "A bound on the chance, over the whole run, of certifying a wrong arm.",
        ge=1e-100, lt=1)] | None = None
    radius: Annotated[Literal["paper", "tight"], about(
        "Policy", "KIND", "drrb's elimination test: paper, or tight, which decides far sooner.",
        )] = "paper"
    mixing: Annotated[Literal["metropolis", "perron"], about(
        "Policy", "KIND", "drrb's mixing weights: metropolis or perron.")] = "metropolis"
    perron_beta: Annotated[float, about(
        "Policy", "B", "The beta of Perron weights. Without it, 1/(1 + largest degree).",
        gt=0, le=1)] | None = None
    q: Annotated[float, about(
        "Policy", "Q", "Q in the paper's radius. Without it, the root of N; less may void the"
        " error bound.", ge=0, le=1e9)] | None = None
    goal: Annotated[Literal["reward", "decide"], about(
        "Policy", "GOAL", "tally's aim: reward loses least on the way, decide certifies soonest.",
        )] = "reward"
    tolerance: Annotated[float, about(
        "Policy", "E", "tally and split accept an arm that is certainly within this of the best, in"
        " your units.", ge=0, le=1e300)] = 0.0
    interval: Annotated[Literal["variance", "bernoulli"], about(
        "Policy", "KIND", "tally's intervals: variance uses the sites' real variance, bernoulli"
        " assumes the worst.")] = "variance"
    period: Annotated[float, about(
        "Policy", "SECONDS", "The longest that live split keeps to one set of shares.",
        ge=0.2, le=1e9)] = 600.0
    min_duration: Annotated[float, about(
        "Policy", "TIME", "split drops and certifies nothing until its evidence spans this long"
        " in real traffic. Without it, 7d when an application is served, and otherwise 0.",
        ge=0, le=1e9)] | None = None
    watch: Annotated[float, about(
        "Policy", "SHARE", "The share of requests with which split goes on testing after a"
        " certificate. If another arm overtakes the winner, the contest opens again.",
        ge=0, le=0.5)] = 0.0
    private: Annotated[bool, about(
        "Policy", None, "Mask what tally and split send, so that members and the coordinator learn"
        " only the whole mesh's totals. It needs three sites, and a graph that stays connected"
        " without any one. On with a horizon when the rewards are at the sites, if the graph allows"
        " it.", (*SOCKETS, "check"), has_no=True)] | None = None

    live: Annotated[bool, about(
        "Live", None, "Learn with no horizon, from applications at the sites that ask for choices"
        " and report rewards. In run, from --pull or --exec.",
        ("run", "coordinator", "check"))] = False
    reward_window: Annotated[float, about(
        "Live", "SECONDS", "How long a choice waits for its reward; 24h unless given.",
        ("coordinator",), gt=0, le=1e9)] | None = None
    default_reward: Annotated[float | Literal["skip"], about(
        "Live", "X", "What a missing reward counts as, or skip to leave its request out. Without"
        " it, the worst value, or 0 if the range has 0 inside it.",
        ("coordinator",))] | None = None
    sticky_for: Annotated[float, about(
        "Live", "TIME", "How long a key keeps its choice. Without it, until an arm is certified"
        " and at least 30d.", ("coordinator",), gt=0, le=1e9)] | None = None

    state: Annotated[str, about(
        "Recovery", "DIR", "Keep journals here, so that a process can crash and resume. For a live"
        " coordinator, a folder for the mesh under XDG_STATE_HOME unless given.",
        SOCKETS, has_no=True)] | None = None
    patience: Annotated[float, about(
        "Recovery", "SECONDS", "How long a neighbour may be silent.", SOCKETS,
        ge=0.5, le=1e9)] = 60.0
    on_loss: Annotated[Literal["fail", "wait", "evict"], about(
        "Recovery", "ACTION", "What follows: fail, wait, or evict to go on without the site."
        " Without it, fail; when live, evict, or wait if the policy would have to start over.",
        SOCKETS)] | None = None
    join_timeout: Annotated[float, about(
        "Recovery", "SECONDS", "How long to wait for all agents to join; 0 for ever. Without it,"
        " 300, or for ever when live.", SOCKETS, ge=0, le=1e9)] | None = None

    trials: Annotated[int, about(
        "Simulation", "R", "Number of trials.", ("simulate",), ge=1, le=1_000_000)] = 50
    delay: Annotated[int, about(
        "Simulation", "SLOTS", "Every reward arrives this many slots after its pull.",
        ("simulate",), ge=0, le=limits.HORIZON)] = 0
    traffic: Annotated[float, about(
        "Simulation", "RATIO", "The first site makes this many times the choices of the last. The"
        " horizon is the first's, so the others have fewer slots to lose reward in.",
        ("simulate",), ge=1, le=1e6)] = 1.0
    rule: Annotated[Literal["horizon", "live"], about(
        "Simulation", "RULE", "tally's rule: horizon, or live, which goes on testing until it can"
        " certify. Without it, live with --delay or --traffic.", ("simulate",))] | None = None
    link_loss: Annotated[float, about(
        "Simulation", "P", "The chance that a message is lost, and sent again after a round trip.",
        ("simulate",), ge=0, le=0.99)] = 0.0
    link_delay: Annotated[int, about(
        "Simulation", "SLOTS", "A hop takes this many slots. Without it, 1 for tally and 0 for the"
        " others.", ("simulate",), ge=0, le=10**9)] | None = None
    drift: Annotated[str, about(
        "Simulation", "SPEC", "Means and traffic change in time: daily[day=SLOTS], trend[] or"
        " change[at=SLOT], with by=X or traffic=F in the brackets, and arm=NAME or site=NAME to"
        " narrow it. Join several with +.", ("simulate",))] | None = None

    given: frozenset[str] = frozenset()
    format: int = FORMAT  # Of the file that they are from.
    # fmt: on

    @property
    def mesh(self) -> Self:
        return self

    @property
    def experiment(self) -> Self:
        return self

    def with_settings(self, **settings: Any) -> Self:
        """As though these had been given too."""
        return replace(self, given=self.given | settings.keys(), **settings)
