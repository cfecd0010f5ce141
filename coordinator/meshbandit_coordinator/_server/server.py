"""The coordinator's runtime: it connects the pure core to a socket, a timer and a disk."""

import asyncio
import secrets
import shutil
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, limits
from meshbandit._base.system import Throttle, log, sync_path
from meshbandit._base.system import now as clock
from meshbandit._mesh.messages import encode
from meshbandit._mesh.transport import (
    Endpoint,
    KeyPair,
    Listener,
    Reception,
    new_context,
    open_port,
    operator_keys,
    token_keys,
)
from meshbandit._storage import Changes, Notice, Stored, carry_out
from meshbandit._storage.disk import GroupSync, Journal, Syncing
from meshbandit_coordinator._commands import CoordinatorCore, Incoming
from meshbandit_coordinator._membership import Outcome, open_records
from meshbandit_coordinator._results import ResultFolders, claimed_folder
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._server.defaults import Defaults
from meshbandit_coordinator._session import RunPhase, Session

_TICK_SECONDS = 0.05
_RELEASE_SECONDS = 3.0  # For goodbyes, plus a little for each agent.
_REMEMBERED_RUNS = 100
_SITE, _OPERATOR = 0, 1  # Who may hold a key.
_KEY_PART = "key"


class Coordinator:
    """Use as ``async with``, and await ``serve``.

    ``on_tick`` is called often, for progress. ``on_result`` is called with the folder each time a
    result has been written, before any agent is released. ``defaults`` supplies a state folder
    and an operator's token where none is given. Without either kind of operator's token, whoever
    has the join token is an operator.
    """

    address: Endpoint
    key: bytes  # The public one.
    folder: Path

    def __init__(
        self,
        problem: Problem,
        token: str,
        bind: Endpoint,
        runs: Path = Path("runs"),
        *,
        operator_token: str | None = None,
        defaults: Defaults | None = None,
    ) -> None:
        if operator_token == token:
            raise InputError("the operator's token must differ from the join token")
        self._operator_token, self._defaults = operator_token, defaults
        self._default_folder: Path | None = None
        self._problem, self._token, self._bind, self._runs = problem, token, bind, runs
        self.on_tick: Callable[[], None] = lambda: None
        self.on_result: Callable[[Path], object] = lambda folder: None
        self._resources = ExitStack()
        self._throttle = Throttle()
        self._journal: Journal | None = None
        self._has_input = asyncio.Event()
        self._is_interrupted = False

    async def __aenter__(self) -> "Coordinator":
        with ExitStack() as resources:
            port = resources.enter_context(await open_port(self._bind))
            self.address = self._bind._replace(port=port.getsockname()[1])
            stored, run = self._open_journal(resources), secrets.token_hex(8)
            problem = self._problem
            self._records = open_records(stored, problem, run, clock())
            record = self._records.mesh
            assert record is not None
            if record.run != run:
                log.info("resuming run %s", record.run)
            self.folder = resources.enter_context(self._claim_folder(record.folder))
            record.folder = str(self.folder.resolve())
            self._records.save(record)
            results = ResultFolders(self.folder, self._complete_result)
            keys = self._choose_keys(stored)
            self._core = CoordinatorCore(problem, self._records, results, keys.secret, clock())
            changes = self._records.changes()
            if self._operator_token is not None:
                changes.parts[_KEY_PART] = keys.secret
            self.store(changes)
            if self._journal is not None:
                self._journal.sync()  # Agents will pin the key, and name folders by the run.
            self._listen(port, keys, resources)
            syncs = GroupSync(self._journal, lambda error: None)  # Each step waits, and raises it.
            self._syncs = resources.enter_context(closing(syncs))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *details: object) -> None:
        self._resources.close()

    @property
    def session(self) -> Session:
        """It is replaced when the mesh is taken back from its agents."""
        return self._core.session

    def _open_journal(self, resources: ExitStack) -> Stored:
        settings = self._problem.scenario.mesh
        if settings.live and settings.state is None and self._defaults is not None:
            self._default_folder = self._defaults.state_folder(self._problem, self.address)
            self._problem = self._problem.with_state(self._default_folder)
            settings = self._problem.scenario.mesh
            log.info("keeping state in %s", settings.state)
        if not settings.state:
            return Stored()
        is_durable = settings.live if settings.durable is None else settings.durable
        syncing = Syncing.BEFORE_ANSWERS if is_durable else Syncing.NEVER
        self._journal = Journal(Path(settings.state), "coordinator", syncing)
        resources.callback(self._journal.close)
        if lost := self._journal.stored.lost_writes:
            log.warning(
                "the journal has lost its last %s writes, to a damaged log or a restored backup",
                f"{lost:,}",
            )
        return self._journal.stored

    def _choose_keys(self, stored: Stored) -> KeyPair:
        """Agents pin the key, so a run keeps its first unless it is given an operator's token."""
        kept = stored.parts.get(_KEY_PART)
        if self._operator_token is None and self._defaults is not None:
            self._operator_token = self._defaults.operator_token()
            if kept is not None:
                return KeyPair.of(kept)
        if self._operator_token is None:
            return token_keys(self._token).coordinator
        return operator_keys(self._operator_token).coordinator

    def _listen(self, port: socket.socket, keys: KeyPair, resources: ExitStack) -> None:
        sites = token_keys(self._token).holder
        operators = operator_keys(self._operator_token).holder if self._operator_token else sites
        outlasting = resources.enter_context(ExitStack())
        context = new_context()
        resources.callback(context.term)
        self._listener = Listener(
            context, keys, limits.CONTROL_MESSAGE_BYTES, self._has_input.set, self._throttle
        )
        resources.callback(self._listener.close, 500)
        self._listener.allow({sites.public: _SITE, operators.public: _OPERATOR})
        inner = self._listener.bind_locally()
        outlasting.callback(Reception(port, inner, keys.public, [sites, operators]).close)
        self.key = keys.public

    def _complete_result(self, folder: Path) -> None:
        """Its files are synced, and their names must be too before the journal lets go of them."""
        for each in (folder, *folder.resolve().parents):
            with suppress(OSError):  # A folder that cannot be read was not made by this process.
                sync_path(each)
        self.on_result(folder)

    def _claim_folder(self, earlier: str) -> AbstractContextManager[Path]:
        """A resumed run goes on in its own folder, where it may replace its partial results."""
        out = self._problem.scenario.mesh.out
        is_same = earlier and (out is None or Path(out).resolve() == Path(earlier))
        if is_same and Path(earlier).is_dir():
            return claimed_folder(out or earlier, is_resumed=True)
        return claimed_folder(out, self._runs)

    def stop(self, outcome: Outcome, *, final: bool | None = None) -> None:
        """End with partial results. By default a run that has a journal can be resumed."""
        self._is_interrupted = True
        self.session.end(outcome, clock(), final=self._journal is None if final is None else final)

    async def serve(self) -> dict[str, Any]:
        """Run to the end, write the result, let the agents go, and return the summary."""
        core = self._core
        while core.result is None:
            await self._step()
            if core.write_failure is not None and self._is_interrupted:
                raise core.write_failure
        if (session := self.session).phase is RunPhase.RELEASING:
            deadline = clock() + _RELEASE_SECONDS + len(session.record.sites) / 50
            while core.is_awaited and clock() < deadline:
                await self._step()
            if self._journal is not None:
                ended = [*self._records.ended_runs, session.record.run][-_REMEMBERED_RUNS:]
                self._journal.clear({"ended": encode(ended)})
            # An agent that missed the end must not bring the run back to the next coordinator.
            if self._default_folder is not None and not session.unreleased():
                shutil.rmtree(self._default_folder, ignore_errors=True)
        return core.result.summary

    async def _step(self) -> None:
        timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._has_input.set)
        try:
            await self._has_input.wait()
        finally:
            timer.cancel()
        self._has_input.clear()
        listener, phase = self._listener, self.session.phase
        requests = [
            Incoming(route, data, holder == _OPERATOR) for holder, route, data in listener.receive()
        ]
        has_connections = listener.accepted > listener.dropped
        carry_out(self._core.handle(requests, clock(), has_connections=has_connections), self)
        await self._syncs.wait()  # The next step may write a result that rests on this one.
        if self.session.phase is not phase:
            self._has_input.set()
        self.on_tick()

    def store(self, changes: Changes) -> None:
        if self._journal is not None:
            self._journal.save(changes)

    def send(self, destination: bytes, data: bytes) -> None:
        self._syncs.then(partial(self._listener.send, destination, data))

    def warn(self, notice: Notice) -> None:
        self._throttle.warn(notice.kind, notice.text)
