"""A client's dealings with its sidecar: whether it is away, what it serves, and what it is owed."""

import atexit
import os
import threading
import time
from typing import TypeVar
from weakref import WeakSet

import msgspec
from msgspec import Struct

from meshbandit._api.calls import Catalog
from meshbandit._api.client.backlog import Backlog, Report
from meshbandit._api.client.connections import AwayError, Connections, Reply
from meshbandit._base import (
    InputError,
    MeshbanditError,
    OutOfRangeError,
    RunError,
    UnknownChoiceError,
    UnknownExperimentError,
    listing,
)
from meshbandit._base.system import Throttle, log

TOKEN_VARIABLE = "MESHBANDIT_HTTP_TOKEN"
CLOSING_SECONDS = 5.0
_REFRESH_SECONDS, _RETRY_SECONDS = 1.0, 0.2

_ERRORS: dict[str, type[InputError]] = {
    "unknown_choice": UnknownChoiceError,
    "unknown_experiment": UnknownExperimentError,
    "out_of_range": OutOfRangeError,
    "invalid_field": InputError,
    "malformed": InputError,
    "too_large": InputError,
}
_sessions: WeakSet["Session"] = WeakSet()
_Answer = TypeVar("_Answer")


class _Acceptance(Struct):
    accepted: bool


class _Refusal(Struct):
    error: str
    code: str


class Session:
    """A thread of its own keeps the catalog fresh, and sends what is held.

    An ``InputError`` is the sidecar's word on one request. A ``RunError`` is about all of them, as
    for a wrong token. While the sidecar hangs, only that thread tries it, so that no caller waits.
    """

    def __init__(self, connections: Connections, timeout: float, most_held: int) -> None:
        self.connections, self.timeout, self._most_held = connections, timeout, most_held
        self.catalog: Catalog | None = None
        self.is_closed = False
        self.is_orphaned = False  # Its client is gone, so it ends once nothing is held.
        self._etag = ""
        self._begin_process()
        _sessions.add(self)

    def _begin_process(self) -> None:
        """A forked child holds nothing: its parent sends that. Nor does it trust any lock."""
        self._is_away = self._is_hanging = False
        self.backlog, self._throttle = Backlog(self._most_held), Throttle()
        self.has_tried, self._wake = threading.Event(), threading.Event()
        self._unstarted, self._refreshing = threading.Lock(), threading.Lock()
        self._thread = threading.Thread(target=self._keep, name="meshbandit client", daemon=True)

    def begin_call(self) -> float:
        """Gives the call's deadline."""
        if self.is_closed:
            raise RunError("this client is closed")
        if self._unstarted.acquire(blocking=False):
            self._thread.start()
        return time.monotonic() + self.timeout

    def ask(self, path: str, body: bytes, kind: type[_Answer], deadline: float) -> _Answer:
        return self._read(self._request(path, body, deadline), kind)

    def refresh(self, deadline: float) -> None:
        """One at a time, or an answer from before a pause could replace one from after it."""
        self._require_no_hang()
        if not self._refreshing.acquire(timeout=max(0.0, deadline - time.monotonic())):
            raise AwayError("timed out", is_slow=True)
        try:
            reply = self._request("/catalog", None, deadline, self._etag)
            if reply.status != 304:
                self.catalog, self._etag = self._read(reply, Catalog), reply.etag
        finally:
            self._refreshing.release()

    def report(self, report: Report, deadline: float) -> bool:
        """Whether it was counted, or else is held."""
        try:
            self.catch_up(report.owner, deadline)
            return self.ask(report.path, report.body, _Acceptance, deadline).accepted
        except AwayError:
            is_held = self.backlog.add(report)
        if self.is_closed:  # Another thread has closed it meanwhile.
            self._drop_held()
        return is_held and not self.is_closed

    def catch_up(self, owner: str, deadline: float) -> None:
        """Send what is held of one visitor, in the first half of the time that a call has.

        An event from before a visitor's first choice would otherwise count for that choice.
        """
        while report := self.backlog.first(owner):
            if deadline - time.monotonic() < self.timeout / 2:
                raise AwayError("it is catching up")
            self._send_held(report, deadline)

    def _send_held(self, report: Report, deadline: float) -> None:
        try:
            self.ask(report.path, report.body, _Acceptance, deadline)
        except InputError as error:
            if self.backlog.remove(report):
                self.backlog.note_dropped(report, f"the sidecar refused it: {error}")
        else:
            self.backlog.remove(report)

    def _require_no_hang(self) -> None:
        if self._is_hanging and threading.current_thread() is not self._thread:
            raise AwayError("timed out")

    def _request(self, path: str, body: bytes | None, deadline: float, etag: str = "") -> Reply:
        self._require_no_hang()
        started = time.monotonic()
        try:
            reply = self.connections.request(path, body, deadline, etag)
        except AwayError as error:
            raise self._noted(error) from None
        if reply.status >= 500 or reply.status in (408, 429):
            raise self._noted(AwayError(f"it answers {reply.status}"))
        if self._is_away and time.monotonic() - started <= self.timeout:
            self._is_away = self._is_hanging = False
            self._rouse()
            log.info("the sidecar at %s is back", self.connections.url)
        return reply

    def _rouse(self) -> None:
        if threading.current_thread() is not self._thread:
            self._wake.set()

    def _noted(self, error: AwayError) -> AwayError:
        was_away, self._is_hanging, self._is_away = self._is_away, error.is_slow, True
        if not was_away:
            self._rouse()
            self._throttle.warn(
                "away",
                f"the sidecar at {self.connections.url} is away ({error}), so visitors get their"
                " ticket's arm or the control, and events are held",
            )
        return error

    def _read(self, reply: Reply, kind: type[_Answer]) -> _Answer:
        url = self.connections.url
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.body, type=kind)
            refusal = msgspec.json.decode(reply.body, type=_Refusal)
        except (msgspec.DecodeError, UnicodeDecodeError):
            cause = f"it answers {reply.status}, and not as a sidecar does"
            raise self._noted(AwayError(cause)) from None
        if refusal.code in _ERRORS:
            raise _ERRORS[refusal.code](refusal.error)
        if refusal.code == "unauthorized":
            raise RunError(f"{url} needs its token: give token=, or set {TOKEN_VARIABLE}")
        raise RunError(f"the sidecar at {url} refuses this client: {refusal.error}")

    def _keep(self) -> None:
        while not (self.is_closed or (self.is_orphaned and not self.backlog.size)):
            self._wake.clear()
            is_behind = False
            try:
                is_behind = self._take_turn()
            except AwayError as error:
                self._noted(error)
            except MeshbanditError as error:
                self._throttle.warn("refused", str(error))
            self.has_tried.set()
            if not is_behind:
                self._wake.wait(_RETRY_SECONDS if self._is_away else _REFRESH_SECONDS)
        self.connections.close_idle()

    def _take_turn(self) -> bool:
        """True if it has stopped sending only to look at the catalog again."""
        if self._is_away or self.catalog is None:
            self.connections.look_up()
        self.refresh(time.monotonic() + max(self.timeout, _REFRESH_SECONDS))
        until = time.monotonic() + _REFRESH_SECONDS
        while not self.is_closed and (report := self.backlog.first()):
            if time.monotonic() > until:
                return True
            self._send_held(report, time.monotonic() + max(self.timeout, _REFRESH_SECONDS))
        return False

    def close(self, seconds: float) -> None:
        if self.is_closed:
            return
        deadline = time.monotonic() + seconds
        self._wake.set()
        while self.backlog.size and time.monotonic() < deadline:
            time.sleep(0.01)
        self.is_closed = True
        self._wake.set()
        self.connections.close_idle()
        self._drop_held()
        if dropped := self.backlog.dropped:
            counts = listing(f"{count:,} of {name!r}" for name, count in dropped.items())
            log.warning("in all, the client of %s dropped %s", self.connections.url, counts)

    def _drop_held(self) -> None:
        while report := self.backlog.first():
            if self.backlog.remove(report):
                self.backlog.note_dropped(report, "the client closed while the sidecar was away")


def _after_fork() -> None:
    for session in _sessions:
        session.connections.leave_to_parent()
        session._begin_process()


def _at_exit() -> None:
    deadline = time.monotonic() + CLOSING_SECONDS
    for session in list(_sessions):
        session.close(deadline - time.monotonic())


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
