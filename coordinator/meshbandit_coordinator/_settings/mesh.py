"""The settings of a mesh: its sites and links, where their rewards come from, and its recovery."""

from typing import Annotated, Literal

from meshbandit._base import limits
from meshbandit._config import SOCKETS, SiteSettings, about

TABLES = ("means", "rewards", "counts")  # The settings that name a table of rewards.
BUILT_IN = "the built-in scenario"  # What gives the rewards if no table and no --arm-names does.
_SAVING = ("run", "coordinator", "simulate")  # The commands that write a result.


# fmt: off
class MeshSettings(SiteSettings, frozen=True, kw_only=True):
    """What all the experiments on a mesh share. With a table or measurements it has only one."""

    agents: Annotated[int, about(
        "Sites and arms", "N", "Number of sites. With a table or a graph file it must match.",
        ge=1, le=limits.SIMULATED_AGENTS)] = 8
    arms: Annotated[int, about(
        "Sites and arms", "K", "Number of arms of the built-in scenario.",
        ge=2, le=limits.ARMS)] = 10
    gap: Annotated[float, about(
        "Sites and arms", "G", "Gap between the built-in scenario's two best arms. Without it the"
        " means are evenly spaced from 0.30 to 0.75.", needs=(BUILT_IN,),
        ge=0, le=0.75)] | None = None
    heterogeneity: Annotated[float, about(
        "Sites and arms", "H", "How far built-in sites stray from the global means; 0 for alike.",
        needs=(BUILT_IN,), ge=0, le=1)] = 0.25
    sites: Annotated[list[str], about(
        "Sites and arms", "A,B,C", "Site names, when there is no table.",
        needs=("arm_names",))] | None = None

    means: Annotated[str, about(
        "Rewards", "FILE", "Wide table of means: a row per site, a column per arm.")] | None = None
    noise: Annotated[Literal["bernoulli", "beta", "gaussian"], about(
        "Rewards", "KIND", "How rewards are drawn around means: bernoulli, beta, or gaussian, which"
        " has no bounds.", needs=(BUILT_IN, "means"))] = "bernoulli"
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
        needs=("rewards", "counts", "arm_names"), by_use=True)] | None = None

    topology: Annotated[str, about(
        "Run", "SPEC", "ring:D, complete, path, star, grid, regular:D, erdos-renyi:P,"
        " directed-ring, or a graph file. Without it, ring:4.")] | None = None
    graph_format: Annotated[
        Literal["edges", "adjacency", "matrix", "graphml", "gml", "json", "dot"], about(
        "Run", "NAME", "The graph file's format, where its ending does not say: edges, adjacency,"
        " matrix, graphml, gml, json or dot.")] | None = None
    graph_columns: Annotated[list[str], about(
        "Run", "SOURCE,TARGET", "The columns of an edge list's two ends, by name or number. A"
        " third is that of the weights.", min_length=2, max_length=3)] | None = None
    horizon: Annotated[int, about(
        "Run", "T", "Slots per agent. A live run has none.", ge=1, le=limits.HORIZON)] = 100_000
    seed: Annotated[int, about(
        "Run", "S", "Seed of the rewards, the built-in means and a random graph.",
        ge=0, le=2**62)] = 0
    out: Annotated[str, about(
        "Run", "DIR", "Folder for the result. Without it, a new one under runs/.",
        _SAVING)] | None = None

    live: Annotated[bool, about(
        "Live", None, "Learn with no horizon, from applications at the sites that ask for choices"
        " and report rewards. In run, from --pull or --exec.",
        ("run", "coordinator", "check"), needs=("arm_names",))] = False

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
        SOCKETS, by_use=True)] | None = None
    join_timeout: Annotated[float, about(
        "Recovery", "SECONDS", "How long to wait for all agents to join; 0 for ever. Without it,"
        " 300, or for ever when live.", SOCKETS, ge=0, le=1e9)] | None = None
# fmt: on
