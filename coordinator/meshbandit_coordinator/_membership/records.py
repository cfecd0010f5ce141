"""What the coordinator journals, so that it can die at any time."""

import hashlib

import msgspec
from msgspec import Struct

from meshbandit._protocol import Contact, Ending, ExperimentConfig, Report
from meshbandit._state import Stored
from meshbandit_coordinator._scenario import Problem


class Epoch(Struct, frozen=True):
    """One topology. Sites are numbered as in the scenario."""

    number: int
    members: list[int]
    cuts: list[tuple[int, int]] = []
    start_slot: int = 0
    reason: str | None = None
    earlier_bounds: list[float] = []  # The error bound of each epoch before it.


class Outcome(Struct, frozen=True):
    status: Ending
    reason: str | None = None
    bad_input: bool = False


class AgentRecord(Struct):
    """An admitted agent."""

    identity: bytes
    contact: Contact
    site: int | None  # None until the start, for an agent that asked for no site.
    report: Report | None = None
    gone: str | None = None  # Why it will not be back.


class RunRecord(Struct):
    run: str
    fingerprint: bytes
    started_at: float
    folder: str = ""
    epochs: list[Epoch] = []
    outcome: Outcome | None = None


def read_journal(stored: Stored) -> tuple[RunRecord | None, list[AgentRecord], list[str]]:
    """The run in progress, if any, its agents, and the runs that ended here before it."""
    parts, decode = stored.parts, msgspec.msgpack.decode
    return (
        decode(parts["run"], type=RunRecord) if "run" in parts else None,
        [
            decode(body, type=AgentRecord)
            for name, body in parts.items()
            if name.startswith("seat ")
        ],
        decode(parts["ended"], type=list[str]) if "ended" in parts else [],
    )


def terms_of(problem: Problem, run: str) -> ExperimentConfig:
    scenario = problem.scenario
    return ExperimentConfig(
        run=run,
        sites=list(problem.sites),
        arms=list(problem.arms),
        policy=problem.only_policy()[1],
        horizon=problem.horizon,
        seed=scenario.seed,
        scale=problem.scale,
        draw=problem.draw,
        clip=scenario.clip,
        patience_seconds=scenario.patience,
        reward_window_seconds=scenario.reward_window,
        default_reward=scenario.default_reward,
        trace=scenario.trace,
    )


def fingerprint(problem: Problem) -> bytes:
    """Equal for two problems only if a run of one can go on as a run of the other.

    Journals hold it, so what goes into it must never change.
    """
    terms, table = terms_of(problem, ""), problem.table
    policy = terms.policy
    facts = (
        (terms.sites, terms.arms, terms.horizon, terms.seed, terms.draw),
        (terms.scale.low, terms.scale.high, terms.scale.minimize),
        (policy.name, policy.delta, policy.radius, policy.mixing, policy.perron_beta, policy.q),
        (policy.goal, policy.tolerance, policy.interval, policy.options),
        (problem.graph.directed, problem.graph.edges.astype("<i8").tobytes()),
    )
    digest = hashlib.sha256(msgspec.msgpack.encode(facts))
    if table is not None:
        digest.update(table.offsets.astype("<i8").data)
        digest.update(
            table.values.astype("<f4").data
        )  # Coarse enough to be the same on any machine.
    return digest.digest()
