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
    ChangeRollout,
    Collect,
    Collected,
    CurrentRun,
    Done,
    EndExperiment,
    ListExperiments,
    ListSites,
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
from meshbandit_coordinator._membership import Backups, Outcome, Records, newer_records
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
    ChangeRollout: experiments.change_rollout,
    ListExperiments: experiments.list_all,
    AddArm: arms.add,
    RetireArm: arms.retire,
    ListSites: sites.list_all,
    AddSite: sites.add,
    RemoveSite: sites.remove,
}


class Incoming(NamedTuple):
    """A request from an agent or a command, as it has arrived."""

    route: bytes  # The way back to its sender.
    data: bytes
    is_operator: bool  # Whether the sender may give commands.


@dataclass
class _PendingCommand:
    """A command, from its arrival until its sender has the answer."""

    command: AnyCommand
    route: bytes
    heard_at: float
    steps: Steps[Done | Collected] | None = None
    answer: Done | Collected | Refused | None = None


class CoordinatorCore:
    """Runs the session, the commands, and the writing of results."""

    def __init__(
        self, problem: Problem, records: Records, results: ResultStore, secret: bytes, now: float
    ) -> None:
        self._problem, self._backups = problem, Backups(secret)
        with resuming():
            self.session = Session(problem, records, self._backups, now)
        self.result: Collected | None = None  # The last, once the run has ended and it is written.
        self.write_failure: RunError | None = None  # Why it could not be.
        self._context = CommandContext(self.session, records, results, now)
        self._ended_runs = records.ended_runs
        self._pending: dict[int, _PendingCommand] = {}
        # By number, when a sender had its answer. A repeat that is still on its way must not be
        # carried out again, since it could undo a later command.
        self._received_at: dict[int, float] = {}
        self._follow_ups: dict[object, Steps[None]] = {}
        self._write_at = now
        self._lacking: set[str] = set()  # The sites that the last results name as incomplete.

    @property
    def is_awaited(self) -> bool:
        """Whether an agent has yet to say goodbye, or a command's sender to get its answer."""
        return bool(self.session.unreleased() or self._pending)

    def handle(
        self, requests: list[Incoming], now: float, *, has_connections: bool = True
    ) -> Effects:
        """Take any requests. Call it often, also with none."""
        self._context.now = now
        if self.session.phase is RunPhase.ENDED and now >= self._write_at:
            self._conclude(now)  # The outcome was stored by an earlier call.
        for request in requests:
            try:
                self._receive(request, now)
            except PeerError as error:
                self._refuse(request.route, error)
        session, agents = self.session, self.session.agents
        if not session.is_ending:
            self._resume_follow_ups()
            self._resume_commands()
        session.tick(now, has_connections=has_connections)
        self._forget_commands(before=now - _ANSWER_KEPT_SECONDS)
        changes = self._context.records.changes()
        effects = Effects(changes=changes, messages=agents.messages, notices=agents.notices)
        agents.messages, agents.notices = [], []
        return effects

    def _receive(self, incoming: Incoming, now: float) -> None:
        request, route = unpack_request(incoming.data), incoming.route
        if isinstance(request, WhichRun):
            self._adopt(request.backup, now)
            self._name_the_run(route)
        elif isinstance(request, Status):
            if request.run != self.session.record.run or self.session.is_behind(request):
                self._adopt(request.backup, now)
            if self._could_move_here(request):
                self._name_the_run(route)  # With this, it can switch to the right state.
            self.session.hear(request, now)
        elif incoming.is_operator:
            self._take(request, route, now)
        else:
            refusal = Refused(_NEEDS_OPERATOR, bad_input=True)
            self.session.agents.messages.append((route, pack(refusal)))

    def _refuse(self, route: bytes, error: PeerError) -> None:
        agents = self.session.agents
        site = agents.name_at(route)
        if isinstance(error, OtherProtocolError):
            agents.hear_other_protocol(route, error.version)
        sender = f" from {site}" if site else ""
        agents.notices.append(Notice(f"refused a request{sender}: {error}", ("request", site)))
        agents.messages.append((route, pack(Refused(str(error), bad_input=False))))

    def _adopt(self, sealed: bytes | None, now: float) -> None:
        """Take the mesh back from an agent, if the coordinator's own journal is old or gone."""
        old, records = self.session, self._context.records
        if not sealed or old.ends_when_finished or old.is_ending:
            return
        backup = self._backups.open(sealed)
        newer = newer_records(backup, records, self._problem, now) if backup else None
        if newer is None:
            return
        records.replace_by(newer)
        new = self.session = self._context.session = Session(
            self._problem, records, self._backups, now
        )
        new.ends_when_finished = False
        new.agents.notices = [
            *old.agents.notices,
            Notice(f"took run {new.record.run} back from its agents, with all its changes"),
        ]
        self._follow_ups.clear()
        for pending in self._pending.values():
            if pending.answer is None:
                pending.steps = self._begin(pending.command)

    def _begin(self, command: AnyCommand) -> Steps[Done | Collected]:
        if isinstance(command, Collect) and command.stop:
            return self._stop()
        return _HANDLERS[type(command)](self._context, command)

    def _stop(self) -> Steps[Collected]:
        """``_conclude`` gives the answer."""
        if not self.session.ends_when_finished:
            yield from self._context.catch_up()
        self.session.end(Outcome("complete"), self._context.now)
        while True:
            yield

    def _could_move_here(self, status: Status) -> bool:
        """Whether an agent holds another run. If this one lacks its site, it had better stay."""
        mesh = self.session.mesh
        has_site = status.site is None or mesh.number_of(status.site) is not None
        holds_another = status.run not in (None, mesh.record.run, *self._ended_runs)
        has_offered_backup = status.backup is not None
        return has_site and holds_another and has_offered_backup

    def _name_the_run(self, route: bytes) -> None:
        config = self.session.mesh.config
        self.session.agents.messages.append((route, pack(CurrentRun(config.run, config.is_live))))

    def _forget_commands(self, *, before: float) -> None:
        for number, pending in list(self._pending.items()):
            if pending.answer is not None and pending.heard_at < before:
                del self._pending[number]
        self._received_at = {number: at for number, at in self._received_at.items() if at >= before}

    def _take(self, command: AnyCommand, route: bytes, now: float) -> None:
        if isinstance(command, Receipt):
            self._pending.pop(command.number, None)
            self._received_at[command.number] = now
        if command.number in self._received_at:
            return
        pending = self._pending.get(command.number)
        if pending is None:
            pending = self._pending[command.number] = _PendingCommand(command, route, now)
            if self.result is not None:
                pending.answer = self._last_answer(command, self.result)
            else:
                pending.steps, self._write_at = self._begin(command), now
        pending.heard_at = now
        self._send(pending, Working())
        if pending.answer is not None:
            self._send(pending, pending.answer)

    def _send(self, pending: _PendingCommand, reply: Working | Done | Collected | Refused) -> None:
        self.session.agents.messages.append((pending.route, pack(reply)))

    def _answer(self, pending: _PendingCommand, answer: Done | Collected | Refused) -> None:
        pending.answer, pending.steps = answer, None
        self._send(pending, answer)

    def _resume_commands(self) -> None:
        for pending in self._pending.values():
            try:
                if pending.steps is not None and not self.session.is_ending:
                    next(pending.steps)
            except StopIteration as finished:
                self._answer(pending, finished.value)
            except MeshbanditError as error:
                self._answer(pending, Refused(str(error), isinstance(error, InputError)))

    def _resume_follow_ups(self) -> None:
        """Finish what a command has begun, whether or not its sender is still there."""
        context, mesh, follow_ups = self._context, self.session.mesh, self._follow_ups
        for experiment in mesh.unended():
            if experiment.config.state == "closing" and experiment not in follow_ups:
                follow_ups[experiment] = endings.conclude(context, experiment)
        for experiment in mesh.awaiting_counts():
            if experiment not in follow_ups:
                follow_ups[experiment] = endings.fetch_late_counts(context, experiment)
        for site, entry in enumerate(mesh.record.sites):
            if entry.membership == "leaving" and site not in follow_ups:
                follow_ups[site] = sites.finish_removal(context, site)
        for subject, steps in list(follow_ups.items()):
            try:
                next(steps)
            except StopIteration:
                del follow_ups[subject]
            except MeshbanditError as error:
                self.session.agents.notices.append(Notice(f"{error}; trying again", "follow-up"))
                follow_ups[subject] = context.pause(_RETRY_SECONDS)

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
        for pending in self._pending.values():
            if pending.answer is None and self.result is not None:
                self._answer(pending, self._last_answer(pending.command, self.result))
            elif pending.answer is None:
                self._answer(pending, Refused(text, bad_input=False))
        if self.result is not None and session.record.outcome is not None:
            session.release(self._lacking)

    def _write_results(self) -> Collected:
        session, mesh, results = self.session, self.session.mesh, self._context.results
        answered = session.last_poll.answered if session.last_poll else set(mesh.present())
        default = mesh.experiments.get(DEFAULT_EXPERIMENT)
        for experiment in mesh.awaiting_counts():
            endings.add_late_counts(self._context, experiment)
        lacking = {each: session.lacking(each, answered) for each in mesh.unended()}
        written = {
            each: results.write(mesh, each, session.outcome, lacking[each]) for each in lacking
        }
        late = (each.record.late for each in mesh.experiments.values())
        self._lacking = set().union(
            *lacking.values(), *(each.incomplete_sites for each in late if each)
        )
        result = written.get(default) if default else None
        if default is not None and result is None:
            try:
                result = results.read(default)
            except RunError as error:  # No wait would bring it back.
                session.agents.notices.append(Notice(str(error)))
        result = result or results.write(mesh, None, session.outcome, {})
        result.unreached = self._context.unreached(answered) if session.last_poll else []
        return result

    def _last_answer(self, command: AnyCommand, result: Collected) -> Collected | Refused:
        if isinstance(command, Collect) and command.experiment is None:
            return result
        return Refused(f"the mesh has ended; its results are in {result.folder}", bad_input=False)
