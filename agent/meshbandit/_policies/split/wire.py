"""What split's two learners have in common: the trees, and the totals that go up one of them."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs, to_builtins

from meshbandit._base import Count, limits
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import masked_numbers
from meshbandit._mesh.messages import Body
from meshbandit._policies.learning import Host
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.findings import standing_of
from meshbandit._policies.split.period import Allocation, PeriodTotals
from meshbandit._stats import LeftOut

Score = Annotated[float, Meta(ge=-1e30, le=1e30)]
Size = Annotated[float, Meta(ge=0, le=1e30)]


class Sums(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One period's totals over some sites. Only these depend on rewards on the way up the tree."""

    requests: Count
    scores: list[Score]
    squares: list[Size]
    imbalance: Size = 0.0
    slack: Size = 0.0
    left_out: LeftOut | None = None

    def __post_init__(self) -> None:
        if len(self.scores) != len(self.squares):
            raise ValueError("there must be as many scores as squares")

    @classmethod
    def of(cls, totals: PeriodTotals) -> "Sums":
        scores, squares = totals.scores.tolist(), totals.squares.tolist()
        rest = totals.imbalance, totals.slack, totals.left_out or None
        return cls(totals.requests, scores, squares, *rest)

    @classmethod
    def zeros(cls, arms: int) -> "Sums":
        return cls(0, [0.0] * arms, [0.0] * arms)

    def totals(self) -> PeriodTotals:
        scores, squares = np.array(self.scores), np.array(self.squares)
        rest = self.slack, self.imbalance, self.left_out or LeftOut()
        return PeriodTotals(self.requests, scores, squares, *rest)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums.of(self.totals() + other.totals())


class Tree:
    """On an undirected graph the two trees are one. On a directed one they share only the root."""

    def __init__(self, host: Host) -> None:
        assignment, channels = host.assignment, host.channels
        self._host = host
        self.epoch, self.site = assignment.epoch, assignment.site
        self.sites, self.masks = assignment.agents, host.masks
        self.is_root = assignment.report_to is None
        self.parent = None if assignment.report_to is None else channels[assignment.report_to]
        self.reporters = [channels[site] for site in assignment.reporters]
        self.planner = (
            None if assignment.verdict_from is None else channels[assignment.verdict_from]
        )
        self.listeners = [channels[site] for site in assignment.listeners]

    def send_up(self, body: Body) -> None:
        if self.parent is not None:
            self._host.post([self.parent], body)

    def send_down(self, body: Body) -> None:
        self._host.post(self.listeners, body)

    def send(self, channels: list[Channel], body: Body) -> None:
        self._host.post(channels, body)

    @staticmethod
    def has_room(channel: Channel | None) -> bool:
        """Whether to send what can wait. It keeps a channel to a silent neighbour short."""
        return channel is None or len(channel.outbox) < limits.UNACKNOWLEDGED_MESSAGES // 2


def described(body: Body) -> dict[str, Any]:
    """A message for a trace, with the shares as numbers and the evidence as what it says."""

    def readable(value: Any) -> Any:
        if isinstance(value, Evidence):
            return to_builtins(standing_of(value))
        if isinstance(value, Allocation):
            return value.shares.tolist()
        if isinstance(value, bytes):
            return masked_numbers(value)
        if isinstance(value, Struct):
            return {name: readable(field) for name, field in structs.asdict(value).items()}
        return to_builtins(value)

    return {"type": body.__struct_config__.tag, **readable(body)}
