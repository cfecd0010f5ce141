"""The coordinator's logic, without I/O: statuses and the time go in, directives come out.

Its contract with whoever drives it: store ``changes()`` before sending any ``directives()``.
"""

import msgspec

from meshbandit._base import InputError, PeerError, listing
from meshbandit._protocol import (
    Assigned,
    Directive,
    Refused,
    Released,
    Status,
    StatusRequest,
    Waiting,
)
from meshbandit._state import Changes
from meshbandit_coordinator._membership.admissions import Admissions
from meshbandit_coordinator._membership.assignments import lay_out, table_piece
from meshbandit_coordinator._membership.records import (
    AgentRecord,
    Epoch,
    Outcome,
    RunRecord,
    terms_of,
)
from meshbandit_coordinator._membership.status_poll import Loss, StatusPoll, find_loss
from meshbandit_coordinator._scenario import Problem

_GATHER_SECONDS = 2.0  # For partial results, plus a little for each agent.
_MOST_GRACE_SECONDS = 10.0
_RELEASE_SECONDS = 0.5
_LEAST_DESERTED_SECONDS = 15.0


class Session:
    def __init__(
        self,
        problem: Problem,
        record: RunRecord,
        seats: list[AgentRecord],
        ended: list[str],
        now: float,
    ) -> None:
        self.problem, self.record, self._ended = problem, record, ended
        self.terms = terms_of(problem, record.run)
        self.roster = Admissions(self.terms, problem.table is not None, seats)
        scenario = problem.scenario
        self.on_loss = scenario.on_loss or ("wait" if scenario.live else "fail")
        self.ends_when_finished = not scenario.live
        self.fails_on_surplus = False
        self.outcome = record.outcome  # Set once the results are ready to be written.
        self.is_releasing = False
        self.notices: list[str] = []  # For the driver to log and clear.
        self.inquiry: StatusPoll | None = None
        self._ending: tuple[Outcome, bool] | None = None
        default_seconds = 0 if scenario.live else 300
        self._join_seconds = (
            default_seconds if scenario.join_timeout is None else scenario.join_timeout
        )
        self._opened_at = self._calm_at = self._release_at = self._connected_at = now
        self._places = lay_out(problem, self.terms.policy, self.epoch) if record.epochs else {}
        self._silent: dict[int, list[int]] = {}
        self._doubted: set[tuple[int, int]] = set()
        self._outbox: list[tuple[bytes, Directive]] = []
        self._unsaved: dict[str, RunRecord | AgentRecord] = {"run": record}

    @property
    def epoch(self) -> Epoch:
        return self.record.epochs[-1]

    def members(self) -> dict[int, AgentRecord]:
        return {site: self.roster.by_site[site] for site in self._places}

    def is_done(self, seat: AgentRecord) -> bool:
        report = seat.report
        return report is not None and report.finished and report.epoch == self.epoch.number

    def handle(self, status: Status, now: float) -> None:
        """Raises PeerError, having changed nothing, for a status that cannot be true."""
        self._check(status)
        reply = self._reply(status, now)
        if reply is not None and status.leaving is None:
            self._outbox.append((status.identity, reply))

    def _check(self, status: Status) -> None:
        report, arms = status.report, len(self.terms.arms)
        if status.run != self.record.run:
            return
        if any(site >= len(self.terms.sites) for site in status.silent) or (
            report is not None and not report.fits(arms, len(self.record.epochs))
        ):
            raise PeerError("a status that does not fit the run")

    def _reply(self, status: Status, now: float) -> Directive | None:
        roster, run = self.roster, self.record.run
        if status.run is not None and status.run in self._ended:
            return Released(status.run, "complete", None, superseded=True)
        if status.run not in (None, run):
            return Refused(
                f"--state holds run {status.run}, but the coordinator has run {run}. Start the"
                " coordinator with that run's --state, or give this agent an empty folder",
                bad_input=True,
            )
        seat = roster.seats.get(status.identity)
        if self.is_releasing and (seat is None or seat.site in self._places or not self._places):
            if seat is not None and status.leaving is not None:
                seat.gone = status.leaving
            return self._release()
        if seat is None:
            if status.leaving is not None or self.outcome is not None:
                return None
            if refusal := roster.objection(status):
                self._refuse(refusal, now)
                return refusal
            if not status.ready:
                return Waiting(self.terms, 0)
            seat = roster.admit(status)
        roster.heard_at[seat.identity] = now
        if not self.record.epochs:
            return self._wait(seat, status, now)
        if seat.site not in self._places:
            left = next(epoch for epoch in self.record.epochs if seat.site not in epoch.members)
            return Refused(f"this site was evicted in epoch {left.number}: {left.reason}", False)
        self._note(seat, status, now)
        return self._assignment(seat, status) if status.ready else Waiting(self.terms, 0)

    def _refuse(self, refusal: Refused, now: float) -> None:
        self.notices.append(f"refused an agent: {refusal.reason}")
        if self.fails_on_surplus and self.roster.is_full:
            self.end(Outcome("failed", "more agents came than were counted at the start"), now)

    def _wait(self, seat: AgentRecord, status: Status, now: float) -> Directive | None:
        roster = self.roster
        seat.contact = status.contact
        if status.leaving is not None:
            roster.vacate(seat)
        if not roster.is_full or self.outcome is not None:
            return Waiting(self.terms, len(roster.seats))
        roster.hand_out_sites()
        if reason := roster.unlinkable(self.problem.graph):
            self.end(Outcome("failed", reason, bad_input=True), now)
            return None
        for each in roster.seats.values():
            self._save(each)
        self._begin(Epoch(0, list(range(len(roster.seats)))), now)
        return None

    def _begin(self, epoch: Epoch, now: float) -> None:
        self._places = lay_out(self.problem, self.terms.policy, epoch)
        self.record.epochs.append(epoch)
        self._unsaved["run"] = self.record
        self._silent, self._doubted, self._calm_at = {}, set(), now
        self._tell(list(self._places))

    def _tell(self, sites: list[int]) -> None:
        for site in sites:
            seat = self.roster.by_site[site]
            self._outbox.append((seat.identity, self._assignment(seat, None)))

    def _assignment(self, seat: AgentRecord, status: Status | None) -> Assigned:
        assert seat.site is not None
        place, table = self._places[seat.site], self.problem.table
        contacts = {site: self.roster.by_site[site].contact for site in place.neighbours}
        assigned = Assigned(place, contacts, acknowledged=self.is_done(seat))
        if table is not None and (status is None or status.epoch is None):
            start = assigned.data_offset = status.data_bytes if status else 0
            assigned.data, assigned.data_size = table_piece(table, seat.site, start)
        return assigned

    def _note(self, seat: AgentRecord, status: Status, now: float) -> None:
        assert seat.site is not None
        if status.contact.incarnation < seat.contact.incarnation:
            return  # From a process that has since been replaced.
        if status.contact != seat.contact:
            seat.contact, seat.gone = status.contact, None
            self._save(seat)
            self._tell(self._places[seat.site].neighbours)
        report, known = status.report, seat.report
        if report is not None and (known is None or report.age >= known.age) and report != known:
            seat.report = report
            self._save(seat)
        is_current = status.epoch == self.epoch.number
        silent = [site for site in status.silent if site in self._places] if is_current else []
        if self.on_loss == "wait" and set(silent) - set(self._silent.get(seat.site, ())):
            names = self.terms.sites
            unheard = listing(names[site] for site in silent)
            self.notices.append(f"{names[seat.site]} hears nothing from {unheard}; waiting")
        self._silent[seat.site] = silent
        if self.inquiry is not None:
            self.inquiry.hear(seat.site, status.poke)
        if status.leaving is not None:
            self.lose(seat.site, status.leaving, now)

    def lose(self, site: int, reason: str, now: float) -> None:
        """An agent is known to have gone for good, so there is no point in being patient."""
        seat, name = self.roster.by_site.get(site), self.terms.sites[site]
        if seat is None or not self.record.epochs:
            self.end(Outcome("failed", f"{name} was lost before the start: {reason}"), now)
        elif site in self._places and seat.gone is None:
            seat.gone = reason
            self._save(seat)
            if self.is_done(seat) or self._ending or self.outcome:
                return
            if self.on_loss == "fail":
                self.end(Outcome("failed", f"{name} was lost: {reason}"), now)
            else:
                self.notices.append(f"{name} has left: {reason}")

    def desertion(self, has_connections: bool, now: float) -> Outcome | None:
        """The end of a run whose agents are all gone, so that none is left to report another."""
        if has_connections or not self.record.epochs or self.on_loss == "wait":
            self._connected_at = now
        if now - self._connected_at <= max(self.terms.patience_seconds, _LEAST_DESERTED_SECONDS):
            return None
        names = listing(self.terms.sites[site] for site in self._places)
        return Outcome("failed", f"every agent is out of reach: {names}")

    def end(self, outcome: Outcome, now: float, *, final: bool = True) -> None:
        """Gather what the agents have, then set ``outcome``. Unless final, the run can resume."""
        if self._ending is None and self.outcome is None:
            self._ending = (outcome, final)
            self.gather(now)
            self.tick(now)

    def gather(self, now: float, seconds: float = _GATHER_SECONDS) -> None:
        """Ask every agent for a fresh report. ``inquiry`` is None again when that is over."""
        present = {site for site, seat in self.members().items() if seat.gone is None}
        self.inquiry = StatusPoll(present, now, seconds + len(present) / 50)

    def tick(self, now: float) -> None:
        if self.is_releasing and now >= self._release_at:
            self._release_at = now + _RELEASE_SECONDS
            self._outbox.extend((seat.identity, self._release()) for seat in self._present())
        if self.outcome is not None:
            return
        inquiry = self.inquiry
        if inquiry is not None:
            for site in inquiry.due_pokes(now):
                self._outbox.append(
                    (self.roster.by_site[site].identity, StatusRequest(inquiry.number))
                )
            if inquiry.is_over(now):
                self.inquiry, self._calm_at = None, now
                self._conclude(inquiry, now)
        elif not self.record.epochs:
            self._tick_waiting(now)
        else:
            self._tick_running(now)

    def _tick_waiting(self, now: float) -> None:
        self.roster.drop_lapsed(now)
        if 0 < self._join_seconds < now - self._opened_at:
            reason = (
                f"only {len(self.roster.seats)} of {len(self.terms.sites)} agents joined in"
                f" {self._join_seconds:g} s; missing: {listing(self.roster.missing())}"
            )
            self.end(Outcome("failed", reason), now)

    def _tick_running(self, now: float) -> None:
        members, patience = self.members().values(), self.terms.patience_seconds
        done = sum(map(self.is_done, members))
        if done == len(members) and self.ends_when_finished:
            self._settle(Outcome("complete"), final=True)
        if done in (0, len(members)):
            self._calm_at = now
        if self.on_loss == "wait" or done == len(members):
            return
        has_left = any(seat.gone and not self.is_done(seat) for seat in members)
        # An agent that dies after its last exchange is missed by no neighbour, only here.
        if has_left or any(self._silent.values()) or now - self._calm_at > patience:
            grace = _GATHER_SECONDS if self.on_loss == "fail" else _MOST_GRACE_SECONDS
            self.gather(now, max(min(patience / 2, grace), 1.0))
            assert self.inquiry is not None
            self.inquiry.seeks_loss = True

    def _conclude(self, inquiry: StatusPoll, now: float) -> None:
        if self._ending is not None:
            outcome, final = self._ending
            self._settle(outcome, final=final)
        elif inquiry.seeks_loss:
            members = self.members()
            done = {site for site, seat in members.items() if self.is_done(seat)}
            gone = {site for site, seat in members.items() if seat.gone}
            loss = find_loss(set(members), inquiry.answered - gone, done, gone, self._silent)
            self._silent = {}
            # A link is cut only if a second inquiry finds the same: its ends may just be meeting.
            is_confirmed = loss.sites or (loss.cuts and loss.cuts <= self._doubted)
            self._doubted = loss.cuts
            if is_confirmed:
                self._act_on(loss, now)
            elif loss.cuts:
                self.inquiry = StatusPoll(inquiry.answered, now + 2.0, inquiry.seconds)
                self.inquiry.seeks_loss = True

    def _act_on(self, loss: Loss, now: float) -> None:
        members, earlier = self.members(), self.epoch
        gone = {site: seat.gone for site, seat in members.items() if seat.gone}
        reason = loss.describe(self.terms.sites, self.terms.patience_seconds, gone)
        survivors = [site for site in earlier.members if site not in loss.sites]
        if self.on_loss == "fail" or not survivors:
            self._settle(Outcome("failed", reason), final=True)
            return
        slots = [report.slot for site in survivors if (report := members[site].report)]
        cuts = [*earlier.cuts, *([] if loss.sites else sorted(loss.cuts))]
        start_slot = max([earlier.start_slot, *slots])
        bounds = [*earlier.earlier_bounds, self._spent_error()]
        try:
            self._begin(Epoch(earlier.number + 1, survivors, cuts, start_slot, reason, bounds), now)
        except InputError as error:
            self._settle(Outcome("failed", f"{reason}, and {error}"), final=True)
        else:
            self.notices.append(
                f"{reason}; epoch {self.epoch.number} starts over with {len(survivors)} sites"
            )

    def _spent_error(self) -> float:
        """This epoch's error bound: 1 if it has none, and 0 if no agent has been seen in it."""
        reports = (seat.report for seat in self.members().values() if seat.report)
        bounds = [each.error_bound for each in reports if each.epoch == self.epoch.number]
        return max((1.0 if bound is None else bound for bound in bounds), default=0.0)

    def _settle(self, outcome: Outcome, *, final: bool) -> None:
        self.outcome = outcome
        if final:
            self.record.outcome = outcome
            self._unsaved["run"] = self.record

    def release(self) -> None:
        """Let the agents go, once the result is written. Ticks repeat it until they have left."""
        self.is_releasing = True

    @property
    def is_empty(self) -> bool:
        return not self._present()

    def _present(self) -> list[AgentRecord]:
        seats = self.members() if self._places else self.roster.seats
        return [seat for seat in seats.values() if seat.gone is None]

    def _release(self) -> Directive:
        assert self.outcome is not None
        if self.outcome.bad_input:
            return Refused(self.outcome.reason or "", bad_input=True)
        return Released(self.record.run, self.outcome.status, self.outcome.reason)

    def _save(self, seat: AgentRecord) -> None:
        self._unsaved[f"seat {seat.site}"] = seat

    def changes(self) -> Changes:
        unsaved, self._unsaved = self._unsaved, {}
        return Changes({name: msgspec.msgpack.encode(part) for name, part in unsaved.items()})

    def directives(self) -> list[tuple[bytes, Directive]]:
        """Each with the identity of the agent that it is for."""
        outbox, self._outbox = self._outbox, []
        return outbox
