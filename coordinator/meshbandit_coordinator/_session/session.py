"""A run at the coordinator, from the first agent's arrival to the last one's release."""

from collections.abc import Collection
from enum import Enum

from meshbandit._base import InputError, counted, listing
from meshbandit._config import DEFAULT_EXPERIMENT, Revision
from meshbandit._mesh.messages import VERSION, Refused, Released, Status, Waiting
from meshbandit._serving import is_once
from meshbandit._storage import Notice
from meshbandit_coordinator._membership import (
    AgentRecord,
    Backups,
    MemberRecord,
    Mesh,
    MeshExperiment,
    Outcome,
    Records,
)
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._session.agents import PATIENT_POLL_SECONDS, POLL_SECONDS, Agents
from meshbandit_coordinator._session.losses import LossDetector
from meshbandit_coordinator._session.polls import StatusPoll
from meshbandit_coordinator._session.sites import SiteChanges

_RELEASE_SECONDS = 0.5
_LEAST_ABSENCE_SECONDS = 15.0
_JOIN_SECONDS = 300.0
_LOOK_SECONDS = 1.0
_OTHER_HISTORY = (
    "it follows a change that the coordinator's journal lacks, and that cannot be taken over: other"
    " sites follow a different one, or it was made under another operator's token. Start the"
    " coordinator with that token, or add the site again with an empty folder"
)


class RunPhase(Enum):
    """A run goes through these in order. It may skip from any to ENDING or to ENDED."""

    JOINING = 1  # Until every site has an agent.
    RUNNING = 2
    ENDING = 3  # The agents' last reports are being gathered.
    ENDED = 4  # The outcome is known, and the result must be written.
    RELEASING = 5  # The result is safe, and the agents are being let go.


class Session:
    """Admits agents, acts on losses, and ends the run."""

    def __init__(self, problem: Problem, records: Records, backups: Backups, now: float) -> None:
        self._records = records
        self.mesh = Mesh(problem, records)
        self.record = self.mesh.record
        if problem.scenario.mesh.live and not self.record.ticket_secret:
            self.mesh.sign_tickets_with(backups.secret_for(self.record.run))
        self.agents = Agents(self.mesh, records, backups, now)
        self.sites = SiteChanges(self.mesh, self.agents, records)
        self._losses = LossDetector(self.mesh, self.agents, now)
        scenario = self.problem.scenario
        self.on_loss = scenario.mesh.on_loss or "fail"
        self._knows_feed = self.record.has_started
        self._looks_at = now
        self.ends_when_finished = not scenario.mesh.live
        self.fails_on_surplus = False
        default_seconds = 0 if scenario.mesh.live else _JOIN_SECONDS
        self.join_seconds = scenario.mesh.join_timeout
        if self.join_seconds is None:
            self.join_seconds = default_seconds
        self.phase = RunPhase.RUNNING if self.record.has_started else RunPhase.JOINING
        self.outcome = self.record.outcome  # Set from ENDING on. Only a final one is journalled.
        self.last_poll: StatusPoll | None = None
        self._table_bytes: dict[int, int] = {}  # By site, how much of its table has arrived.
        self._table_due_at = 0.0  # Until then, a site may be silent because it lacks its table.
        self._lacking: list[int] = []
        self._opened_at = self._release_at = self._connected_at = now
        if self.record.outcome is not None:
            self.phase = RunPhase.ENDED
        elif self.record.ending is not None:
            self.end(self.record.ending, now)

    @property
    def problem(self) -> Problem:
        return self.mesh.problem

    @property
    def is_ending(self) -> bool:
        return self.phase not in (RunPhase.JOINING, RunPhase.RUNNING)

    def members(self) -> dict[int, AgentRecord]:
        """The agents of the sites that take part. There are none before the start."""
        present = self.mesh.present() if self.record.has_started else []
        return {site: self.agents.at(site) for site in present}

    def is_behind(self, status: Status) -> bool:
        """Whether an agent follows a change of this run that the coordinator knows nothing of."""
        revision = Revision(status.revision, status.author)
        return status.run == self.record.run and not self.record.has_passed(revision)

    def hear(self, status: Status, now: float) -> None:
        """Raises PeerError, having changed nothing, for a status that cannot be true."""
        agents, run = self.agents, self.record.run
        agent = agents.admissions.agents.get(status.identity)
        if self.is_behind(status):
            if status.backup is None and agent is not None:
                agents.tell(agent)  # It will not fit, and so the agent offers its backup.
            else:
                self._answer(status, Refused(_OTHER_HISTORY, bad_input=False))
                text = f"refused the agent of {status.site or 'a site'}: {_OTHER_HISTORY}"
                agents.notices.append(Notice(text, ("history", agent and agent.site)))
            return
        if status.run == run:
            agents.check(status)
        if status.run is not None and status.run in self._records.ended_runs:
            self._answer(status, Released(status.run, "complete", None, superseded=True))
        elif status.run not in (None, run):
            reason = (
                f"--state holds run {status.run}, but the coordinator has run {run}. Start the"
                " coordinator with that run's settings and operator's token, or give this agent an"
                " empty folder"
            )
            self._answer(status, Refused(reason, bad_input=True))
        elif agent is not None and (eviction := self._eviction(agent)):
            self._answer(status, eviction)
        elif self.phase is RunPhase.RELEASING:
            if agent is not None and status.leaving is not None:
                agent.gone = status.leaving
            self._answer(status, self._release())
        elif agent := agent or self._admit(status, now):
            self._hear_agent(agent, status, now)

    def _answer(self, status: Status, answer: Waiting | Refused | Released) -> None:
        if status.leaving is None:
            self.agents.send(status, answer)

    def _eviction(self, agent: AgentRecord) -> Refused | None:
        """The answer to an evicted agent that cannot come back."""
        site = None if agent.site is None else self.record.sites[agent.site]
        if site is None or site.membership != "evicted" or not self.ends_when_finished:
            return None
        epochs = [epoch for each in self.mesh.unended() for epoch in each.record.epochs]
        first = next((f" in epoch {e.number}" for e in epochs if agent.site not in e.members), "")
        return Refused(f"this site was evicted{first}: {site.reason}", bad_input=False)

    def _admit(self, status: Status, now: float) -> AgentRecord | None:
        admissions, has_started = self.agents.admissions, self.record.has_started
        if status.leaving is not None or self.is_ending:
            return None
        if has_started and status.run is not None:
            self._answer(status, self.sites.answer_former_agent(status))
        elif refusal := admissions.objection(status):
            self._refuse(status, refusal, now)
        elif not status.ready:
            if not (self._knows_feed or admissions.agents) and status.feed == "measured":
                self.mesh.expect_measurements()
            self._knows_feed = True
            self._answer(status, Waiting(self.mesh.config, 0))
        elif not has_started:
            return admissions.admit(status, self.mesh.number_of(status.site or ""))
        elif not self.sites.is_removing:
            try:
                return self.sites.admit(status)
            except InputError as error:
                self._refuse(status, Refused(str(error), bad_input=True), now)
        return None

    def _refuse(self, status: Status, refusal: Refused, now: float) -> None:
        self._answer(status, refusal)
        text = f"refused an agent: {refusal.reason}"
        self.agents.notices.append(Notice(text, text[:26]))
        if self.fails_on_surplus and self.agents.admissions.is_full:
            self.end(Outcome("failed", "more agents came than were counted at the start"), now)

    def _hear_agent(self, agent: AgentRecord, status: Status, now: float) -> None:
        agents, site = self.agents, agent.site
        agents.admissions.heard_at[agent.identity] = now
        is_current = agents.hear(agent, status)
        if self.phase is RunPhase.JOINING:
            if status.leaving is not None:
                agents.admissions.dismiss(agent)
            elif agents.admissions.is_full:
                self._start(now)
                return
        elif is_current and site is not None and self.record.has_started:
            if status.leaving is not None:
                self.lose(site, status.leaving, now)
            elif self.phase is RunPhase.RUNNING:
                self._note_silence(site, status)
                if not status.placed and status.data_bytes > self._table_bytes.get(site, 0):
                    self._table_bytes[site] = status.data_bytes
                    self._table_due_at = now + self.mesh.config.patience_seconds
                self.sites.hear_from(site, status, now)
        if status.leaving is None:
            agents.tell(agent, status)

    def _start(self, now: float) -> None:
        admissions = self.agents.admissions
        admissions.hand_out_sites()
        if reason := admissions.unlinkable(self.problem.graph.edges.tolist()):
            self.end(Outcome("failed", reason, bad_input=True), now)
            return
        for agent in admissions.agents.values():
            self._records.save(agent)
        self.mesh.start()
        self.phase = RunPhase.RUNNING

    def _note_silence(self, site: int, status: Status) -> None:
        mesh, known = self.mesh, self._losses.silent
        is_current = status.revision == mesh.record.revision
        neighbours = mesh.neighbours.get(site, ()) if is_current else ()
        silent = [other for other in status.silent if other in neighbours]
        if self.on_loss == "wait" and set(silent) - set(known.get(site, ())):
            unheard = listing(map(mesh.name_of, silent))
            self._say(f"{mesh.name_of(site)} hears nothing from {unheard}; waiting")
        known[site] = silent

    def _say(self, text: str) -> None:
        self.agents.notices.append(Notice(text))

    def lose(self, site: int, reason: str, now: float) -> None:
        """Act at once on an agent that is known to have gone for good."""
        name = self.mesh.name_of(site)
        if not self.record.has_started:
            self.end(Outcome("failed", f"{name} was lost before the start: {reason}"), now)
        elif self.agents.at(site).gone is None:
            self.agents.mark_gone(site, reason)
            if self.agents.is_done(site) or self.is_ending:
                return
            if self.on_loss == "fail":
                self.end(Outcome("failed", f"{name} was lost: {reason}"), now)
            else:
                self._say(f"{name} has left: {reason}")

    def end(self, outcome: Outcome, now: float, *, final: bool = True) -> None:
        """Gather the agents' last reports, then be ENDED. Unless final, the run can resume."""
        if self.is_ending:
            return
        self.phase, self.outcome = RunPhase.ENDING, outcome
        closes = final and self.mesh.config.is_live
        if final:
            self.record.ending = outcome
            self._records.save(self.record)
        if closes:  # No reward may be acknowledged after a site's last report.
            self.agents.admissions.hand_out_sites()
            for experiment in self.mesh.running():
                experiment.reconfigure(state="closing")
            self.mesh.revise()
        sites = None if self.record.has_started or closes else set[int]()
        self.last_poll = self.agents.poll(
            now, PATIENT_POLL_SECONDS if closes else POLL_SECONDS, sites
        )

    def tick(self, now: float, *, has_connections: bool) -> None:
        if has_connections or self.phase is not RunPhase.RUNNING:
            self._connected_at = now
        if self.phase is RunPhase.JOINING:
            self._tick_joining(now)
        elif self.phase is RunPhase.RUNNING:
            self._tick_running(now)
        elif self.phase is RunPhase.RELEASING and now >= self._release_at:
            self._release_at = now + _RELEASE_SECONDS
            for agent in self.unreleased():
                self.agents.send(agent, self._release())
        if self.phase is not RunPhase.RELEASING:
            self.agents.tick(now)
        if self.phase is RunPhase.ENDING and self.last_poll and self.last_poll.is_over:
            self.phase, self.record.outcome = RunPhase.ENDED, self.record.ending
            self._records.save(self.record)

    def _tick_joining(self, now: float) -> None:
        admissions = self.agents.admissions
        admissions.drop_lapsed(now)
        if self.join_seconds and self.join_seconds < now - self._opened_at:
            reason = (
                f"only {len(admissions.agents)} of {len(self.record.sites)} agents joined in"
                f" {self.join_seconds:g} s; missing: {listing(admissions.missing())}"
            )
            self.end(Outcome("failed", reason), now)

    def _tick_running(self, now: float) -> None:
        mesh, members = self.mesh, self.mesh.present()
        if self.ends_when_finished and all(map(self.agents.is_done, members)):
            self._finish(Outcome("complete"), now)
        elif self._has_log_run_out(members) or self._has_certified_for_good(now):
            self.end(Outcome("complete"), now)
        elif self.on_loss == "wait" or self.sites.is_removing:
            return
        elif self.agents.is_being_upgraded or now < self._table_due_at:
            self._losses.start_afresh(now)
        elif self._are_all_gone(now):
            names = listing(map(mesh.name_of, members))
            self.end(Outcome("failed", f"every agent is out of reach: {names}"), now)
        elif (loss := self._losses.tick(now)) is None:
            return
        elif self.on_loss == "fail":
            self.end(Outcome("failed", loss.reason), now)
        else:
            try:
                self.sites.evict(loss, now, keeps_largest_part=not self.ends_when_finished)
            except InputError as error:
                if self.ends_when_finished:
                    self._finish(Outcome("failed", str(error)), now)
                else:
                    advice = "waiting. `meshbandit site remove` goes on without a site"
                    self.agents.notices.append(Notice(f"{error}; {advice}", "cannot evict"))

    def _has_log_run_out(self, members: Collection[int]) -> bool:
        """Every policy needs every site, so the first that has no rewards left ends the run."""
        if not is_once(self.problem.draw):
            return False
        reports = (each.reports.get(site) for each in self.mesh.unended() for site in members)
        return any(report is not None and report.ran_out is not None for report in reports)

    def _has_certified_for_good(self, now: float) -> bool:
        """A live policy that keeps its evidence never reports an end, so one site is polled."""
        experiment = self.mesh.experiments.get(DEFAULT_EXPERIMENT)
        if not (self.ends_when_finished and experiment and experiment.keeps_evidence):
            return False
        if now >= self._looks_at and not experiment.config.policy.watch:
            self._looks_at = now + _LOOK_SECONDS
            self.agents.poll(now, POLL_SECONDS, set(self.mesh.present()[:1]))
            return experiment.certified_arm() is not None
        return False

    def _are_all_gone(self, now: float) -> bool:
        """Losses are reported by neighbours, so the loss of every agent must be noticed here."""
        seconds = max(self.mesh.config.patience_seconds, _LEAST_ABSENCE_SECONDS)
        may_fail = self.ends_when_finished or self.on_loss == "fail"
        return may_fail and now - self._connected_at > seconds

    def _finish(self, outcome: Outcome, now: float) -> None:
        """End on the reports that have just come, unless live counts may still change."""
        if self.mesh.config.is_live:
            self.end(outcome, now)
            return
        self.phase, self.outcome, self.record.outcome = RunPhase.ENDED, outcome, outcome
        self._records.save(self.record)

    def lacking(self, experiment: MeshExperiment, answered: set[int]) -> dict[str, str]:
        """By name, the sites whose counts a result may lack in part, and why."""
        lacking, agents = {}, self.agents.admissions.by_site
        is_closed = experiment.config.state != "running"
        for site, entry in enumerate(self.record.sites):
            report, agent = experiment.reports.get(site), agents.get(site)
            if report is not None and (report.is_final or not self.mesh.config.is_live):
                is_complete = report.is_final or report.finished or site in answered
            elif entry.membership in ("invited", "removed"):
                is_complete = not experiment.has_had(site)
            else:
                is_complete = site in answered and not is_closed
            if not is_complete:
                lacking[entry.name] = _why_lacking(entry, agent)
            elif agent is not None and agent.was_rolled_back:
                lacking[entry.name] = "its agent was restarted from an older copy of its journal"
            elif agent is not None and agent.lost_writes:
                lacking[entry.name] = (
                    f"its journal lost at least {counted(agent.lost_writes, 'write')}"
                )
        for site, report in experiment.record.former_reports:
            if report is None or not report.is_final:
                lacking.setdefault(self.mesh.name_of(site), "an agent there lost its journal")
        return lacking

    def release(self, lacking: Collection[str]) -> None:
        """Let the agents go, once the result is written. Ticks repeat it until they have left."""
        self.phase = RunPhase.RELEASING
        sites = enumerate(self.record.sites)
        self._lacking = [number for number, site in sites if site.name in lacking]

    def unreleased(self) -> list[AgentRecord]:
        """The agents that have yet to say goodbye."""
        sites = self.record.sites
        return [
            agent
            for agent in self.agents.admissions.agents.values()
            if agent.gone is None
            and not (self.ends_when_finished and sites[agent.site or 0].membership == "evicted")
        ]

    def _release(self) -> Released | Refused:
        assert self.outcome is not None
        if self.outcome.bad_input:
            return Refused(self.outcome.reason or "", bad_input=True, is_final=True)
        return Released(
            self.record.run, self.outcome.status, self.outcome.reason, lacking=self._lacking
        )


def _why_lacking(site: MemberRecord, agent: AgentRecord | None) -> str:
    if site.membership in ("invited", "removed"):
        return "it was removed before it had handed them in"
    if agent is None:
        return "the mesh was still waiting for sites to join"
    if agent.contact.protocol != VERSION:
        return "its agent runs another release"
    return agent.gone or ("it was evicted" if site.membership == "evicted" else "it did not answer")
