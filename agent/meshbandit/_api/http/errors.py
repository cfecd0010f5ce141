"""The ways in which the sidecar refuses a request."""

from collections.abc import Mapping
from enum import StrEnum, auto

from meshbandit._base import (
    InputError,
    MeshbanditError,
    OutOfRangeError,
    UnknownChoiceError,
    UnknownExperimentError,
    limits,
)


class Code(StrEnum):
    """Why a request was refused."""

    MALFORMED = auto()
    UNAUTHORIZED = auto()
    FOREIGN_ORIGIN = auto()
    UNKNOWN_CHOICE = auto()
    UNKNOWN_EXPERIMENT = auto()
    UNKNOWN_PATH = auto()
    WRONG_METHOD = auto()
    TIMEOUT = auto()
    TOO_LARGE = auto()
    OUT_OF_RANGE = auto()
    INVALID_FIELD = auto()
    NOT_JOINED = auto()
    FAILED = auto()

    @property
    def status(self) -> int:
        return _MEANINGS[self][0]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self][1]


_MEANINGS = {
    Code.MALFORMED: (400, "The body or the query cannot be read, or has an unknown field."),
    Code.UNAUTHORIZED: (401, "The bearer token is missing or wrong."),
    Code.FOREIGN_ORIGIN: (403, "No token is set, and the request names another host or origin."),
    Code.UNKNOWN_CHOICE: (404, "This agent has no choice with that id or key."),
    Code.UNKNOWN_EXPERIMENT: (404, "No experiment has that name."),
    Code.UNKNOWN_PATH: (404, "There is no such path."),
    Code.WRONG_METHOD: (405, "The path takes another method."),
    Code.TIMEOUT: (408, "The body did not arrive in time."),
    Code.TOO_LARGE: (413, f"The body has more than {limits.HTTP_BODY_BYTES:,} bytes."),
    Code.OUT_OF_RANGE: (422, "The value is outside the range, and the choice still waits."),
    Code.INVALID_FIELD: (422, "A field is empty, too long, past a limit or of no use here."),
    Code.NOT_JOINED: (503, "The agent is not in a run."),
    Code.FAILED: (503, "The agent has failed."),
}

_CODES_OF_ERRORS = (  # The first that fits applies.
    (UnknownChoiceError, Code.UNKNOWN_CHOICE),
    (UnknownExperimentError, Code.UNKNOWN_EXPERIMENT),
    (OutOfRangeError, Code.OUT_OF_RANGE),
    (InputError, Code.INVALID_FIELD),
    (MeshbanditError, Code.FAILED),
)


class RequestError(Exception):
    """A request that is refused. Its text is for a person, and its headers go into the answer."""

    def __init__(self, code: Code, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.code, self.headers = code, headers or {}

    @classmethod
    def of(cls, error: MeshbanditError) -> "RequestError":
        code = next(code for kind, code in _CODES_OF_ERRORS if isinstance(error, kind))
        return cls(code, str(error))
