"""Reads ``--weights``: how much each site counts in the mean that decides which arm is best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, listing
from meshbandit._config import PolicySettings
from meshbandit._inputs.tables import RewardTable, TableOptions, read_weights
from meshbandit._policies import built_in
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._scenario.drift import DriftSpec
from meshbandit_coordinator._settings import Scenario

_NAMED = ("equal", "traffic")


@dataclass(frozen=True, eq=False)
class Weights:
    """``name`` is equal, traffic, or a file's name.

    ``relative_weights`` has each site's weight over the largest. It is None when all sites count
    alike, and where only the sites know their traffic.
    """

    name: str = "equal"
    relative_weights: Floats | None = None

    def as_list(self) -> list[float]:
        """As agents are told them. Empty where ``relative_weights`` is None."""
        return [] if self.relative_weights is None else list(self.relative_weights.tolist())

    def mean(self, by_site: Floats, sites: Sequence[int] | None = None) -> Floats:
        """The weighted mean over the first axis, or over some sites of it."""
        chosen = slice(None) if sites is None else list(sites)
        relative_weights = (
            None
            if self.relative_weights is None or not self.relative_weights[chosen].any()
            else self.relative_weights[chosen]
        )
        mean: Floats = np.average(by_site[chosen], axis=0, weights=relative_weights)
        return mean


def simulated_traffic(scenario: Scenario, sites: int) -> Floats:
    """Each site's requests in one slot, under ``--traffic``."""
    return np.geomspace(1, 1 / scenario.simulation.traffic, sites)


def read_site_weights(
    scenario: Scenario,
    policies: Mapping[str, PolicySettings],
    sites: Sequence[str],
    table: RewardTable | None,
    drift: DriftSpec | None,
    *,
    counts_whole: bool,
) -> Weights:
    causes = {
        "--live": scenario.mesh.live,
        "--traffic": scenario.simulation.traffic > 1,
        "traffic that drifts": drift
        and drift.moves_traffic
        and scenario.experiment.weights in _NAMED,
    }
    cause = next((cause for cause, applies in causes.items() if applies), None)
    name = _name(scenario, policies, cause)
    if name == "equal":
        return Weights()
    if name != "traffic":
        if not Path(name).exists():
            raise InputError(
                f"--weights {name}: it is not equal or traffic, and no such file exists"
            )
        options = TableOptions.of(scenario.mesh)
        if table is not None:
            options = replace(options, ignore=options.ignore + table.skipped_sites)
        weights = read_weights(Path(name), sites, options)
        return Weights(Path(name).name, weights / weights.max())
    if scenario.mesh.live or (counts_whole and table is None):
        return Weights(name)
    if cause or "traffic" in scenario.given:
        return Weights(name, simulated_traffic(scenario, len(sites)))
    if table is None or scenario.given.keys().isdisjoint(("rewards", "counts")):
        raise InputError(
            "--weights traffic needs traffic to count: a live run, the rows of --rewards or"
            " --counts, or --traffic in simulate. Otherwise give --weights a file of site,weight"
        )
    rows = table.sizes.sum(axis=1)
    return Weights(name, rows / rows.max())


def _name(scenario: Scenario, policies: Mapping[str, PolicySettings], cause: str | None) -> str:
    """``cause`` names what makes requests arrive by themselves. Then they are the only weights."""
    weighing = [label for label, each in policies.items() if find_policy(each).can.weigh_sites]
    others = [label for label in policies if label not in weighing]
    name = scenario.experiment.weights
    if name != "equal" and others:
        able = " or ".join(name for name, each in built_in().items() if each.can.weigh_sites)
        raise InputError(
            f"--weights {name} needs --policy {able}; {listing(others)} weighs sites equally"
        )
    if not weighing or cause is None:
        return name
    if "weights" in scenario.given and name != "traffic":
        raise InputError(
            f"with {cause}, {weighing[0]} weighs sites by traffic, not --weights {name}"
        )
    if others:
        raise InputError(
            f"with {cause}, {weighing[0]} weighs sites by traffic and {listing(others)} equally, so"
            " they look for different arms; run them separately"
        )
    return "traffic"
