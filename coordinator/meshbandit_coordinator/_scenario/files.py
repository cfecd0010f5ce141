"""Reads the table and the graph that a scenario names, with its settings for reading them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from meshbandit._base import InputError
from meshbandit._config import Scale
from meshbandit._inputs.files import Reading
from meshbandit._inputs.tables import Table, TableOptions, read_counts, read_means, read_rewards
from meshbandit_coordinator._graphs import Graph, build_graph
from meshbandit_coordinator._settings import Scenario

_LONGEST_DEFAULT_HORIZON = 10**9


def read_table(scenario: Scenario, scale: Scale) -> Table | None:
    options = dataclasses.replace(TableOptions.of(scenario), clip=bool(scenario.clip))
    if scenario.means is not None:
        return read_means(Path(scenario.means), scale, options)
    if scenario.counts is not None:
        table = read_counts(Path(scenario.counts), scale, options)
    elif scenario.rewards is not None:
        table = read_rewards(Path(scenario.rewards), scale, options)
    else:
        return None
    if table.trials is not None and scenario.replay == "in-order":
        raise InputError("counts have no order, so they take --replay sample or once")
    return table


def with_room_for_log(scenario: Scenario, table: Table | None) -> Scenario:
    """The default horizon must not end a run with --replay once before its log is used up."""
    if table is None or "horizon" in scenario.given:
        return scenario
    # Slots also pass while a site waits for its neighbours, so there are twice as many as rows.
    slots = min(2 * int(table.sizes.sum(axis=1).max()), _LONGEST_DEFAULT_HORIZON)
    return replace(scenario, horizon=max(Scenario().horizon, slots * (scenario.replay == "once")))


def read_graph(scenario: Scenario, sites: Sequence[str] | None) -> tuple[Graph, Reading | None]:
    return build_graph(
        scenario.topology,
        sites,
        default_count=scenario.agents,
        seed=scenario.seed,
        encoding=scenario.encoding,
        format=scenario.graph_format,
        columns=scenario.graph_columns,
        delimiter=scenario.delimiter,
    )
