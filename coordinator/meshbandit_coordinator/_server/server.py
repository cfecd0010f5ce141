"""The coordinator's runtime: it connects the pure session to a socket, a timer and a disk."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import msgspec

from meshbandit._base import InputError, PeerError, limits
from meshbandit._protocol import Collected, Command, control
from meshbandit._state import Stored
from meshbandit._storage import Journal
from meshbandit._system import Throttle, log
from meshbandit._system import now as clock
from meshbandit._transport import Endpoint, Listener, new_context, token_keys
from meshbandit_coordinator._membership import (
    Outcome,
    RunRecord,
    Session,
    fingerprint,
    read_journal,
)
from meshbandit_coordinator._results import claimed_folder, summarise, write_result
from meshbandit_coordinator._scenario import Problem

_TICK_SECONDS = 0.05
_RELEASE_SECONDS = 3.0  # For goodbyes, plus a little for each agent.
_REMEMBERED_RUNS = 100


class Coordinator:
    """Use as ``async with``, and await ``serve``.

    ``on_tick`` is called often, for progress. ``on_result`` is called with the folder each time a
    result has been written, before any agent is released.
    """

    session: Session
    address: Endpoint
    folder: Path

    def __init__(
        self, problem: Problem, token: str, bind: Endpoint, runs: Path = Path("runs")
    ) -> None:
        self._problem, self._token, self._bind, self._runs = problem, token, bind, runs
        self.on_tick: Callable[[], None] = lambda: None
        self.on_result: Callable[[Path], object] = lambda folder: None
        self._resources = ExitStack()
        self._throttle = Throttle()
        self._journal: Journal | None = None
        self._has_input = asyncio.Event()
        self._commands: dict[int, bytes] = {}  # Those that wait for a result, and their routes.
        self._answered: tuple[set[int], bytes] = (set(), b"")

    async def __aenter__(self) -> "Coordinator":
        with ExitStack() as resources:
            problem, scenario, stored = self._problem, self._problem.scenario, Stored()
            mark = fingerprint(problem)
            if scenario.state is not None:
                self._journal = Journal(
                    Path(scenario.state), "coordinator", durable=scenario.durable
                )
                resources.callback(self._journal.close)
                stored = self._journal.stored
            record, seats, self._ended = read_journal(stored)
            if record is not None and record.fingerprint != mark:
                raise InputError(
                    f"--state {scenario.state} holds an unfinished run of another scenario. Resume"
                    " it with the same settings and files, or name an empty folder"
                )
            context = new_context()
            resources.callback(context.term)
            keys, joiners = token_keys(self._token)
            self._listener = Listener(
                context, keys, limits.CONTROL_MESSAGE_BYTES, self._has_input.set, self._throttle
            )
            resources.callback(self._listener.close, 500)
            self._listener.allow({joiners.public: 0})
            self.address = await self._listener.bind(self._bind)
            if record is not None:
                log.info("resuming run %s", record.run)
            record = record or RunRecord(secrets.token_hex(8), mark, clock())
            self.folder = resources.enter_context(self._folder_of(record))
            record.folder = str(self.folder.resolve())
            self.session = Session(problem, record, seats, self._ended, clock())
            self._flush()
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *details: object) -> None:
        self._resources.close()

    def _folder_of(self, record: RunRecord) -> AbstractContextManager[Path]:
        """A resumed run goes on in its own folder, where it may replace its partial results."""
        out, earlier = self._problem.scenario.out, Path(record.folder)
        if record.folder and earlier.is_dir() and (out is None or Path(out).resolve() == earlier):
            return claimed_folder(out or record.folder, is_resumed=True)
        return claimed_folder(out, self._runs)

    def stop(self, outcome: Outcome, *, final: bool | None = None) -> None:
        """End with partial results. By default a run that has a journal can be resumed."""
        self.session.end(outcome, clock(), final=self._journal is None if final is None else final)

    async def serve(self) -> dict[str, Any]:
        """Run to the end, write the result, let the agents go, and return the summary."""
        session = self.session
        while session.outcome is None:
            await self._step()
            if self._commands and session.inquiry is None and session.outcome is None:
                self._write()
        summary = self._write()
        if session.record.outcome is not None:
            await self._release()
        return summary

    async def _step(self) -> None:
        timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._has_input.set)
        try:
            await self._has_input.wait()
        finally:
            timer.cancel()
        self._has_input.clear()
        now = clock()
        for _, route, data in self._listener.receive():
            try:
                self._handle(route, control.unpack_request(data), now)
            except PeerError as error:
                self._throttle.warn("request", f"refused a request: {error}")
                self._listener.send(route, control.pack(control.Refused(str(error), False)))
        if outcome := self.session.desertion(self._listener.accepted > self._listener.dropped, now):
            self.stop(outcome)
        self.session.tick(now)
        self._flush()
        self.on_tick()

    def _handle(self, route: bytes, request: control.Request, now: float) -> None:
        if not isinstance(request, Command):
            self.session.handle(request, now)
        elif request.number in self._answered[0] or self.session.is_releasing:
            self._listener.send(route, self._answered[1])
        elif request.number not in self._commands:
            self._commands[request.number] = route
            if request.stop:
                self.stop(Outcome("complete"), final=True)
            elif self.session.inquiry is None:
                self.session.gather(now)

    def _flush(self) -> None:
        changes = self.session.changes()
        if self._journal is not None and changes:
            self._journal.save(changes)
        for identity, directive in self.session.directives():
            self._listener.send(b"a" + identity, control.pack(directive))
        while self.session.notices:
            notice = self.session.notices.pop(0)
            if notice.startswith("refused"):
                self._throttle.warn(notice[:26], notice)
            else:
                log.warning("%s", notice)

    def _write(self) -> dict[str, Any]:
        self._flush()
        summary, sheets = summarise(self.session, clock())
        write_result(self.folder, self._problem, summary, sheets)
        self.on_result(self.folder)
        reply = control.pack(Collected(str(self.folder.resolve()), summary))
        for route in self._commands.values():
            self._listener.send(route, reply)
        self._answered, self._commands = (set(self._commands), reply), {}
        return summary

    async def _release(self) -> None:
        session = self.session
        deadline = clock() + _RELEASE_SECONDS + len(session.terms.sites) / 50
        session.release()
        self._has_input.set()
        while not session.is_empty and clock() < deadline:
            await self._step()
        if self._journal is not None:
            ended = [*self._ended, session.record.run][-_REMEMBERED_RUNS:]
            self._journal.clear({"ended": msgspec.msgpack.encode(ended)})
