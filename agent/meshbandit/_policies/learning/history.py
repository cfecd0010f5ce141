"""How shares and gaps went over time, in bounded space."""

from msgspec import Struct

from meshbandit._mesh.messages import Standing

_MOST_STANDINGS, _FEWEST_STANDINGS = 200, 8
_MOST_SHARES = 4_000  # In a whole history, so that many arms do not make it large.


class History(Struct, frozen=True, forbid_unknown_fields=True):
    """Every ``stride``-th standing. When it is full, every other one goes and the stride doubles.

    >>> history = History()
    >>> for requests in range(1_000):
    ...     history = history.after(Standing(requests, 0, [0.5, 0.5], {}))
    >>> len(history.standings), [each.requests for each in history.standings[:3]]
    (125, [0, 8, 16])
    """

    standings: list[Standing] = []
    offered: int = 0
    stride: int = 1

    def after(self, standing: Standing) -> "History":
        standings, stride = self.standings, self.stride
        if self.offered % stride == 0:
            standings = [*standings, standing]
        room = min(_MOST_STANDINGS, max(_FEWEST_STANDINGS, _MOST_SHARES // len(standing.shares)))
        if len(standings) > room:
            standings, stride = standings[::2], 2 * stride
        return History(standings, self.offered + 1, stride)
