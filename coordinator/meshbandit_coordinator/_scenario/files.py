"""Reads the table and the graph that a scenario names, with its settings for reading them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from meshbandit._base import InputError
from meshbandit._config import Launch
from meshbandit._inputs.files import Reading
from meshbandit._inputs.tables import (
    RewardTable,
    TableOptions,
    read_counts,
    read_means,
    read_rewards,
)
from meshbandit_coordinator._graphs import Graph, build_graph
from meshbandit_coordinator._settings import SETTINGS, MeshSettings, Scenario

_LONGEST_DEFAULT_HORIZON = 10**9


def read_table(scenario: Scenario, launch: Launch) -> RewardTable | None:
    mesh, scale = scenario.mesh, launch.metrics[0].scale
    options = replace(TableOptions.of(mesh), clip=bool(scenario.experiment.clip))
    if launch != Launch.of_reward(scale):
        options = replace(options, launch=launch)
    if mesh.means is not None:
        return read_means(Path(mesh.means), scale, options)
    if mesh.counts is not None:
        table = read_counts(Path(mesh.counts), scale, options)
    elif mesh.rewards is not None:
        table = read_rewards(Path(mesh.rewards), scale, options)
    else:
        return None
    if table.trials is not None and mesh.replay == "in-order":
        raise InputError("counts have no order, so they take --replay sample or once")
    return table


def with_room_for_log(scenario: Scenario, table: RewardTable | None) -> Scenario:
    """The default horizon must not end a run with --replay once before its log is used up."""
    if table is None or scenario.mesh.replay != "once":
        return scenario
    # Slots also pass while a site waits for its neighbours, so there are twice as many as rows.
    slots = min(2 * int(table.sizes.sum(axis=1).max()), _LONGEST_DEFAULT_HORIZON)
    return scenario.with_defaults(horizon=max(SETTINGS["horizon"].default, slots))


def read_graph(mesh: MeshSettings, sites: Sequence[str] | None) -> tuple[Graph, Reading | None]:
    return build_graph(
        mesh.topology,
        sites,
        default_count=mesh.agents,
        seed=mesh.seed,
        encoding=mesh.encoding,
        format=mesh.graph_format,
        columns=mesh.graph_columns,
        delimiter=mesh.delimiter,
    )
