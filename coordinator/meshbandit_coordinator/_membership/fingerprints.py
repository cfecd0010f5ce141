"""Tells whether a journal's run had the sites, links and table of a problem.

A journal holds an experiment's settings themselves, so a fingerprint covers only what it does not.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from meshbandit._base import InputError
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._inputs.tables import RewardTable
from meshbandit._storage.migrations import defaults_of_journal, earlier_fingerprints
from meshbandit_coordinator._membership.configs import experiment_config
from meshbandit_coordinator._scenario import Problem, with_other_defaults


def fingerprint(problem: Problem) -> bytes:
    """Journals hold it, so a change to it needs a migration."""
    facts = problem.sites, problem.arms, problem.horizon, problem.scenario.mesh.seed
    digest = hashlib.sha256(msgspec.msgpack.encode((facts, _graph(problem))))
    if problem.graph.weights is not None and problem.first_policy.mixing != "metropolis":
        digest.update(problem.graph.weights.astype("<f8").data)
    if problem.table is not None:
        for array in (*_arrays(problem.table), *_arrays(problem.table.played(problem.draw))):
            digest.update(array)
    return digest.digest()


def has_fingerprint(problem: Problem, stored: bytes) -> bool:
    return stored == fingerprint(problem) or stored in _of_earlier_releases(problem)


def folder_for(problem: Problem, parent: Path) -> Path:
    """A state folder that is the same whenever this run is asked for, and that no other run has."""
    marks = []
    with suppress(InputError):  # No earlier release could run it.
        marks = _of_earlier_releases(with_earlier_defaults(problem))
    for mark in marks:
        if (folder := parent / mark.hex()[:16]).exists():
            return folder
    config = msgspec.structs.replace(
        experiment_config(problem, 0, DEFAULT_EXPERIMENT), may_evict=False
    )
    digest = hashlib.sha256(fingerprint(problem) + msgspec.msgpack.encode(config))
    return parent / digest.hexdigest()[:16]


def with_earlier_defaults(problem: Problem) -> Problem:
    """As an earlier release would have loaded the same scenario. None counted a log whole."""
    scenario = problem.scenario
    stored = defaults_of_journal(scenario.given)
    again = with_other_defaults(problem, stored=stored, stored_draw="once")
    return again.spelled_as(scenario.mesh.sites or (), scenario.experiment.arm_names or ())


def _of_earlier_releases(problem: Problem) -> list[bytes]:
    run = {
        "sites": problem.sites,
        "arms": problem.arms,
        "horizon": problem.horizon,
        "seed": problem.scenario.mesh.seed,
        "draw": problem.draw,
        "scale": msgspec.to_builtins(problem.scale),
        "policy": msgspec.to_builtins(problem.first_policy),
        "paces": problem.weights.as_list(),
        "private": problem.is_private,
        "graph": _graph(problem),
        "table": () if problem.table is None else _arrays(problem.table),
    }
    return earlier_fingerprints(run)


def _graph(problem: Problem) -> tuple[bool, bytes]:
    return problem.graph.directed, problem.graph.edges.astype("<i8").tobytes()


def _arrays(table: RewardTable) -> tuple[memoryview, memoryview]:
    """The values are coarse, to be the same on any machine."""
    return table.offsets.astype("<i8").data, table.values.astype("<f4").data
