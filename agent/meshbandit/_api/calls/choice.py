"""The answer to a request for an arm."""

from dataclasses import dataclass

from msgspec import Struct


# A Struct is made several times faster than a frozen dataclass. The decorator adds only the list of
# fields, which ``dataclasses.asdict`` and web frameworks look for.
@dataclass(init=False, repr=False, eq=False, match_args=False)
class Choice(Struct, frozen=True, gc=False):
    """An arm to use, and the id under which to report how it went.

    ``probability`` is the chance that the request had of this arm, if the policy draws at random.
    ``counted`` says whether its reward goes into the evidence.
    ``is_repeat`` says that the request's key had this choice already. It still equals the first.
    ``ticket`` is what the visitor should keep from now on, and bring to any site.
    """

    id: str
    arm: str
    probability: float | None = None
    counted: bool = False
    is_repeat: bool = False
    ticket: str | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and (self.id, self.arm) == (other.id, other.arm)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.id, self.arm))
