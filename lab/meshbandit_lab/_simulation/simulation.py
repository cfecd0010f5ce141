"""The trials of one policy, as arrays and as a summary."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress
from statistics import median_low
from typing import Any

import numpy as np

from meshbandit._policies import Trial
from meshbandit._results import answer, findings_facts, held, history_facts, question, site_means
from meshbandit._serving import checkpoints, is_once, is_shuffled
from meshbandit._stats import Flags, Floats, Integers
from meshbandit_coordinator._membership import graph_facts
from meshbandit_coordinator._results import (
    ELIMINATION_COLUMNS,
    REGRET_COLUMNS,
    Sheet,
    as_text,
    regret_facts,
)
from meshbandit_coordinator._scenario import (
    LogSize,
    Problem,
    against_whole_log,
    certificate_about,
    ran_out_in_words,
)

_REGRETS = ("individual_mean", "individual_max", "group")
_COSTS = ("rounds", "sends", "messages")
_TRIAL_COLUMNS = (
    "policy",
    "trial",
    "best_arm",
    "decided",
    "decided_at",
    "wrong",
    *_REGRETS,
    *_COSTS,
    "requests",
    "requests_to_decision",
)
_TIE = 1e-12  # Means that differ by less are equal but for rounding.


class Simulation:
    """What ``simulate`` gives for one policy. Rewards and regret are in the user's units."""

    def __init__(self, problem: Problem, policy: str, trials: Mapping[int, Trial]) -> None:
        self.trial_numbers = sorted(trials)  # They have gaps only if the simulation was cut short.
        self._problem, self._draw = problem, problem.draw_for(problem.policies[policy])
        self._trials = [trials[number] for number in self.trial_numbers]
        if is_shuffled(self._draw):
            means, tolerance = problem.global_means, problem.policies[policy].tolerance
            self._trials = [
                replace(each, view=each.view and against_whole_log(each.view, means, tolerance))
                for each in self._trials
            ]
        self.policy = policy
        self.sites: tuple[str, ...] = problem.sites
        self.arms: tuple[str, ...] = problem.arms

    def __repr__(self) -> str:
        return (
            f"Simulation({self.policy!r}, trials={len(self._trials)},"
            f" mean regret {self.regret[..., -1].mean():.4g})"
        )

    @property
    def slots(self) -> Integers:
        """The slots at which regret is recorded. The last is the horizon."""
        return np.array(checkpoints(self._problem.scenario.horizon))

    @cached_property
    def regret(self) -> Floats:
        """Individual pseudo-regret, by trial, site and entry of ``slots``."""
        return np.array([trial.regret for trial in self._trials]) * self._problem.scale.width

    @property
    def pulls(self) -> Floats:
        """By trial, site and arm."""
        return np.array([trial.pulls for trial in self._trials])

    @property
    def best_arm(self) -> Integers:
        """Each trial's leader as an index into ``arms``, or -1 if it has none."""
        return np.array([trial.view.leader if trial.view else -1 for trial in self._trials])

    @property
    def decided_at(self) -> Floats:
        """The slot of each trial's decision, or NaN."""
        return np.array([trial.view and trial.view.decided_at for trial in self._trials], float)

    @property
    def requests_to_decision(self) -> Floats:
        """The choices of all sites up to each trial's decision, or NaN."""
        return np.array([self._requests_to_decision(trial) for trial in self._trials], float)

    @property
    def eliminated_at(self) -> Floats:
        """The slot at which an arm left, or NaN, by trial and arm."""
        stays = [0] * len(self.arms)
        slots = np.array([each.view.left_at if each.view else stays for each in self._trials])
        return np.where(slots > 0, slots, np.nan)

    @property
    def wrong(self) -> Flags:
        """The trials that certified an arm worse than the best by more than the tolerance."""
        tolerance = self._problem.policies[self.policy].tolerance
        wrong: Flags = self._problem.gaps[self.best_arm] > tolerance + _TIE
        return wrong & ~np.isnan(self.decided_at)

    @property
    def messages(self) -> Integers:
        """By trial, counting each neighbour separately."""
        return np.array([trial.messages for trial in self._trials])

    @property
    def sends(self) -> Integers:
        """By trial: the paper's communication cost."""
        return np.array([trial.sends for trial in self._trials])

    def summary(self) -> dict[str, Any]:
        """This policy's entry in the output of ``meshbandit simulate --json``."""
        problem, rows = self._problem, self._rows()
        policy, scale = problem.policies[self.policy], problem.scale
        decided = [row for row in rows if row["decided"]]

        def over_trials(statistic: Any) -> dict[str, Any]:
            def of(name: str, rows: list[dict[str, Any]] = rows) -> float | None:
                values = [row[name] for row in rows]
                result = round(float(statistic(values)), 6) if values else None
                return (
                    int(result)
                    if result is not None and name not in _REGRETS and result.is_integer()
                    else result
                )

            return {
                "decided_at": of("decided_at", decided),
                "requests": of("requests"),
                "requests_to_decision": of("requests_to_decision", decided),
                "regret": {name: of(name) for name in _REGRETS},
                "communication": {name: of(name) for name in _COSTS},
            }

        means = [row["individual_mean"] for row in rows]
        bounds = [trial.error_bound for trial in self._trials if trial.error_bound is not None]
        return {
            "policy": self.policy,
            "agents": len(self.sites),
            "horizon": problem.horizon,
            **(self._single() if len(rows) == 1 else {}),
            "trials": len(rows),
            "decided_trials": len(decided),
            "wrong_trials": int(self.wrong.sum()),
            "error_bound": max(bounds, default=None),
            "certificate_about": certificate_about(problem),
            "ran_out_trials": len(self._short_of_rows),
            "more_rows_needed": self._more_rows_needed(),
            "counted_whole": self._draw == "whole",
            "tolerance": policy.tolerance * scale.width,
            **question(scale, problem.weights.name),
            "graph": graph_facts(problem, policy, problem.graph),
            **over_trials(np.mean),
            "sd": over_trials(lambda values: np.std(values, ddof=len(values) > 1)),
            "regret_tail": {"p99": round(float(np.percentile(means, 99)), 6), "max": max(means)},
        }

    def warnings(self) -> list[str]:
        """What to know about these trials, beyond what holds for their problem."""
        if not (count := len(self._short_of_rows)):
            return []
        trials = f" in {count:,} of the {len(self._trials):,} trials" * (len(self._trials) > 1)
        cause = None if self._draw == "whole" else f" for {self.policy}{trials}"
        return [ran_out_in_words(cause, self._more_rows_needed())]

    @cached_property
    def _short_of_rows(self) -> list[Trial]:
        """The trials that used up the log before they could decide."""
        undecided = compress(self._trials, np.isnan(self.decided_at))
        return [trial for trial in undecided if trial.ran_out]

    def _more_rows_needed(self) -> int | None:
        """The median over those trials."""
        log, tolerance = LogSize.of(self._problem), self._problem.policies[self.policy].tolerance
        if log is None or not self._short_of_rows:
            return None
        needs = [
            log.more_rows_needed(
                trial.view, trial.findings, tolerance, is_whole=self._draw == "whole"
            )
            for trial in self._short_of_rows
        ]
        return None if None in needs else median_low(filter(None, needs))

    def _single(self) -> dict[str, Any]:
        (trial,) = self._trials
        pulls = np.rint(trial.pulls).astype(np.int64).tolist()
        return {
            "status": "complete",
            **answer(trial.view, self.arms, self._problem.scale, self._problem.weights.name),
            "held": held(
                trial.view,
                self._problem.policies[self.policy],
                self.arms,
                self.sites,
                self._problem.strata,
            ),
            **self._findings(trial),
            "ran_out": bool(self._short_of_rows) if is_once(self._problem.draw) else None,
            "pulls": {
                site: dict(zip(self.arms, counts, strict=True))
                for site, counts in zip(self.sites, pulls, strict=True)
            },
        }

    def _findings(self, trial: Trial) -> dict[str, Any]:
        arms, scale = self.arms, self._problem.scale
        if trial.findings is None:
            return {}
        return {
            **findings_facts(trial.findings, arms, scale),
            "share_history": history_facts(trial.findings, arms, scale),
            "sizes_differ": trial.findings.sizes_differ,
            "uncounted_requests": 0,
            "waiting_requests": sum(site.waiting for site in trial.site_findings),
            "site_means": {
                name: site_means(site, arms, scale)
                for name, site in zip(self.sites, trial.site_findings, strict=False)
            },
        }

    def _requests_to_decision(self, trial: Trial) -> int | None:
        if trial.findings is not None:
            return trial.findings.requests_to_decision
        slot = trial.view.decided_at if trial.view else None
        return None if slot is None else int((slot * self._problem.rates + 1e-6).astype(int).sum())

    def _requests(self, trial: Trial) -> int:
        """Those in the evidence. Unless a policy says otherwise, that is all until it decides."""
        if trial.requests is not None:
            return trial.requests
        return self._requests_to_decision(trial) or round(trial.pulls.sum())

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "policy": as_text(self.policy),
                "trial": number,
                "best_arm": as_text(self.arms[trial.view.leader]) if trial.view else None,
                "decided": bool(trial.view and trial.view.decided_at is not None),
                "decided_at": trial.view and trial.view.decided_at,
                "wrong": wrong,
                **(regret_facts(self.regret[place, :, -1]) or {}),
                **{name: getattr(trial, name) for name in _COSTS},
                "requests": self._requests(trial),
                "requests_to_decision": self._requests_to_decision(trial),
            }
            for place, (number, trial, wrong) in enumerate(
                zip(self.trial_numbers, self._trials, self.wrong.tolist(), strict=True)
            )
        ]

    def _regret_rows(self) -> Iterator[tuple[object, ...]]:
        policy, slots = as_text(self.policy), self.slots.tolist()
        sites = [as_text(site) for site in self.sites]
        for trial, curves in zip(self.trial_numbers, self.regret, strict=True):
            for site, curve in zip(sites, curves.round(6).tolist(), strict=True):
                for slot, value in zip(slots, curve, strict=True):
                    yield policy, trial, slot, site, value

    def _elimination_rows(self) -> Iterator[tuple[object, ...]]:
        for trial, slots in zip(self.trial_numbers, self.eliminated_at, strict=True):
            for arm in np.argsort(slots, kind="stable")[: np.count_nonzero(slots > 0)].tolist():
                yield as_text(self.policy), trial, as_text(self.arms[arm]), int(slots[arm])


def sheets(simulations: list[Simulation]) -> list[Sheet]:
    """The CSV files of a result folder."""
    trials = (
        [row[name] for name in _TRIAL_COLUMNS] for each in simulations for row in each._rows()
    )
    return [
        Sheet(
            "regret.csv",
            REGRET_COLUMNS,
            (row for each in simulations for row in each._regret_rows()),
        ),
        Sheet(
            "eliminations.csv",
            ELIMINATION_COLUMNS,
            (row for each in simulations for row in each._elimination_rows()),
        ),
        Sheet("trials.csv", _TRIAL_COLUMNS, trials),
    ]
