"""What a site serves, in as few facts as let an application answer without it."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from meshbandit._base import Context, InputError, segment_value


class ServedInstead(Struct, frozen=True):
    """After the end, the arm for a segment. With no attribute, it is for everyone at this site."""

    arm: int
    attribute: str | None = None
    value: str | None = None


class Listing(Struct, frozen=True):
    """One experiment at this site. An arm's number is its place in ``arms``."""

    number: int
    arms: list[str]
    values: Annotated[list[Raw], Meta(description="By arm. If empty, each is the arm's name.")] = []
    attributes: Annotated[list[str], Meta(description="What is read of a context.")] = []
    control: int | None = None
    stopped: Annotated[list[int], Meta(description="Retired, or stopped by a guardrail.")] = []
    is_paused: bool = False
    serving: Annotated[int | None, Meta(description="The arm that is served after the end.")] = None
    exceptions: Annotated[list[ServedInstead], Meta(description="The first that fits holds.")] = []
    winner: Annotated[int | None, Meta(description="The certified arm.")] = None
    run: Annotated[str, Meta(description="The mesh's run. Tickets of any other are void.")] = ""

    def value_of(self, arm: str) -> Any:
        """What OpenFeature gets. It is made anew, so the caller may change it."""
        return msgspec.json.decode(self.values[self.arms.index(arm)]) if self.values else arm

    def safe_arm(self, own: int | None, among: Collection[int] | None, context: Context) -> int:
        """The arm for a request that the site cannot be asked about. ``own`` is its ticket's."""
        allowed = set(range(len(self.arms)) if among is None else among) - set(self.stopped)
        if not allowed:
            raise InputError("among must name at least one arm that is not retired")
        if self.serving is None:
            preferred = [None if self.is_paused else own, self.control, self.winner]
        else:
            fitting = (
                each.arm
                for each in self.exceptions
                if each.attribute is None
                or segment_value(context.get(each.attribute)) == each.value
            )
            preferred = [next(fitting, None), self.serving, self.control]
        return next((arm for arm in preferred if arm in allowed), min(allowed))


class Catalog(Struct, frozen=True):
    """Every experiment that this site answers for, by name."""

    experiments: dict[str, Listing]
