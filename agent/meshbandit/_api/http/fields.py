"""The JSON fields that requests may have, and what becomes of others."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import msgspec

from meshbandit._api.http.messages import NOT_JSON, RequestError
from meshbandit._base import suggestion
from meshbandit._base.system import log

_MOST_WARNINGS = 20


class ChooseFields(msgspec.Struct, forbid_unknown_fields=True):
    """The body of ``POST /choose``. A key that is a whole number stands for its digits."""

    key: str | int | None = None
    experiment: str | None = None
    among: list[str] | None = None


class RewardFields(msgspec.Struct, forbid_unknown_fields=True):
    """The body of ``POST /reward``. With an id, the key and the experiment go unread."""

    value: float
    id: str | None = None
    key: Any = None
    experiment: Any = None
    # Clients often send back the whole choice with the value added, which is no mistake.
    arm: Any = None
    probability: Any = None
    counted: Any = None
    is_repeat: Any = None


class Ignored:
    """What clients sent that means nothing here. Each thing is logged once, and kept as a warning.

    Refusing it would break clients that have always sent it. Silence would hide a misspelt ``key``.
    """

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._seen: set[tuple[str, str]] = set()

    def names(self, place: str, given: Iterable[str], known: Iterable[str] = ()) -> None:
        """Warn of each of the given names that is not known."""
        for name in given:
            if name not in known and self._is_new(place, name):
                hint = f"; {suggestion(name[:80], known)}" if known else ""
                self._warn(f"{place} has {name!r:.80}, which is unknown and ignored{hint}")

    def whole_body(self, place: str) -> None:
        if self._is_new(place, "its whole body"):
            self._warn(f"{place} is not a JSON object, and is ignored")

    def _is_new(self, place: str, name: str) -> bool:
        if (place, name) in self._seen or len(self._seen) > _MOST_WARNINGS:
            return False
        self._seen.add((place, name))
        return True

    def _warn(self, text: str) -> None:
        if len(self.warnings) == _MOST_WARNINGS:
            text = "requests have further unknown fields, which are ignored and not named"
        self.warnings.append(text)
        log.warning("%s", text)


_Fields = TypeVar("_Fields", bound=msgspec.Struct)


class FieldReader(Generic[_Fields]):
    """Reads one route's body. A known field must have its type, and unknown ones are ignored."""

    def __init__(self, kind: type[_Fields], route: str, ignored: Ignored) -> None:
        self._kind, self._ignored = kind, ignored
        self._place = f"the body of {route}"
        self._decoder = msgspec.json.Decoder(kind)

    def read(self, body: bytes) -> _Fields | None:
        """The fields, or None if the body is not a JSON object."""
        try:
            return self._decoder.decode(body)
        except NOT_JSON:
            pass
        try:
            given = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        except NOT_JSON:
            return None
        known = self._kind.__struct_fields__
        self._ignored.names(self._place, given, known)
        try:
            return self._decoder.decode(
                msgspec.json.encode({name: given[name] for name in known if name in given})
            )
        except NOT_JSON as error:
            raise RequestError(400, "malformed", f"{self._place} is wrong: {error}") from None
