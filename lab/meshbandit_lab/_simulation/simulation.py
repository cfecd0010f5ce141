"""The trials of one policy, as arrays and as a summary."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress
from statistics import median_low
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import counted
from meshbandit._policies import Decisions, Trial, personal_gaps
from meshbandit._results import (
    Basis,
    Coverage,
    Learned,
    Question,
    answer_of,
    as_json,
    share_history,
    site_means,
)
from meshbandit._serving import checkpoints, is_shuffled
from meshbandit._stats import Flags, Floats, Integers
from meshbandit_coordinator._membership import graph_facts
from meshbandit_coordinator._results import (
    ELIMINATION_COLUMNS,
    REGRET_COLUMNS,
    CsvFile,
    as_text,
    basis_of,
    regrets_of,
    setup_of,
)
from meshbandit_coordinator._scenario import (
    LogSize,
    Problem,
    against_whole_log,
    harmful_in,
    ran_out_in_words,
)
from meshbandit_coordinator._summaries import (
    GraphMeasures,
    Number,
    OverTrials,
    Regrets,
    Result,
    Trials,
)

_REGRETS = Regrets.__struct_fields__
_COSTS = ("rounds", "sends", "messages", "bytes")
_TRIAL_COLUMNS = (
    "policy",
    "trial",
    "best_arm",
    "decided",
    "decided_at",
    "wrong",
    *_REGRETS,
    *("rounds", "sends", "messages"),
    "requests",
    "requests_to_decision",
    "bytes",
)
_DECISION_COLUMNS = ("policy", "trial", "site", "arm", "slot", "wrong")
_TIE = 1e-12  # Means that differ by less are equal but for rounding.


class Simulation:
    """What ``simulate`` gives for one policy. Rewards and regret are in the user's units."""

    def __init__(self, problem: Problem, policy: str, trials: Mapping[int, Trial]) -> None:
        self.trial_numbers = sorted(trials)  # They have gaps only if the simulation was cut short.
        self._problem, draw = problem, problem.draw_for(problem.policies[policy])
        self._setup, self._first_basis = setup_of(problem, policy), basis_of(problem, draw)
        self._trials = [trials[number] for number in self.trial_numbers]
        if is_shuffled(draw):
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
        return np.array(checkpoints(self._problem.scenario.mesh.horizon))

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
        """The slot by which every site had decided, in each trial, or NaN."""
        slots: Floats = self.site_decided_at.max(axis=1)
        return slots

    @property
    def site_decided_at(self) -> Floats:
        """The slot of each site's own decision, or NaN, by trial and site."""
        return np.where(self.site_arm < 0, np.nan, self._decisions.slots)

    @property
    def site_arm(self) -> Integers:
        """The arm that each site certified, or -1, by trial and site."""
        return self._decisions.arms

    @cached_property
    def site_wrong(self) -> Flags:
        """By trial, the sites whose certified arm trails a harmless one beyond the tolerance.

        A built-in policy's certificate is about the global means, whatever regret is held to.
        """
        problem, policy = self._problem, self._problem.policies[self.policy]
        gaps = np.broadcast_to(problem.gaps, (len(self.sites), len(self.arms)))
        if policy.is_custom and self.personal:
            assert problem.table is not None
            gaps = personal_gaps(problem.table.means, problem.global_means, self.personal)
        least = [
            np.delete(gaps, harmful_in(each.view), axis=1).min(axis=1) for each in self._trials
        ]
        behind = gaps[np.arange(len(self.sites)), self.site_arm] - np.array(least)
        is_worse = behind > policy.tolerance + _TIE
        wrong: Flags = is_worse & (self.site_arm >= 0)
        return wrong

    @cached_property
    def _decisions(self) -> Decisions:
        """By trial and site."""
        shape = 2, len(self.sites)
        by_trial = [
            np.broadcast_to(each.decisions or Decisions.of([each.view]), shape)
            for each in self._trials
        ]
        return Decisions(*np.stack(by_trial, axis=1))

    @property
    def personal(self) -> float:
        """The share of a site's own means in those that ``regret`` is held to."""
        return self._problem.scenario.simulation.personal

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
        """The trials in which any site is wrong, whether or not the others have decided."""
        return np.asarray(self.site_wrong.any(axis=1))

    @property
    def messages(self) -> Integers:
        """By trial, counting each neighbour separately."""
        return np.array([trial.messages for trial in self._trials])

    @property
    def sends(self) -> Integers:
        """By trial: the paper's communication cost."""
        return np.array([trial.sends for trial in self._trials])

    @property
    def bytes(self) -> Floats:
        """By trial, the size of the messages' bodies, or NaN if the policy does not tell."""
        return np.array([trial.bytes for trial in self._trials], float)

    def summary(self) -> dict[str, Any]:
        """This policy's entry in the output of ``meshbandit simulate --json``."""
        problem, setup, rows = self._problem, self._setup, self._rows()
        mean, regrets = _over_trials(rows, np.mean), [row["individual_mean"] for row in rows]
        bounds = [float(each.error_bound) for each in self._trials if each.error_bound is not None]
        graph = graph_facts(problem, setup.policy, problem.graph)
        if problem.scenario.simulation.link_up < 1:  # No one matrix mixes the estimates then.
            graph["lambda2"] = None
        result = Result(
            policy=self.policy,
            agents=len(self.sites),
            basis=self._basis(),
            graph=msgspec.convert(graph, GraphMeasures),
            regret=mean.regret,
            communication=mean.communication,
            simulated=Trials(
                trials=len(rows),
                decided_trials=sum(row["decided"] for row in rows),
                wrong_trials=int(self.wrong.sum()),
                ran_out_trials=len(self._short_of_rows),
                error_bound=max(bounds, default=None),
                tolerance=setup.policy.tolerance * setup.scale.width,
                question=Question.of(setup.scale, setup.weights),
                decided_at=mean.decided_at,
                requests=mean.requests,
                requests_to_decision=mean.requests_to_decision,
                sd=_over_trials(rows, lambda values: np.std(values, ddof=len(values) > 1)),
                regret_tail={
                    "p99": round(float(np.percentile(regrets, 99)), 6),
                    "max": max(regrets),
                },
            ),
        )
        return as_json(self._with_answer(result) if len(rows) == 1 else result)

    def warnings(self) -> list[str]:
        """What to know about these trials, beyond what holds for their problem."""
        return [*self._disagreements(), *self._shortage()]

    def _disagreements(self) -> list[str]:
        arms = self.site_arm
        count = int(((arms >= 0) & (arms != arms.max(axis=1, keepdims=True))).any(axis=1).sum())
        if self.personal or not count:
            return []
        return [
            f"the sites of {self.policy} certified different arms in {count:,} of"
            f" {counted(len(arms), 'trial')}"
        ]

    def _shortage(self) -> list[str]:
        if not (count := len(self._short_of_rows)):
            return []
        cause = f" for {self.policy}"
        if len(self._trials) > 1:
            cause += f" in {count:,} of the {len(self._trials):,} trials"
        basis = self._basis()
        return [ran_out_in_words(cause if basis.is_sequential else None, basis.more_rows_needed)]

    def _basis(self) -> Basis:
        """A log has run out, or is uneven, if it is so in any trial."""
        return msgspec.structs.replace(
            self._first_basis,
            ran_out=bool(self._short_of_rows) or self._first_basis.ran_out,
            more_rows_needed=self._more_rows_needed(),
            sizes_differ=any(each.findings and each.findings.sizes_differ for each in self._trials),
            test=findings.test if (findings := self._trials[0].findings) else None,
        )

    @cached_property
    def _short_of_rows(self) -> list[Trial]:
        """The trials that used up the log before they could decide."""
        undecided = compress(self._trials, np.isnan(self.decided_at))
        return [trial for trial in undecided if trial.ran_out]

    def _more_rows_needed(self) -> int | None:
        """The median over those trials."""
        log, policy = LogSize.of(self._problem), self._problem.policies[self.policy]
        if log is None or not self._short_of_rows:
            return None
        needs = [
            log.more_rows_needed(
                trial.view, trial.findings, policy, is_whole=self._first_basis.counted_whole
            )
            for trial in self._short_of_rows
        ]
        return None if None in needs else median_low(filter(None, needs))

    def _with_answer(self, result: Result) -> Result:
        """A single trial has what a run has."""
        (trial,), setup = self._trials, self._setup
        requests = self._requests(trial), self._requests_to_decision(trial)
        pulls = np.rint(trial.pulls).astype(np.int64).tolist()
        coverage = trial.findings and Coverage(
            share_history=share_history(setup, trial.findings),
            uncounted_requests=0,
            waiting_requests=sum(site.waiting for site in trial.site_findings),
            site_means={
                name: site_means(setup, site)
                for name, site in zip(self.sites, trial.site_findings, strict=False)
            },
        )
        return msgspec.structs.replace(
            result,
            status="complete",
            answer=answer_of(
                setup,
                Learned(trial.view, trial.findings, trial.error_bound, *requests),
                dict(zip(self.sites, trial.site_findings, strict=False)),
            ),
            coverage=coverage,
            pulls={
                site: dict(zip(self.arms, counts, strict=True))
                for site, counts in zip(self.sites, pulls, strict=True)
            },
        )

    def _requests_to_decision(self, trial: Trial) -> int | None:
        if trial.findings is not None:
            return trial.findings.requests_to_decision
        slot = _decided_at(trial)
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
                "decided": _decided_at(trial) is not None,
                "decided_at": _decided_at(trial),
                "wrong": wrong,
                **msgspec.structs.asdict(regrets_of(self.regret[place, :, -1])),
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

    def _decision_rows(self) -> Iterator[tuple[object, ...]]:
        arms, slots = self._decisions
        for at in map(tuple, np.argwhere(arms >= 0).tolist()):
            site, arm = as_text(self.sites[at[1]]), as_text(self.arms[arms[at]])
            trial, is_wrong = self.trial_numbers[at[0]], bool(self.site_wrong[at])
            yield as_text(self.policy), trial, site, arm, int(slots[at]), is_wrong


def _decided_at(trial: Trial) -> int | None:
    """The slot by which every site had certified an arm."""
    arms, slots = trial.decisions or Decisions.of([trial.view])
    return int(slots.max()) if arms.min() >= 0 else None


def _over_trials(rows: list[dict[str, Any]], statistic: Callable[[list[Any]], Any]) -> OverTrials:
    """The figures of a decision are taken over the trials that decided."""
    decided = [row for row in rows if row["decided"]]

    def of(name: str, rows: list[dict[str, Any]] = rows) -> float:
        return round(float(statistic([row[name] for row in rows])), 6)

    def count(name: str, rows: list[dict[str, Any]] = rows) -> Number:
        value = of(name, rows)
        return int(value) if value.is_integer() else value

    return OverTrials(
        decided_at=count("decided_at", decided) if decided else None,
        requests=count("requests"),
        requests_to_decision=count("requests_to_decision", decided) if decided else None,
        regret=Regrets(*map(of, _REGRETS)),
        communication={name: count(name) for name in _COSTS if rows[0][name] is not None},
    )


def sheets(simulations: list[Simulation]) -> list[CsvFile]:
    """The CSV files of a result folder."""
    trials = (
        [row[name] for name in _TRIAL_COLUMNS] for each in simulations for row in each._rows()
    )
    return [
        CsvFile(
            "regret.csv",
            REGRET_COLUMNS,
            (row for each in simulations for row in each._regret_rows()),
        ),
        CsvFile(
            "eliminations.csv",
            ELIMINATION_COLUMNS,
            (row for each in simulations for row in each._elimination_rows()),
        ),
        CsvFile(
            "decisions.csv",
            _DECISION_COLUMNS,
            (row for each in simulations for row in each._decision_rows()),
        ),
        CsvFile("trials.csv", _TRIAL_COLUMNS, trials),
    ]
