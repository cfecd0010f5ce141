"""One site's place in the spanning tree of an epoch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshbandit._base import PeerError, RunError, limits
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import Masks, count_masked
from meshbandit._mesh.messages import Assignment, Body
from meshbandit._mesh.tree.sums import Block, BlockLayout, PartialSum


class Tree:
    """Sums go up to the root, and verdicts come down.

    A directed graph has one tree for each way, and the two share only the root. So the site that
    gets this one's sums, its ``parent``, need not be the one that sends it verdicts, ``upstream``.
    Likewise its *reporters* send it their sums, and its *listeners* are told the verdict.
    """

    def __init__(
        self,
        assignment: Assignment,
        channels: dict[int, Channel],
        masks: Masks | None,
        send: Callable[[list[Channel], Body], None],
    ) -> None:
        self.epoch, self.site, self.sites = assignment.epoch, assignment.site, assignment.agents
        self.send, self._masks = send, masks
        self.is_root = assignment.report_to is None
        self.parent = None if assignment.report_to is None else channels[assignment.report_to]
        self.reporters = [channels[site] for site in assignment.reporters]
        upstream = assignment.verdict_from
        self.upstream = None if upstream is None else channels[upstream]
        self.listeners = [channels[site] for site in assignment.listeners]

    def send_up(self, body: Body) -> None:
        if self.parent is not None:
            self.send([self.parent], body)

    def send_down(self, body: Body) -> None:
        self.send(self.listeners, body)

    @staticmethod
    def has_room(channel: Channel | None) -> bool:
        """Whether to send what can wait. It keeps a channel to a silent neighbour short."""
        return channel is None or len(channel.outbox) < limits.UNACKNOWLEDGED_MESSAGES // 2

    def hide(
        self,
        label: tuple[int, ...],
        own: PartialSum,
        layouts: Sequence[BlockLayout],
        series: int = 0,
    ) -> PartialSum:
        """This site's part as it may leave the site. All sites give one sum the same label."""
        if self._masks is None:
            return own
        return tuple(
            self._masks.hide((*label, place) if place else label, layout.words(block), series)
            for place, (block, layout) in enumerate(zip(own, layouts, strict=True))
        )

    def check(self, part: PartialSum, layouts: Sequence[BlockLayout]) -> None:
        """Raise for a neighbour's part that cannot be added. Masks hide all but the length."""
        if len(part) != len(layouts) or not all(map(self._fits, part, layouts)):
            raise PeerError("sent totals that do not fit the experiment")

    def _fits(self, block: Block, layout: BlockLayout) -> bool:
        is_in_words = self._masks is not None or layout.fixed is None
        if not isinstance(block, bytes):
            return not is_in_words and layout.admits(np.array(block))
        return is_in_words and (layout.is_optional or count_masked(block) >= layout.size)

    def reveal(self, whole: PartialSum, layouts: Sequence[BlockLayout]) -> list[NDArray[Any]]:
        """At the root: each block's numbers, summed over all sites."""
        revealed = []
        for block, layout in zip(whole, layouts, strict=True):
            if not layout.admits(numbers := layout.numbers(block)):
                raise RunError("a sum came to totals that no sites can have. It was not counted")
            revealed.append(numbers if layout.is_optional else numbers[: layout.size])
        return revealed

    def slack(self, layout: BlockLayout) -> float:
        """The most that rounding for masks has added to a difference of two revealed numbers."""
        return 0.0 if self._masks is None or layout.fixed is None else layout.fixed.slack
