"""What every other folder needs: errors, limits and the rule for names. It loads no numpy."""

from meshbandit._base import limits
from meshbandit._base.contexts import Context, covariate_value, segment_value
from meshbandit._base.errors import (
    InputError,
    MeshbanditError,
    OutOfRangeError,
    PeerError,
    RunError,
    UnknownChoiceError,
    UnknownExperimentError,
    blame,
    counted,
    listing,
    number,
    suggestion,
)
from meshbandit._base.fields import Count, Moment, Skew, Slot, Total, Unit
from meshbandit._base.hold import Hold, LeftOutCause
from meshbandit._base.names import RETRY_MARK, canonical, checked_name, position_of, quoted
from meshbandit._base.tickets import MARK_BITS, Stub, Tickets, arms_in
from meshbandit._base.times import parse_time, time_text

__all__ = [
    "MARK_BITS",
    "RETRY_MARK",
    "Context",
    "Count",
    "Hold",
    "InputError",
    "LeftOutCause",
    "MeshbanditError",
    "Moment",
    "OutOfRangeError",
    "PeerError",
    "RunError",
    "Skew",
    "Slot",
    "Stub",
    "Tickets",
    "Total",
    "Unit",
    "UnknownChoiceError",
    "UnknownExperimentError",
    "arms_in",
    "blame",
    "canonical",
    "checked_name",
    "counted",
    "covariate_value",
    "limits",
    "listing",
    "number",
    "parse_time",
    "position_of",
    "quoted",
    "segment_value",
    "suggestion",
    "time_text",
]
