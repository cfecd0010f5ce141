"""All of the coordinator's logic, without I/O: requests and the time go in, effects come out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from meshbandit._base import InputError, MeshbanditError, PeerError, RunError
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._mesh.messages import (
    AddArm,
    AddSite,
    AnyCommand,
    Collect,
    Collected,
    CurrentRun,
    Done,
    EndExperiment,
    ListExperiments,
    OtherProtocolError,
    Receipt,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
    Status,
    WhichRun,
    Working,
    pack,
    unpack_request,
)
from meshbandit._storage import Effects, Notice, resuming
from meshbandit_coordinator._commands import arms, endings, experiments, sites
from meshbandit_coordinator._commands.tasks import CommandContext, ResultStore, Steps
from meshbandit_coordinator._membership import Outcome, Records
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._session import RunPhase, Session

_RETRY_SECONDS = 5.0
_ANSWER_KEPT_SECONDS = 60.0
_NEEDS_OPERATOR = (
    "only the operator may give commands to this mesh. Run them on the coordinator's machine, or"
    " give a copy of its operator's token as --operator-token-file or MESHBANDIT_OPERATOR_TOKEN"
)

_HANDLERS: dict[type, Callable[[CommandContext, Any], Steps[Done | Collected]]] = {
    Collect: experiments.collect,
    StartExperiment: experiments.start,
    EndExperiment: experiments.end,
    ListExperiments: experiments.list_all,
    AddArm: arms.add,
    RetireArm: arms.retire,
    AddSite: sites.add,
    RemoveSite: sites.remove,
}


class Incoming(NamedTuple):
    """A request from an agent or a command, as it has arrived."""

    route: bytes  # The way back to its sender.
    data: bytes
    is_operator: bool  # Whether the sender may give commands.


@dataclass
class _Order:
    """A command, from its arrival until its sender has the answer."""

    command: AnyCommand
    route: bytes
    heard_at: float
    steps: Steps[Done | Collected] | None = None  # None for `stop`, which waits for the end.
    answer: Done | Collected | Refused | None = None


class CoordinatorCore:
    """Runs the session, the commands, and the writing of results."""

    def __init__(
        self, problem: Problem, records: Records, results: ResultStore, now: float
    ) -> None:
        with resuming():
            self.session = Session(problem, records, now)
        self.result: Collected | None = None  # The last, once the run has ended and it is written.
        self.write_failure: RunError | None = None  # Why it could not be.
        self._context = CommandContext(self.session, records, results, now)
        self._ended_runs = records.ended_runs
        self._orders: dict[int, _Order] = {}
        # By number, when a sender had its answer. A repeat that is still on its way must not be
        # carried out again, since it could undo a later command.
        self._received_at: dict[int, float] = {}
        self._chores: dict[object, Steps[None]] = {}
        self._write_at = now

    @property
    def is_awaited(self) -> bool:
        """Whether an agent has yet to say goodbye, or a command's sender to get its answer."""
        return bool(self.session.unreleased() or self._orders)

    def handle(
        self, requests: list[Incoming], now: float, *, has_connections: bool = True
    ) -> Effects:
        """Take any requests. Call it often, also with none."""
        session, agents, self._context.now = self.session, self.session.agents, now
        if session.phase is RunPhase.ENDED and now >= self._write_at:
            self._conclude(now)  # The outcome was stored by an earlier call.
        for route, data, is_operator in requests:
            try:
                request = unpack_request(data)
                if isinstance(request, WhichRun):
                    self._name_the_run(route)
                elif isinstance(request, Status):
                    if self._could_move_here(request):
                        self._name_the_run(route)  # Ahead of the refusal, which it may spare.
                    session.hear(request, now)
                elif is_operator:
                    self._take(request, route, now)
                else:
                    refusal = Refused(_NEEDS_OPERATOR, bad_input=True)
                    agents.messages.append((route, pack(refusal)))
            except PeerError as error:
                site = agents.name_at(route)
                if isinstance(error, OtherProtocolError):
                    agents.hear_other_protocol(route, error.version)
                sender = f" from {site}" if site else ""
                text = f"refused a request{sender}: {error}"
                agents.notices.append(Notice(text, ("request", site)))
                agents.messages.append((route, pack(Refused(str(error), bad_input=False))))
        if not session.is_ending:
            self._resume_chores()
            self._resume_orders()
        session.tick(now, has_connections=has_connections)
        self._forget_commands(before=now - _ANSWER_KEPT_SECONDS)
        changes = self._context.records.changes()
        effects = Effects(changes=changes, messages=agents.messages, notices=agents.notices)
        agents.messages, agents.notices = [], []
        return effects

    def _could_move_here(self, status: Status) -> bool:
        """Whether an agent holds another run. If this one lacks its site, it had better stay."""
        mesh = self.session.mesh
        has_site = status.site is None or mesh.number_of(status.site) is not None
        return has_site and status.run not in (None, mesh.record.run, *self._ended_runs)

    def _name_the_run(self, route: bytes) -> None:
        config = self.session.mesh.config
        self.session.agents.messages.append((route, pack(CurrentRun(config.run, config.is_live))))

    def _forget_commands(self, *, before: float) -> None:
        for number, order in list(self._orders.items()):
            if order.answer is not None and order.heard_at < before:
                del self._orders[number]
        self._received_at = {number: at for number, at in self._received_at.items() if at >= before}

    def _take(self, command: AnyCommand, route: bytes, now: float) -> None:
        if isinstance(command, Receipt):
            self._orders.pop(command.number, None)
            self._received_at[command.number] = now
        if command.number in self._received_at:
            return
        order = self._orders.get(command.number)
        if order is None:
            order = self._orders[command.number] = _Order(command, route, now)
            if self.result is not None:
                order.answer = self._last_answer(command, self.result)
            elif isinstance(command, Collect) and command.stop:
                self.session.end(Outcome("complete"), now)
                self._write_at = now
            else:
                order.steps = _HANDLERS[type(command)](self._context, command)
        order.heard_at = now
        self._send(order, Working())
        if order.answer is not None:
            self._send(order, order.answer)

    def _send(self, order: _Order, reply: Working | Done | Collected | Refused) -> None:
        self.session.agents.messages.append((order.route, pack(reply)))

    def _answer(self, order: _Order, answer: Done | Collected | Refused) -> None:
        order.answer, order.steps = answer, None
        self._send(order, answer)

    def _resume_orders(self) -> None:
        for order in self._orders.values():
            try:
                if order.steps is not None:
                    next(order.steps)
            except StopIteration as finished:
                self._answer(order, finished.value)
            except MeshbanditError as error:
                self._answer(order, Refused(str(error), isinstance(error, InputError)))

    def _resume_chores(self) -> None:
        """Finish what a command has begun, whether or not its sender is still there."""
        context, mesh, chores = self._context, self.session.mesh, self._chores
        for experiment in mesh.unended():
            if experiment.config.state == "closing" and experiment not in chores:
                chores[experiment] = endings.conclude(context, experiment)
        for experiment in mesh.awaiting_counts():
            if experiment not in chores:
                chores[experiment] = endings.fetch_late_counts(context, experiment)
        for site, entry in enumerate(mesh.record.sites):
            if entry.membership == "leaving" and site not in chores:
                chores[site] = sites.see_off(context, site)
        for subject, steps in list(chores.items()):
            try:
                next(steps)
            except StopIteration:
                del chores[subject]
            except MeshbanditError as error:
                self.session.agents.notices.append(Notice(f"{error}; trying again", "chore"))
                chores[subject] = context.pause(_RETRY_SECONDS)

    def _conclude(self, now: float) -> None:
        """Write every result, and only then let the agents go."""
        session = self.session
        try:
            self.result, self.write_failure = self._write_results(), None
        except RunError as error:
            assert session.outcome is not None
            if session.ends_when_finished or session.outcome.status != "complete":
                raise
            self.write_failure, self._write_at = error, now + _RETRY_SECONDS
            text = f"{error}. The counts are safe; the mesh ends once they can be written"
            session.agents.notices.append(Notice(text, "result"))
        for order in self._orders.values():
            if order.answer is None and self.result is not None:
                self._answer(order, self._last_answer(order.command, self.result))
            elif order.answer is None:
                self._answer(order, Refused(text, bad_input=False))
        if self.result is not None and session.record.outcome is not None:
            session.release()

    def _write_results(self) -> Collected:
        session, mesh, results = self.session, self.session.mesh, self._context.results
        answered = session.last_poll.answered if session.last_poll else set(mesh.present())
        default = mesh.experiments.get(DEFAULT_EXPERIMENT)
        for experiment in mesh.awaiting_counts():
            endings.add_late_counts(self._context, experiment)
        written = {
            each: results.write(mesh, each, session.outcome, session.lacking(each, answered))
            for each in mesh.unended()
        }
        if default is None:
            result = results.write(mesh, None, session.outcome, {})
        else:
            result = written.get(default) or results.read(default)
        result.unreached = self._context.unreached(answered) if session.last_poll else []
        return result

    def _last_answer(self, command: AnyCommand, result: Collected) -> Collected | Refused:
        if isinstance(command, Collect) and command.experiment is None:
            return result
        return Refused(f"the mesh has ended; its results are in {result.folder}", bad_input=False)
