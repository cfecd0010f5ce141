"""Reads a result folder back, and refuses one that is missing, damaged or too new."""

import csv
import tomllib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from meshbandit._base import InputError
from meshbandit._config import Scale
from meshbandit._results import Answer, Coverage, Question, Wording
from meshbandit._stats import Floats, Integers
from meshbandit_coordinator._results import (
    ELIMINATION_COLUMNS,
    REGRET_COLUMNS,
    as_text,
    read_instance,
    read_summary,
)
from meshbandit_coordinator._summaries import FORMAT, EpochSummary, Instance, Result, Summary
from meshbandit_lab._wording import wording_of

_CHUNK_ROWS = 500_000


class Conditions(Struct, rename="kebab"):
    """What only the scenario file records."""

    seed: int = 0
    delay: int = 0
    traffic: float = 1.0
    drift: str | None = None
    rule: str | None = None
    link_loss: float = 0.0
    link_delay: int | None = None
    link_up: float = 1.0
    personal: float = 0.0
    noise: str | None = None
    sigma: float = 1.0
    rewards: str | None = None
    counts: str | None = None


class Curve(NamedTuple):
    """Regret per site against the slot: its mean and standard deviation over the trials."""

    slots: Integers
    mean: Floats
    sd: Floats


@dataclass(frozen=True, eq=False)
class SavedResult:
    summary: Summary
    instance: Instance
    conditions: Conditions
    curves: dict[str, Curve]
    left_at: dict[tuple[str, str], list[int]]  # By policy and arm, in the trials where it left.
    leaders: dict[str, Counter[str]]  # By policy, how many simulated trials each arm led.

    @property
    def results(self) -> list[Result]:
        return self.summary.all_results

    @cached_property
    def wording(self) -> Wording | None:
        """Only one run or one trial has an answer."""
        return wording_of(self.summary)

    @property
    def answer(self) -> Answer | None:
        return self.wording.answer if self.wording else None

    @property
    def coverage(self) -> Coverage | None:
        return self.wording.coverage if self.wording else None

    @property
    def epochs(self) -> list[EpochSummary]:
        result = self.summary.of_run
        return result.run.epochs if result and result.run else []

    @property
    def known(self) -> str:
        """The word for the instance's means. A log's own are only a sample of the true ones."""
        return "table's" if self.conditions.rewards or self.conditions.counts else "true"

    @property
    def scale(self) -> Scale:
        return Scale(*self.instance.range, self.instance.minimize)

    @property
    def question(self) -> Question:
        """A simulation of which no trial finished has it only in its instance."""
        names = set(Question.__struct_fields__) - {"objective"}
        return Question(objective="", **{name: getattr(self.instance, name) for name in names})

    @cached_property
    def members(self) -> list[int]:
        """The sites that the answer is about: those of the last epoch."""
        kept = set(self.epochs[-1].sites if self.epochs else self.instance.sites)
        return [number for number, site in enumerate(self.instance.sites) if site in kept]

    @cached_property
    def unit_means(self) -> Floats | None:
        """By member and arm, in [0, 1] with larger better."""
        means = self.instance.means
        return None if means is None else self.scale.to_unit(np.array(means)[self.members])

    @cached_property
    def global_means(self) -> Floats:
        """The true mean of each arm over the members, on the same scale, where that is known."""
        assert self.unit_means is not None
        instance = self.instance
        if instance.drifted_means is not None:
            return self.scale.to_unit(np.array(instance.drifted_means))
        paces = np.array(instance.paces or [0.0] * len(instance.sites))[self.members]
        means: Floats = np.average(self.unit_means, axis=0, weights=paces if paces.any() else None)
        return means


def read_saved(folder: Path) -> SavedResult:
    if not (folder / "summary.json").is_file():
        cause = "it has no summary.json" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a result folder: {cause}")
    if (folder / "experiments").is_dir() and not (folder / "instance.json").exists():
        raise InputError(f"this mesh has a result for each experiment, in {folder / 'experiments'}")
    with _reading(folder / "instance.json") as path:
        instance = read_instance(_document(path))
        _check_instance(instance)
    with _reading(folder / "summary.json") as path:
        summary = read_summary(_document(path))
        results = summary.all_results
        for result in results:
            _check_result(result, instance)
    with _reading(folder / "scenario.toml") as path:
        conditions = msgspec.convert(tomllib.loads(path.read_text("utf-8")), Conditions)
    policies = {as_text(result.policy): result.policy for result in results}
    arms = {as_text(arm): arm for arm in instance.arms}
    with _reading(folder / "regret.csv") as path:
        curves = _curves(path, list(policies.values()))
    left_at: dict[tuple[str, str], list[int]] = defaultdict(list)
    with _reading(folder / "eliminations.csv") as path:
        for policy, _, arm, slot in _rows(path, ELIMINATION_COLUMNS):
            left_at[policies[policy], arms[arm]].append(int(slot))
    leaders: dict[str, Counter[str]] = {result.policy: Counter() for result in results}
    if summary.results:
        with _reading(folder / "trials.csv") as path:
            for policy, _, arm, *_ in _rows(path, ("policy", "trial", "best_arm")):
                leaders[policies[policy]].update([arms[arm]] if arm else [])
    return SavedResult(summary, instance, conditions, curves, dict(left_at), leaders)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is no name in this result") from error
    except (ValueError, RecursionError, csv.Error, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _document(path: Path) -> dict[str, Any]:
    document = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    found = document.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this meshbandit reads format {FORMAT}: upgrade it"
        )
    _require(found == FORMAT, "it states no known format")
    return document


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def _check_instance(instance: Instance) -> None:
    sites, (low, high) = len(instance.sites), instance.range
    _require(low < high, "its range is empty")
    ends = np.array(instance.edges)
    _require(bool(((ends >= 0) & (ends < sites)).all()), "an edge ends at no site")
    _require(instance.paces is None or len(instance.paces) == sites, "a site has no pace")
    drifted = instance.drifted_means
    _require(drifted is None or len(drifted) == len(instance.arms), "an arm has no drifted mean")
    if instance.means is not None:
        lengths = [len(row) for row in instance.means]
        _require(lengths == [len(instance.arms)] * sites, "its means are not one per site and arm")
        means, slack = np.array(instance.means), (high - low) * 1e-9
        _require(
            low - slack <= means.min() <= means.max() <= high + slack, "a mean is out of range"
        )


def _check_result(result: Result, instance: Instance) -> None:
    arms, sites = set(instance.arms), set(instance.sites)
    fits, answer, run = result.policy in instance.policies, result.answer, result.run
    if answer is not None:
        named = {
            answer.best_arm,
            *answer.candidates,
            *answer.decision.harmful,
            answer.decision.control,
            *(answer.comparison.gaps if answer.comparison else ()),
        }
        fits &= answer.estimates.keys() == arms and named <= {*arms, None}
        fits &= answer.decision.metrics.keys() >= {*answer.decision.harmful.values()}
    if run is not None:
        fits &= run.counts.rewards is None or run.counts.rewards.keys() == arms
        fits &= all(sites.issuperset(epoch.sites) for epoch in run.epochs)
    _require(fits, "its names differ from those in instance.json")


def _rows(path: Path, first_columns: tuple[str, ...]) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        header = next(reader, [])
        _require(tuple(header[: len(first_columns)]) == first_columns, "line 1 is not its header")
        for row in reader:
            _require(len(row) == len(header), f"line {reader.line_num} has {len(row)} cells")
            yield row


def _curves(path: Path, policies: list[str]) -> dict[str, Curve]:
    """The file can have millions of rows, so the sites are summed up a chunk at a time."""
    numbers = {as_text(policy): number for number, policy in enumerate(policies)}
    chunks = []
    with path.open(encoding="utf-8") as file, warnings.catch_warnings():
        _require(file.readline().strip() == ",".join(REGRET_COLUMNS), "line 1 is not its header")
        warnings.simplefilter("ignore", UserWarning)  # numpy warns on reaching the end.
        while len(
            rows := np.loadtxt(
                file,
                delimiter=",",
                quotechar='"',
                comments=None,
                usecols=(0, 1, 2, 4),
                converters={0: numbers.__getitem__},
                max_rows=_CHUNK_ROWS,
                ndmin=2,
            )
        ):
            _require(bool(np.isfinite(rows).all()), "it holds a number that is not finite")
            chunks.append(_sum_sites(np.column_stack([rows, np.ones(len(rows))])))
    sums = _sum_sites(np.concatenate(chunks)) if chunks else np.zeros((0, 5))
    own = {policy: sums[sums[:, 0] == number] for number, policy in enumerate(policies)}
    return {policy: _curve(rows) for policy, rows in own.items() if len(rows)}


def _sum_sites(rows: Floats) -> Floats:
    """Rows of policy, trial, slot, regret and count: one for each policy, trial and slot."""
    rows = rows[np.lexsort(rows[:, :3].T)]
    starts = np.flatnonzero(np.diff(rows[:, :3], axis=0, prepend=-np.inf).any(axis=1))
    return np.column_stack([rows[starts, :3], np.add.reduceat(rows[:, 3:], starts)])


def _curve(rows: Floats) -> Curve:
    slots, place, trials = np.unique(rows[:, 2], return_inverse=True, return_counts=True)
    regret, sites = rows[:, 3] / rows[:, 4], np.bincount(place, rows[:, 4])
    mean = np.bincount(place, regret) / trials
    sd = np.sqrt(np.bincount(place, (regret - mean[place]) ** 2) / np.maximum(trials - 1, 1))
    # A site that is lost or stopped reports at a slot of its own, where no mean can be taken.
    shared = sites >= np.maximum.accumulate(sites[::-1])[::-1]
    return Curve(slots[shared].astype(np.int64), mean[shared], sd[shared])
