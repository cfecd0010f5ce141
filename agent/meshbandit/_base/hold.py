"""A hold: a reason to drop and certify no arm for now."""

from typing import Literal

from msgspec import Struct

from meshbandit._base.fields import Count, Moment

LeftOutCause = Literal["range", "late", "further", "elsewhere", "timeout", "unread", "missing"]
"""Why a reward, or part of one, is not in the evidence."""


class Hold(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A reason why no arm is being dropped or certified. The cause says which fields are set."""

    cause: (
        LeftOutCause
        | Literal["limit", "minimum", "alone", "contradicted", "thin"]
        | Literal["unproven", "clipped", "delayed"]
    )
    arm: Count | None = None  # The arm whose lead is in doubt.
    rival: Count | None = None  # The arm that may be the better.
    site: Count | None = None  # Where the doubt arose, if at one site.
    seconds: Moment = 0.0  # How much of the minimum duration has been spent.
    stratum: Count = 0  # Among the site's own, of a cell that has too few rows.
    visitors: Count = 0  # In that cell.
    metric: Count = 0  # A guardrail that the arm is not shown to keep, or keeps by what it omits.

    def fits(self, arms: int) -> bool:
        return max(self.arm or 0, self.rival or 0) < arms
