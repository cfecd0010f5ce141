"""DRRB-bandit (Algorithm 1). docs/algorithms.md says where and why it departs from the print."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from meshbandit._config import PolicySettings
from meshbandit._policies.drrb import ces
from meshbandit._policies.drrb.radius import make_radius
from meshbandit._policies.lockstep import NO_PULL, Context, Inbox, Policy, body_bytes
from meshbandit._stats import Flags, Floats, Integers
from meshbandit._storage import Schema, read_schema

NO_LABEL = 2.0**53


class StoredEstimates(Schema):
    """What changes in every round. Raw doubles, one for each column, are the quickest to write."""

    samples: int
    slot: int
    estimates: bytes
    labels: bytes | None
    rewards: bytes | None


class StoredCandidates(Schema):
    """What changes only when an arm is dropped."""

    columns: Integers
    candidates: Flags
    left_at: Integers
    at_leaving: Floats


class Drrb(Policy):
    """Round-robin pulls, consensus estimates, and eliminations that all agents make at once.

    The working arrays have a column for each arm that is a candidate anywhere in the batch. For a
    single agent that is the candidate set S itself, so a round costs and sends only that much.
    """

    fields = MappingProxyType({"estimates": (0.0, 1.001), "labels": (1.0, NO_LABEL)})

    def __init__(
        self, context: Context, settings: PolicySettings, consensus_error: float, share: float
    ) -> None:
        super().__init__(context)
        self._radius = make_radius(context, settings, consensus_error, share)
        shape = (*context.shape, context.arms)
        self.samples = 0  # n
        self.slot: Integers = np.zeros(context.shape, np.int64)  # t
        self.columns = np.arange(context.arms)
        self.candidates: Flags = np.ones(shape, np.bool_)
        self.current: Floats = np.full(shape, np.nan)
        self.labels: Floats | None = None  # None while no arm has one, as in most rounds.
        self.rewards: Floats | None = None
        self.left_at: Integers = np.zeros(shape, np.int64)
        self.at_leaving: Floats = np.full((3, *shape), np.nan)  # Estimate, low and high.
        self._stored_pulls: Integers | None = None
        self._bytes: tuple[Integers, Integers] | None = (
            None  # A message's, without labels and with.
        )
        self._lay_out()

    def plan(self) -> Integers:
        return self.pulls

    def message(self, rewards: Floats) -> Mapping[str, Floats] | None:
        if self.samples == 0:
            self.current, self.samples, self.slot = rewards, 1, self.slot + self.length
            return None
        estimates = self.current
        # Most rounds label nothing, which the two extremes show at a fraction of the cost.
        lowest, highest = estimates.item(estimates.argmin()), estimates.item(estimates.argmax())
        if self._radius.may_separate(lowest, highest, self.samples, self.slot):
            self._test(estimates)
        self.slot = self.slot + self.length
        self.rewards = rewards
        if self.labels is None:
            return {"estimates": estimates}
        return {"estimates": estimates, "labels": self.labels}

    def merge(self, inbox: Inbox) -> None:
        assert self.rewards is not None
        self.samples += 1
        updated = ces.update(inbox.mix("estimates"), self.rewards, self.samples)
        self.current = updated if self.is_full else np.where(self.candidates, updated, self.current)
        if "labels" in inbox:
            self.labels = inbox.minimum("labels")
            due = (self.labels <= self.slot[..., None]) & self.candidates
            if due.any():
                self._remove(due, self.labels)

    def estimates(self) -> Floats:
        return self._for_all_arms(0, self.current)

    def leader(self) -> Integers:
        best = np.where(self.candidates, np.nan_to_num(self.current), -np.inf).argmax(axis=-1)
        leader: Integers = self.columns[best]
        return leader

    def intervals(self) -> tuple[Floats, Floats] | None:
        if self.samples == 0:
            return np.zeros_like(self.current), np.ones_like(self.current)
        low, high = self._radius.interval(self.current, self.samples, self.slot)
        return self._for_all_arms(1, low), self._for_all_arms(2, high)

    def eliminated(self) -> Integers:
        return self.left_at

    def error_bound(self) -> float | None:
        return self._radius.error_bound()

    def _message_bytes(self, message: Mapping[str, Floats]) -> int | Integers:
        """A real agent has columns for its own candidates alone, and labels only if it has some."""
        if self._bytes is None:
            widths, places = np.unique(self.size, return_inverse=True)
            sizes = [
                [body_bytes(*((name, width) for name in names)) for width in widths.tolist()]
                for names in (["estimates"], ["estimates", "labels"])
            ]
            by_agent = np.array(sizes)[:, places.reshape(self.size.shape)]
            self._bytes = by_agent[0], by_agent[1]
        plain, labelled = self._bytes
        if self.labels is None:
            return plain
        return np.where((self.labels < NO_LABEL).any(axis=-1), labelled, plain)

    def _to_journal(self) -> tuple[StoredEstimates, StoredCandidates | None]:
        labels = None if self.labels is None else self.labels.tobytes()
        rewards = None if self.rewards is None else self.rewards.tobytes()
        often = StoredEstimates(
            self.samples, int(self.slot), self.current.tobytes(), labels, rewards
        )
        if self.pulls is self._stored_pulls:
            return often, None
        self._stored_pulls = self.pulls
        return often, StoredCandidates(self.columns, self.candidates, self.left_at, self.at_leaving)

    def _from_journal(self, often: Any, seldom: Any) -> None:
        now, arms = read_schema(often, StoredEstimates), read_schema(seldom, StoredCandidates)
        self.samples, self.slot = now.samples, np.array(now.slot, np.int64)
        self.current = np.frombuffer(now.estimates)
        self.labels = None if now.labels is None else np.frombuffer(now.labels)
        self.rewards = None if now.rewards is None else np.frombuffer(now.rewards)
        self.columns, self.candidates = arms.columns, arms.candidates
        self.left_at, self.at_leaving = arms.left_at, arms.at_leaving
        self._lay_out()

    def _test(self, estimates: Floats) -> None:
        rivals = estimates if self.is_full else np.where(self.candidates, estimates, -np.inf)
        top = rivals.max(axis=-1, keepdims=True)
        tested = estimates if self.is_full else np.where(self.candidates, estimates, top)
        worse = self._radius.worse(tested, top, self.samples, self.slot)
        if worse.any():
            self._label(worse)

    def _label(self, worse: Flags) -> None:
        """Equation (6), with t the slot of the arm's own pull. The earliest label stands."""
        pulled_at = self.slot[..., None] + np.cumsum(self.candidates, axis=-1)
        due_at = pulled_at + self.size[..., None] * self.context.diameter
        labels = np.where(worse, due_at, NO_LABEL)
        self.labels = labels if self.labels is None else np.minimum(self.labels, labels)

    def _remove(self, due: Flags, labels: Floats) -> None:
        """Lines 14 and 15. If all candidates are due, the last by label and then by arm stays."""
        last = labels.shape[-1] - 1 - np.where(due, labels, 0)[..., ::-1].argmax(axis=-1)
        is_last = np.arange(labels.shape[-1]) == np.expand_dims(last, -1)
        leaving = due & ~(is_last & np.expand_dims(due.sum(axis=-1) == self.size, -1))
        *rows, column = np.nonzero(leaving)
        places = (*rows, self.columns[column])
        self.left_at[places] = np.broadcast_to(self.slot[..., None], leaving.shape)[leaving]
        for record, values in zip(self.at_leaving, self._as_they_leave(leaving), strict=True):
            record[places] = values
        candidates = self.candidates & ~leaving
        kept = candidates.reshape(-1, candidates.shape[-1]).any(axis=0)
        self.columns = self.columns[kept]
        self.candidates = np.ascontiguousarray(candidates[..., kept])
        self.current = np.ascontiguousarray(self.current[..., kept])
        labels = np.ascontiguousarray(self._labels_after(due, labels)[..., kept])
        self.labels = labels if (labels < NO_LABEL).any() else None
        self._lay_out()

    def _as_they_leave(self, leaving: Flags) -> tuple[Floats, Floats, Floats]:
        estimates = self.current[leaving]
        slots = np.broadcast_to(self.slot[..., None], leaving.shape)[leaving]
        low, high = self._radius.interval(estimates[:, None], self.samples, slots)
        return estimates, low[:, 0], high[:, 0]

    def _labels_after(self, due: Flags, labels: Floats) -> Floats:
        """Every agent has heard of a label by the time that it is due."""
        return np.where(due, NO_LABEL, labels)

    def _lay_out(self) -> None:
        """Work out what changes only with the candidates, to spare every round the cost."""
        self.size: Integers = self.candidates.sum(axis=-1)  # |S|
        self.length = self.size  # The slots that a round takes.
        self._bytes = None
        self.is_full = bool(self.candidates.all())
        pulled = self.candidates & np.expand_dims(self.size > 1, -1)
        self.pulls: Integers = np.where(pulled, self.columns, NO_PULL)

    def _for_all_arms(self, row: int, values: Floats) -> Floats:
        result: Floats = self.at_leaving[row].copy()
        result[..., self.columns] = np.where(self.candidates, values, result[..., self.columns])
        return result
