"""What every other folder needs: errors, limits and the scale of rewards. It loads no numpy."""

from meshbandit._base import limits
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
    suggestion,
)
from meshbandit._base.names import canonical, position_of
from meshbandit._base.scale import Scale
from meshbandit._base.times import parse_time, time_text

__all__ = [
    "InputError",
    "MeshbanditError",
    "OutOfRangeError",
    "PeerError",
    "RunError",
    "Scale",
    "UnknownChoiceError",
    "UnknownExperimentError",
    "blame",
    "canonical",
    "counted",
    "limits",
    "listing",
    "parse_time",
    "position_of",
    "suggestion",
    "time_text",
]
