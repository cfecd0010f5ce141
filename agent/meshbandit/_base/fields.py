"""Numbers with bounds, which msgspec checks in settings, messages and stored records."""

from typing import Annotated

from msgspec import Meta

from meshbandit._base import limits

Count = Annotated[int, Meta(ge=0, le=2**62)]
Slot = Annotated[int, Meta(ge=0, le=limits.HORIZON)]
Unit = Annotated[float, Meta(ge=0, le=1)]
Total = Annotated[float, Meta(ge=0, le=1e18)]
Skew = Annotated[float, Meta(ge=-1e12, le=1e12)]  # What turns a time into the time of day.
Moment = Annotated[float, Meta(ge=0, le=1e12)]
