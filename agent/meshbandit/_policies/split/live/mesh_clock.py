"""The time in which a live experiment's periods begin and end, whichever site is the root."""

from msgspec import Struct


class MeshClock(Struct, forbid_unknown_fields=True):
    """The root runs it on its own site's clock, and each plan sets it at the other sites.

    A new root goes on from the latest time that any member has. So no two sites' clocks are ever
    compared, and it never runs faster than they do.
    """

    offset: float | None = None  # From the site's clock. None until it has been set.

    def set(self, time: float, now: float) -> None:
        self.offset = time - now

    def time(self, now: float) -> float:
        return 0.0 if self.offset is None else max(0.0, now + self.offset)

    def site_time(self, time: float) -> float | None:
        return None if self.offset is None else time - self.offset
