"""A scenario with its files read and its settings checked against one another."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from types import MappingProxyType

import numpy as np

from meshbandit._base import InputError, blame, canonical, checked_name, limits, listing
from meshbandit._base.system import log
from meshbandit._config import (
    Draw,
    Launch,
    PolicySettings,
    Scale,
)
from meshbandit._inputs.files import Reading, case_twins
from meshbandit._inputs.tables import RewardTable
from meshbandit._policies import Drift, built_in
from meshbandit._serving import is_shuffled
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._graphs import Graph, Mixing, build_mixing
from meshbandit_coordinator._scenario.arm_values import read_values
from meshbandit_coordinator._scenario.builtin import builtin_table
from meshbandit_coordinator._scenario.defaults import with_defaults, with_privacy
from meshbandit_coordinator._scenario.drift import DriftSpec
from meshbandit_coordinator._scenario.files import read_graph, read_table, with_room_for_log
from meshbandit_coordinator._scenario.launches import read_launch, require_fit, with_control
from meshbandit_coordinator._scenario.policy_specs import read_policies
from meshbandit_coordinator._scenario.privacy import require_private_graph, who_sees_what
from meshbandit_coordinator._scenario.use import Use, require_one_use
from meshbandit_coordinator._scenario.weights import Weights, read_site_weights, simulated_traffic
from meshbandit_coordinator._settings import Scenario, Settings

_NOTHING: Settings = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class Problem:
    scenario: Scenario
    use: Use
    scale: Scale
    graph: Graph
    arms: tuple[str, ...]
    table: RewardTable | None  # None when the rewards are at the sites.
    policies: dict[str, PolicySettings]
    drift_spec: DriftSpec | None = None
    readings: tuple[Reading, ...] = ()  # How the table and the graph were read from their files.
    weights: Weights = field(default_factory=Weights)
    launch: Launch | None = None
    arm_values: tuple[str, ...] = ()
    plays_rows: bool = False  # It resumes a run that took its log row by row, and so goes on.
    _mixings: dict[object, Mixing] = field(default_factory=dict)

    @property
    def sites(self) -> tuple[str, ...]:
        return self.graph.sites

    @property
    def horizon(self) -> int | None:
        return None if self.scenario.mesh.live else self.scenario.mesh.horizon

    @property
    def is_private(self) -> bool:
        return self.scenario.experiment.private

    @property
    def first_policy(self) -> PolicySettings:
        return next(iter(self.policies.values()))

    def with_state(self, folder: Path) -> "Problem":
        return replace(self, scenario=self.scenario.with_settings(state=str(folder)))

    def spelled_as(self, sites: Sequence[str], arms: Sequence[str]) -> "Problem":
        """With the names that are among these in their form, as a resumed run must have them."""
        graph, sites = self.graph, _spelled_as(self.sites, sites)
        if sites != self.sites:
            graph = replace(graph, sites=sites)
        return replace(self, graph=graph, arms=_spelled_as(self.arms, arms))

    @property
    def draw(self) -> Draw:
        """That of the first policy."""
        return self.draw_for(self.first_policy)

    def draw_for(self, policy: PolicySettings) -> Draw:
        mesh = self.scenario.mesh
        if self.use is Use.MEANS:
            return mesh.noise
        if self.counts_whole(policy):
            return "whole"
        replay = mesh.replay or "sample"
        return replay if self.table is None else self.table.draw(replay)

    def counts_whole(self, policy: PolicySettings) -> bool:
        """Whether the policy sums all of a log at once, in place of choosing among its rows."""
        is_once = self.use in (Use.LOG, Use.LOGS_AT_SITES) and self.scenario.mesh.replay == "once"
        return (
            is_once and not self.plays_rows and find_policy(policy).can.whole_log_words is not None
        )

    @property
    def strata(self) -> list[tuple[str, ...]]:
        """Their names, by site."""
        return [site.names for site in self.table.strata] if self.table else []

    @property
    def is_logged(self) -> bool:
        """Whether the table holds rewards that were observed, and not means that are supposed."""
        return self.use is Use.LOG

    @property
    def caveats(self) -> list[str]:
        """Warnings that belong with any result of this problem."""
        text = (
            "with --replay in-order the error bound holds only if the rows are in random order;"
            " a sorted or drifting log can certify a wrong arm"
        )
        doubts = [warning for reading in self.readings for warning in reading.warnings]
        if self.draw == "in-order":
            doubts.append(text)
        return doubts + self.exposures

    @property
    def exposures(self) -> list[str]:
        """What its policies give away of rewards that are at the sites."""
        policies = self.policies.values() if self.table is None else ()
        return [text for each in policies if (text := find_policy(each).exposure)]

    @cached_property
    def global_means(self) -> Floats:
        """On the scale of [0, 1], where larger is better. If they drift, as they are at the end."""
        assert self.table is not None
        if self.drift_spec is None:
            return self.weights.mean(self.table.means)
        return self.drift_spec.final_means(self.rates, self.weights.name != "equal")

    @property
    def rates(self) -> Floats:
        """Each site's requests in one slot of a simulation, before any drift."""
        relative_weights = self.weights.relative_weights
        return (
            simulated_traffic(self.scenario, len(self.sites))
            if relative_weights is None
            else relative_weights
        )

    @cached_property
    def drift(self) -> Drift | None:
        spec, is_weighted = self.drift_spec, self.weights.name != "equal"
        return None if spec is None else spec.steps(self.rates, is_weighted)

    @property
    def gaps(self) -> Floats:
        gaps: Floats = self.global_means.max() - self.global_means
        return gaps

    def mixing(self, policy: PolicySettings) -> Mixing:
        key = (policy.mixing, policy.perron_beta)
        if key not in self._mixings:
            self._mixings[key] = build_mixing(self.graph, *key)
        return self._mixings[key]

    def only_policy(self) -> tuple[str, PolicySettings]:
        """The policy of a run over sockets, which has one, and fewer sites than a simulation."""
        if len(self.policies) > 1:
            raise InputError("a run over sockets has one --policy; compare several with simulate")
        ((label, policy),) = self.policies.items()
        if find_policy(policy).learner is None:
            raise InputError(f"--policy {label} is a yardstick with no mesh; use it in simulate")
        if len(self.sites) > limits.SOCKET_AGENTS:
            raise InputError(
                f"{len(self.sites):,} sites are more than the {limits.SOCKET_AGENTS:,} agents of"
                " a run over sockets; use simulate"
            )
        words = find_policy(policy).can.whole_log_words if self.counts_whole(policy) else None
        size = 8 * words(len(self.sites), len(self.arms), self.launch) if words else 0
        if size > limits.MESH_MESSAGE_BYTES * 0.99:
            raise InputError(
                f"the sums of {len(self.sites):,} sites and {len(self.arms):,} arms do not fit in"
                " one message; use simulate --replay once --policy split, which counts the same"
            )
        return label, policy


def load_problem(scenario: Scenario, *, is_simulated: bool = False) -> Problem:
    """In a simulation a table is the world, so its rows are drawn again unless one says not to."""
    problem = load_for_any_graph(scenario, {"replay": "sample"} if is_simulated else _NOTHING)
    if problem.is_private:
        require_private_graph(problem.graph, "the graph")
    for text in problem.exposures:
        log.warning("%s", text)
    is_unmasked = not (problem.is_private or problem.exposures)
    if is_unmasked and problem.use in (Use.LOGS_AT_SITES, Use.MEASURED) and len(problem.sites) > 1:
        log.warning("%s", who_sees_what(problem.graph))
    return problem


def load_for_any_graph(scenario: Scenario, stored: Settings = _NOTHING) -> Problem:
    """For an experiment on a running mesh, whose graph is checked when each epoch begins."""
    require_one_use(scenario)
    use, mesh, experiment = Use.of(scenario), scenario.mesh, scenario.experiment
    launch = read_launch(scenario)
    scale = launch.metrics[0].scale
    scale.require_default(experiment.default_reward)
    scenario = with_defaults(scenario, use, scale, stored)
    policies = read_policies(scenario, scale)  # Before the table, which may take long to read.
    table = read_table(scenario, launch)
    sites = table.sites if table else _names(mesh.sites, "--sites", "site", limits.SIMULATED_AGENTS)
    graph, graph_reading = read_graph(mesh, sites or None)
    if table is None and use is Use.MEANS:
        table = builtin_table(graph.sites, mesh.arms, mesh.gap, mesh.heterogeneity, mesh.seed)
    arms = table.arms if table else _names(experiment.arm_names, "--arm-names", "arm", limits.ARMS)
    drift = None
    if table is not None and scenario.simulation.drift is not None:
        drift = DriftSpec(scenario.simulation.drift, table, scale, mesh.horizon)
    readings = tuple(filter(None, (table.reading if table else None, graph_reading)))
    problem = Problem(scenario, use, scale, graph, arms, table, policies, drift, readings)
    problem = replace(problem, launch=with_control(launch, scenario, arms))
    if use.is_live and arms:
        problem = replace(problem, arm_values=read_values(experiment.values, arms))
    problem = _with_weights(_with_defaults_from_files(problem, stored))
    for reading in readings:
        for warning in reading.warnings:
            log.warning("%s", warning)
    _check_sizes(problem)
    for label, policy in policies.items():
        _check_policy(problem, label, policy)
    return problem


def with_other_defaults(
    problem: Problem,
    *,
    agents_measure: bool = False,
    stored: Settings = _NOTHING,
    stored_draw: Draw | None = None,
) -> Problem:
    """For what turns out later: that the agents measure, or that a stored experiment goes on."""
    use = problem.use.if_measured() if agents_measure else problem.use
    scenario = with_defaults(problem.scenario, use, problem.scale, stored)
    policies, plays_rows = read_policies(scenario, problem.scale), is_shuffled(stored_draw)
    other = replace(problem, scenario=scenario, use=use, policies=policies, plays_rows=plays_rows)
    other = _with_defaults_from_files(other, stored)
    is_same = (other.scenario, other.draw) == (problem.scenario, problem.draw)
    return problem if is_same else _with_weights(other)


def _with_defaults_from_files(problem: Problem, stored: Settings) -> Problem:
    """The horizon's depends on the table, and that of --private on the graph."""
    scenario = with_room_for_log(problem.scenario, problem.table)
    policy = find_policy(problem.first_policy)
    scenario = with_privacy(scenario, problem.use, problem.graph, policy, stored)
    return replace(problem, scenario=scenario)


def _with_weights(problem: Problem) -> Problem:
    weights = read_site_weights(
        problem.scenario,
        problem.policies,
        problem.sites,
        problem.table,
        problem.drift_spec,
        counts_whole=problem.counts_whole(problem.first_policy),
    )
    return replace(problem, weights=weights)


def _names(typed: list[str] | None, option: str, kind: str, most: int) -> tuple[str, ...]:
    """Spaces around a name do not count, as in a table's cell."""
    if typed is None:
        return ()
    if not 0 < len(typed) <= most:
        raise InputError(f"{option} has {len(typed):,} names, and needs 1 to {most:,}")
    try:
        names = tuple(checked_name(name.strip(), kind) for name in typed)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{option} names {listing(repeated)} more than once")
    for warning in case_twins(names, repeat(option, len(names)), "name"):
        log.warning("%s", warning)
    return names


def _spelled_as(names: Sequence[str], spellings: Sequence[str]) -> tuple[str, ...]:
    by_name = {canonical(each.strip()): each for each in spellings}
    exact = set(spellings)
    return tuple(name if name in exact else by_name.get(name, name) for name in names)


def _check_sizes(problem: Problem) -> None:
    mesh, given = problem.scenario.mesh, problem.scenario.given
    source = mesh.means or mesh.rewards or mesh.counts
    if len(problem.arms) < 2 and problem.use is not Use.IDLE:
        raise InputError(f"{source or '--arm-names'}: there is only one arm, so nothing to choose")
    if "agents" in given and mesh.agents != len(problem.sites):
        owner = source or ("--sites" if mesh.sites else mesh.topology)
        raise InputError(
            f"{mesh.agents} agents do not fit the {len(problem.sites)} sites of {owner}:"
            " each site needs exactly one"
        )
    if "arms" in given and mesh.arms != len(problem.arms):
        raise InputError(
            f"--arms {mesh.arms} does not fit the {len(problem.arms)} arms of"
            f" {source or '--arm-names'}"
        )


def _check_policy(problem: Problem, label: str, policy: PolicySettings) -> None:
    description, table = find_policy(policy), problem.table
    if problem.use.is_live and not description.can.serve_live:
        able = " or ".join(name for name, each in built_in().items() if each.can.serve_live)
        raise InputError(f"--policy {label} cannot serve live choices; use {able}")
    if problem.is_private and not description.can.be_private:
        able = " or ".join(name for name, each in built_in().items() if each.can.be_private)
        raise InputError(
            f"--policy {label} cannot be --private, because masks hide only sums over all sites;"
            f" use {able}, on a graph such as --topology ring:4"
        )
    if problem.launch is not None:
        if not description.can.decide_launches:
            able = " or ".join(
                name for name, each in built_in().items() if each.can.decide_launches
            )
            raise InputError(
                f"--policy {label} compares arms on one reward, with no control, metrics,"
                f" guardrails, covariates or segments; use --policy {able}"
            )
        counts_whole = problem.counts_whole(policy)
        require_fit(problem.launch, problem.scenario, problem.use, counts_whole=counts_whole)
    if policy.sigma is not None and description.needs.bounded_rewards(policy):
        able = listing(
            name
            for name, each in built_in().items()
            if not each.needs.bounded_rewards(PolicySettings(name))
        )
        own = (
            "its class does not set takes_gaussian_rewards"
            if policy.is_custom
            else f"plain {able} can take it"
        )
        raise InputError(
            f"--policy {label} needs bounded rewards, and --noise gaussian has no bounds; {own}"
        )
    if description.needs.undirected and problem.graph.directed:
        raise InputError(f"--policy {label} needs an undirected graph")
    if description.needs.alike_sites and table and np.ptp(table.means, axis=0).max() > 1e-9:
        log.warning(
            "%s is meant for sites that are alike: it learns from the first site alone", policy.name
        )
    if policy.watch and problem.launch and problem.launch.guardrails:
        raise InputError(
            "--watch cannot go with --guardrail: it would serve arms that were never shown safe"
        )
    if policy.watch and table and problem.counts_whole(policy):
        raise InputError("--watch needs rewards that keep coming; for a log, give --replay sample")
    drift = problem.drift_spec
    if drift and not description.simulator.follows_drift:
        raise InputError(f"--policy {label} cannot be simulated with --drift")
    if drift and drift.moves_traffic and not description.can.weigh_sites:
        raise InputError(f"--policy {label} cannot be simulated with traffic that drifts")
    if policy.min_duration and not (problem.use.is_live or (drift and drift.day)):
        raise InputError(
            "--min-duration needs a clock: a live run, or in simulate the day of --drift daily"
        )
    lambda2 = problem.mixing(policy).lambda2 if description.needs.mixing else 0.0
    if description.needs.rehearse:
        arms, horizon = len(problem.arms), problem.scenario.mesh.horizon
        try:
            description.needs.rehearse(policy, problem.graph, lambda2, arms, horizon)
        except Exception as error:  # It may be a user's code, which may raise anything.
            cause = error if isinstance(error, InputError) else blame(error)
            raise InputError(f"--policy {label}: {cause}") from error
