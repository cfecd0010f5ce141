"""A scenario with its files read and its settings checked against one another."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from types import MappingProxyType

import numpy as np

from meshbandit._base import InputError, blame, canonical, limits, listing
from meshbandit._base.system import log
from meshbandit._config import (
    TEXT_SETTINGS,
    Draw,
    PolicySettings,
    Scale,
    TableSettings,
    require_companions,
)
from meshbandit._inputs.files import Reading, case_twins
from meshbandit._inputs.tables import Table
from meshbandit._policies import Description, Drift, built_in
from meshbandit._serving import is_shuffled
from meshbandit._site.runtime import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._graphs import Graph, Mixing, build_mixing
from meshbandit_coordinator._scenario.builtin import builtin_table
from meshbandit_coordinator._scenario.defaults import Settings, with_defaults, with_privacy
from meshbandit_coordinator._scenario.drift import DriftSpec
from meshbandit_coordinator._scenario.files import read_graph, read_table, with_room_for_log
from meshbandit_coordinator._scenario.policy_specs import read_policies
from meshbandit_coordinator._scenario.privacy import require_private_graph, who_sees_what
from meshbandit_coordinator._scenario.weights import Weights, read_site_weights, simulated_traffic
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, TABLES, Scenario, flag

_NOTHING: Settings = MappingProxyType({})
# The settings that mean something only for some sources of rewards.
_ONLY_FOR = {
    "gap": ("built-in",),
    "heterogeneity": ("built-in",),
    "noise": ("built-in", "means"),
    **{name: TABLES for name in TableSettings.__struct_fields__ if name not in TEXT_SETTINGS},
    "replay": ("rewards", "counts", "arm_names"),
    "range": ("means", "rewards", "arm_names"),
    "clip": ("means", "rewards", "arm_names"),
    "threshold": ("rewards", "arm_names"),
    "drift": ("built-in", "means"),
    "sites": ("arm_names",),
    "live": ("arm_names",),
    "pull": ("arm_names",),
    "exec": ("arm_names",),
}
_ONLY_WITH = {
    "reward_window": ("live",),
    "default_reward": ("live",),
    "sticky_for": ("live",),
    "period": ("live",),
    "pull_timeout": ("pull", "exec"),
    "pull_retries": ("pull", "exec"),
    "skip_failing_arms": ("pull", "exec"),
}


@dataclass(frozen=True, eq=False)
class Problem:
    scenario: Scenario
    scale: Scale
    graph: Graph
    arms: tuple[str, ...]
    table: Table | None  # None when the rewards are at the sites.
    policies: dict[str, PolicySettings]
    weights: Weights = field(default_factory=Weights)
    drift_spec: DriftSpec | None = None
    readings: tuple[Reading, ...] = ()  # How the table and the graph were read from their files.
    may_count_whole: bool = True  # Not if agents measure, or a stored run played rows one by one.
    _mixings: dict[object, Mixing] = field(default_factory=dict)

    @property
    def sites(self) -> tuple[str, ...]:
        return self.graph.sites

    @property
    def horizon(self) -> int | None:
        return None if self.scenario.live else self.scenario.horizon

    @property
    def draw(self) -> Draw:
        """That of the first policy."""
        return self.draw_for(next(iter(self.policies.values())))

    def draw_for(self, policy: PolicySettings) -> Draw:
        replay = self.scenario.replay or "sample"
        if self.table is not None and not self.is_logged:
            return self.scenario.noise
        if replay == "once" and self.may_count_whole and find_policy(policy).whole_log_words:
            return "sample" if self.scenario.live else "whole"
        return replay if self.table is None else self.table.draw(replay)

    @property
    def strata(self) -> list[tuple[str, ...]]:
        """Their names, by site."""
        return [site.names for site in self.table.strata] if self.table else []

    @property
    def is_logged(self) -> bool:
        """Whether the table holds rewards that were observed, and not means that are supposed."""
        return self.scenario.rewards is not None or self.scenario.counts is not None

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
        paces = self.weights.paces
        return simulated_traffic(self.scenario, len(self.sites)) if paces is None else paces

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
        words = find_policy(policy).whole_log_words if self.draw == "whole" else None
        if words and 8 * words(len(self.sites), len(self.arms)) > limits.MESH_MESSAGE_BYTES * 0.99:
            raise InputError(
                f"the sums of {len(self.sites):,} sites and {len(self.arms):,} arms do not fit in"
                " one message; use simulate --replay once --policy split, which counts the same"
            )
        return label, policy


def load_problem(scenario: Scenario, *, is_simulated: bool = False) -> Problem:
    """In a simulation a table is the world, so its rows are drawn again unless one says not to."""
    problem = load_for_any_graph(scenario, {"replay": "sample"} if is_simulated else _NOTHING)
    if scenario.private:
        require_private_graph(problem.graph, "the graph")
    for text in problem.exposures:
        log.warning("%s", text)
    is_open = problem.scenario.private is False and not (problem.exposures or scenario.live)
    if is_open and problem.table is None and len(problem.sites) > 1:
        log.warning("%s", who_sees_what(problem.graph))
    return problem


def load_for_any_graph(scenario: Scenario, stored: Settings = _NOTHING) -> Problem:
    """For an experiment on a running mesh, whose graph is checked when each epoch begins."""
    _check_settings(scenario)
    stated_range = scenario.range if "range" in scenario.given else None
    scale = Scale.parse(stated_range, scenario.minimize, scenario.threshold)
    scale.require_default(scenario.default_reward)
    scenario = with_defaults(scenario, scale, measures=_measures(scenario), stored=stored)
    policies = read_policies(scenario, scale)
    table = read_table(scenario, scale)
    scenario = with_room_for_log(scenario, table)
    sites = table.sites if table else _names(scenario.sites, "--sites", limits.SIMULATED_AGENTS)
    graph, graph_reading = read_graph(scenario, sites)
    scenario = with_privacy(scenario, graph, _first_policy(policies), stored)
    arms = _names(scenario.arm_names, "--arm-names", limits.ARMS)
    if table is None and arms is None and not scenario.live:
        table = builtin_table(
            graph.sites, scenario.arms, scenario.gap, scenario.heterogeneity, scenario.seed
        )
    drift = None
    if table is not None and scenario.drift is not None:
        drift = DriftSpec(scenario.drift, table, scale, scenario.horizon)
    arms = table.arms if table else arms or ()
    readings = tuple(filter(None, (table.reading if table else None, graph_reading)))
    problem = Problem(
        scenario,
        scale,
        graph,
        arms,
        table,
        policies,
        Weights(),
        drift,
        readings,
        not _measures(scenario),
    )
    problem = _with_weights(problem)
    for reading in readings:
        for warning in reading.warnings:
            log.warning("%s", warning)
    _check_sizes(problem)
    for label, policy in policies.items():
        _check_policy(problem, label, policy)
    return problem


def with_other_defaults(
    problem: Problem, *, measures: bool = False, stored: Settings = _NOTHING
) -> Problem:
    """For what turns out later: that the agents measure, or that a stored experiment goes on."""
    scenario, scale = problem.scenario, problem.scale
    measures = measures or _measures(scenario)
    scenario = with_defaults(scenario, scale, measures=measures, stored=stored)
    scenario = with_room_for_log(scenario, problem.table)
    may_count_whole = not measures and not is_shuffled(stored.get("draw"))
    policies = read_policies(scenario, scale)
    scenario = with_privacy(scenario, problem.graph, _first_policy(policies), stored)
    if (scenario, may_count_whole) == (problem.scenario, problem.may_count_whole):
        return problem
    return _with_weights(
        replace(problem, scenario=scenario, policies=policies, may_count_whole=may_count_whole)
    )


def _with_weights(problem: Problem) -> Problem:
    weights = read_site_weights(
        problem.scenario,
        problem.policies,
        problem.sites,
        problem.table,
        problem.drift_spec,
        counts_whole=problem.draw == "whole",
    )
    return replace(problem, weights=weights)


def _measures(scenario: Scenario) -> bool:
    return scenario.pull is not None or scenario.exec is not None


def _first_policy(policies: dict[str, PolicySettings]) -> Description:
    return find_policy(next(iter(policies.values())))


def _check_settings(scenario: Scenario) -> None:
    given = {name for name in scenario.given if getattr(scenario, name) is not False}
    sources: list[str] = [name for name in (*TABLES, "arm_names") if name in given] or ["built-in"]
    if scenario.live and sources == ["built-in"]:  # A mesh whose experiments are started later.
        sources = ["arm_names"]
        if early := sorted(given.intersection(EXPERIMENT_SETTINGS)):
            raise InputError(
                f"{flag(early[0])} is a setting of an experiment, and there is none without"
                " --arm-names; give it to `meshbandit experiment start`"
            )
        if given & {"pull", "exec"}:
            raise InputError("--pull and --exec need --arm-names")
    if len(sources) > 1:
        raise InputError(f"{' and '.join(map(flag, sources))} each say what the arms are; give one")
    for name, allowed in _ONLY_FOR.items():
        if name in given and sources[0] not in allowed:
            names = [
                "the built-in scenario" if each == "built-in" else flag(each) for each in allowed
            ]
            raise InputError(f"{flag(name)} is used only with {' or '.join(names)}")
    require_companions(given, _ONLY_WITH)
    if scenario.durable and not (scenario.state or (scenario.live and scenario.state is None)):
        raise InputError("--durable is used only with --state")
    if scenario.live and "horizon" in given:
        raise InputError("a live run has no --horizon; end it with meshbandit stop")


def _names(names: list[str] | None, option: str, most: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    if not 0 < len(names) <= most:
        raise InputError(f"{option} has {len(names):,} names, and needs 1 to {most:,}")
    if repeated := [name for name, count in Counter(map(canonical, names)).items() if count > 1]:
        raise InputError(f"{option} names {listing(repeated)} more than once")
    for name in names:
        if not (0 < len(name) <= limits.NAME_CHARACTERS and name.isprintable()):
            raise InputError(
                f"{option}: {name!r:.40} is no name: one has 1 to {limits.NAME_CHARACTERS}"
                " printable characters"
            )
    for warning in case_twins(names, repeat(option, len(names)), "name"):
        log.warning("%s", warning)
    return tuple(names)


def _check_sizes(problem: Problem) -> None:
    scenario = problem.scenario
    source = scenario.means or scenario.rewards or scenario.counts
    if len(problem.arms) < 2 and (problem.arms or not scenario.live):
        raise InputError(f"{source or '--arm-names'}: there is only one arm, so nothing to choose")
    if "agents" in scenario.given and scenario.agents != len(problem.sites):
        owner = source or ("--sites" if scenario.sites else scenario.topology)
        raise InputError(
            f"{scenario.agents} agents do not fit the {len(problem.sites)} sites of {owner}:"
            " each site needs exactly one"
        )
    if "arms" in scenario.given and scenario.arms != len(problem.arms):
        raise InputError(
            f"--arms {scenario.arms} does not fit the {len(problem.arms)} arms of"
            f" {source or '--arm-names'}"
        )


def _check_policy(problem: Problem, label: str, policy: PolicySettings) -> None:
    description, table = find_policy(policy), problem.table
    if problem.scenario.live and not description.serves_live:
        able = " or ".join(name for name, each in built_in().items() if each.serves_live)
        raise InputError(f"--policy {label} cannot serve live choices; use {able}")
    if problem.scenario.private and not description.can_be_private:
        able = " or ".join(name for name, each in built_in().items() if each.can_be_private)
        raise InputError(
            f"--policy {label} cannot be --private, because masks hide only sums over all sites;"
            f" use {able}, on a graph such as --topology ring:4"
        )
    if policy.sigma is not None and description.needs_bounded_rewards(policy):
        able = listing(
            name
            for name, each in built_in().items()
            if not each.needs_bounded_rewards(PolicySettings(name))
        )
        own = (
            "its class does not set takes_gaussian_rewards"
            if policy.is_custom
            else f"plain {able} can take it"
        )
        raise InputError(
            f"--policy {label} needs bounded rewards, and --noise gaussian has no bounds; {own}"
        )
    if description.needs_undirected and problem.graph.directed:
        raise InputError(f"--policy {label} needs an undirected graph")
    if description.needs_alike_sites and table and np.ptp(table.means, axis=0).max() > 1e-9:
        log.warning(
            "%s is meant for sites that are alike: it learns from the first site alone", policy.name
        )
    if policy.watch and table and problem.draw_for(policy) == "whole":
        raise InputError("--watch needs rewards that keep coming; for a log, give --replay sample")
    if policy.tolerance >= 1:
        scale = problem.scale.of_means
        raise InputError(f"the tolerance of {label} covers the whole range {scale}")
    drift = problem.drift_spec
    if drift and not description.follows_drift:
        raise InputError(f"--policy {label} cannot be simulated with --drift")
    if drift and drift.moves_traffic and not description.takes_weights:
        raise InputError(f"--policy {label} cannot be simulated with traffic that drifts")
    if policy.min_duration and not (problem.scenario.live or (drift and drift.day)):
        raise InputError(
            "--min-duration needs a clock: a live run, or in simulate the day of --drift daily"
        )
    lambda2 = problem.mixing(policy).lambda2 if description.needs_mixing else 0.0
    if description.rehearse:
        arms, horizon = len(problem.arms), problem.scenario.horizon
        try:
            description.rehearse(policy, problem.graph, lambda2, arms, horizon)
        except Exception as error:  # It may be a user's code, which may raise anything.
            cause = error if isinstance(error, InputError) else blame(error)
            raise InputError(f"--policy {label}: {cause}") from error
