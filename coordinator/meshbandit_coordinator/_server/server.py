"""The coordinator's runtime: it connects the pure core to a socket, a timer and a disk."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, limits
from meshbandit._protocol import encode
from meshbandit._state import Changes, Notice, Stored, carry_out
from meshbandit._storage import Journal
from meshbandit._system import Throttle, log
from meshbandit._system import now as clock
from meshbandit._transport import Endpoint, Listener, new_context, operator_keys, token_keys
from meshbandit_coordinator._commands import CoordinatorCore, Incoming
from meshbandit_coordinator._membership import Outcome, open_records
from meshbandit_coordinator._results import ResultFolders, claimed_folder
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._session import Phase, Session

_TICK_SECONDS = 0.05
_RELEASE_SECONDS = 3.0  # For goodbyes, plus a little for each agent.
_REMEMBERED_RUNS = 100
_SITE, _OPERATOR = 0, 1  # Who may hold a key.


class Coordinator:
    """Use as ``async with``, and await ``serve``.

    ``on_tick`` is called often, for progress. ``on_result`` is called with the folder each time a
    result has been written, before any agent is released. Without an ``operator_token``, whoever
    has the join token is an operator.
    """

    session: Session
    address: Endpoint
    folder: Path

    def __init__(
        self,
        problem: Problem,
        token: str,
        bind: Endpoint,
        runs: Path = Path("runs"),
        *,
        operator_token: str | None = None,
    ) -> None:
        if operator_token == token:
            raise InputError("the operator's token must differ from the join token")
        self._operator_token = operator_token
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
            problem, run = self._problem, secrets.token_hex(8)
            self._records = open_records(self._open_journal(resources), problem, run, clock())
            record = self._records.mesh
            assert record is not None
            await self._listen(resources)
            if record.run != run:
                log.info("resuming run %s", record.run)
            self.folder = resources.enter_context(self._claim_folder(record.folder))
            record.folder = str(self.folder.resolve())
            self._records.save(record)
            results = ResultFolders(self.folder, lambda folder: self.on_result(folder))
            self._core = CoordinatorCore(problem, self._records, results, clock())
            self.session = self._core.session
            self.store(self._records.changes())
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *details: object) -> None:
        self._resources.close()

    def _open_journal(self, resources: ExitStack) -> Stored:
        scenario = self._problem.scenario
        if not scenario.state:
            return Stored()
        self._journal = Journal(Path(scenario.state), "coordinator", durable=bool(scenario.durable))
        resources.callback(self._journal.close)
        if lost := self._journal.stored.lost_writes:
            log.warning(
                "the journal has lost its last %s writes, to a damaged log or a restored backup."
                " Any change to the mesh that was in them is gone",
                f"{lost:,}",
            )
        return self._journal.stored

    async def _listen(self, resources: ExitStack) -> None:
        context = new_context()
        resources.callback(context.term)
        sites = token_keys(self._token)
        operators = operator_keys(self._operator_token) if self._operator_token else sites
        self._listener = Listener(
            context,
            operators.coordinator,
            limits.CONTROL_MESSAGE_BYTES,
            self._has_input.set,
            self._throttle,
        )
        resources.callback(self._listener.close, 500)
        self._listener.allow({sites.holder.public: _SITE, operators.holder.public: _OPERATOR})
        self.address = await self._listener.bind(self._bind)

    def _claim_folder(self, earlier: str) -> AbstractContextManager[Path]:
        """A resumed run goes on in its own folder, where it may replace its partial results."""
        out = self._problem.scenario.out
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
        core, session = self._core, self.session
        while core.result is None:
            await self._step()
            if core.write_failure is not None and self._is_interrupted:
                raise core.write_failure
        if session.phase is Phase.RELEASING:
            deadline = clock() + _RELEASE_SECONDS + len(session.record.sites) / 50
            while core.is_awaited and clock() < deadline:
                await self._step()
            if self._journal is not None:
                ended = [*self._records.ended_runs, session.record.run][-_REMEMBERED_RUNS:]
                self._journal.clear({"ended": encode(ended)})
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
        if self.session.phase is not phase:
            self._has_input.set()
        self.on_tick()

    def store(self, changes: Changes) -> None:
        if self._journal is not None:
            self._journal.save(changes)

    def send(self, destination: bytes, data: bytes) -> None:
        self._listener.send(destination, data)

    def warn(self, notice: Notice) -> None:
        self._throttle.warn(notice.kind, notice.text)
