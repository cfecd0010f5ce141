"""The runtime of one agent: it connects the site's core to sockets, a timer and a disk."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from operator import attrgetter

from meshbandit import __version__
from meshbandit._base import MeshbanditError, RunError, blame
from meshbandit._base.system import ProcessResources, Throttle, time_of_day
from meshbandit._base.system import now as steady
from meshbandit._config import MeshConfig
from meshbandit._mesh.messages import (
    VERSION,
    Contact,
    CurrentRun,
    Directive,
    Released,
    Reply,
    Waiting,
)
from meshbandit._mesh.transport import (
    DEFAULT_PORT,
    KeyPair,
    Pin,
    parse,
)
from meshbandit._policies.learning import Learner
from meshbandit._site.core import (
    STOPPED,
    TICK_SECONDS,
    Event,
    SiteClock,
    SiteCore,
    SiteRecord,
    events,
)
from meshbandit._site.plugins import find_policy
from meshbandit._site.runtime.asking import QUIET_COORDINATOR_SECONDS, no_coordinator
from meshbandit._site.runtime.auditor import Auditor
from meshbandit._site.runtime.connections import Connections
from meshbandit._site.runtime.durability import SYNC_SECONDS, SyncedCall, syncing_of
from meshbandit._site.runtime.files import AgentFiles
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._site.runtime.tick_interval import TickInterval
from meshbandit._site.runtime.trace import TraceFile
from meshbandit._site.runtime.watch import LinkWatch
from meshbandit._storage import Changes, Notice, carry_out
from meshbandit._storage.disk import GroupSync, Syncing

_site_of = attrgetter("site")
# Between two pieces of work that can wait. A request takes several turns of the loop, and so would
# wait for several pieces if each turn had one.
_REST_SECONDS = 0.005


class Agent:
    """Use as ``async with``. ``ended`` then resolves when the run is over for this agent."""

    core: SiteCore

    def __init__(
        self, options: AgentOptions, pin: Pin | None = None, *, only_run: str | None = None
    ) -> None:
        """With ``only_run``, it ends as superseded when the coordinator has an ``other_run``."""
        self.options, self._pin, self._only_run = options, pin or Pin(), only_run
        self.other_run: str | None = None
        self.lock = threading.RLock()  # Live choices may come from any thread.
        # Held around each choice and reward: the lock, and in a durable run a sync after it.
        self.call_guard: AbstractContextManager[object] = self.lock
        self.on_forgotten: Callable[[], None] = lambda: None  # When its run's state is cleared.
        self.admitted = asyncio.Event()
        self.on_progress: Callable[[], None] | None = None  # When a learner may have moved.
        self._coordinator = parse(options.join, "--join", DEFAULT_PORT)
        options.credentials()  # Refuses a missing token before anything is opened.
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Released] = self._loop.create_future()
        self.failure: MeshbanditError | None = None
        self._throttle = Throttle(f"{options.site}: " if options.site else "")
        self._resources = ProcessResources()
        self._is_sidecar, self._sync_at = False, 0.0
        self._mesh: MeshConfig | None = None  # The one for which syncing was last set.
        self._is_running = self._is_scheduled = self._is_tidying = False
        self._uncommitted: set[int] | None = None  # The experiments of an open batch.

    async def __aenter__(self) -> "Agent":
        try:
            async with asyncio.timeout(self.options.join_timeout or None):
                await self._open()
        except BaseException as error:
            self._resources.close()
            if isinstance(error, TimeoutError):
                raise no_coordinator(self.options) from None
            raise
        return self

    async def _open(self) -> None:
        options, resources = self.options, self._resources
        self._files = AgentFiles(options, self._pin, self._fail_from_any_thread, resources)
        stored, earlier = self._files.stored, self._files.earlier
        keys = KeyPair.of(earlier.secret if earlier else secrets.token_bytes(32))
        connections = self._connections = Connections(
            options, self._coordinator, keys, self._read, self._throttle, resources
        )
        address = await connections.listen(earlier)
        incarnation = earlier.contact.incarnation + 1 if earlier else 0
        contact = Contact(keys.public, address, incarnation, VERSION, started_at=time_of_day())
        record = earlier or SiteRecord(keys.secret, contact, options.feed)
        record.contact, record.feed = contact, options.feed
        record.name = options.site or record.name
        identity = keys.derive(b"identity")
        self._clock = SiteClock(stored, steady())
        self.now()  # The core dates some records as it starts.
        self.core = SiteCore(
            record,
            identity,
            options.supply,
            stored,
            self._clock,
            release=__version__,
            traces=options.trace,
            requires_privacy=options.private,
            find_policy=find_policy,
        )
        self._set_syncing()
        self._auditor = Auditor(
            self.core,
            self._files.decision_log,
            self._throttle,
            store=self.store,
            sync=self._files.sync,
            guarded=self._guarded,
        )
        resources.callback(self._auditor.close)
        self._tick_interval = TickInterval(self.core, self.now())
        self._trace = resources.enter_context(closing(TraceFile(options.out)))
        self._watch = LinkWatch(
            self.core, connections.peers, self._throttle, connections.route_target
        )
        connections.dial_coordinator(identity, self._pin, self._on_uplink)
        self._syncs = resources.enter_context(closing(GroupSync(self._files.journal, self.fail)))
        self._is_running = True
        self._timer = self._loop.call_soon(self._tick)
        resources.callback(lambda: self._timer.cancel())

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._resources.is_inherited:  # A forked child is exiting, and the parent goes on.
            return
        with self.lock:
            cause = self.failure or error
            reason = str(cause) if isinstance(cause, MeshbanditError) else STOPPED
            # With a journal this agent may be back, so the coordinator is not told that it left.
            # After a failure it holds what may not have been stored, so then it says nothing.
            is_final = self._files.journal is None or self.core.record.site is None
            if is_final or self.failure is None:
                with suppress(Exception):  # A broken policy must not hide the first error.
                    self._step(events.Stopping(reason if is_final else None))
                    is_for_good = (
                        self._files.journal is None or self.core.record.membership == "removed"
                    )
                    self._auditor.finish(self.now(), is_for_good=is_for_good)
            self._is_running = False
            self._resources.close()
            if self.other_run is not None:  # Its handle is in use until the next agent is admitted.
                self.failure = RunError("it has left its run for the coordinator's new one")
        if self.ended.done() and not self.ended.cancelled():
            self.ended.exception()  # Whoever cares has seen it; asyncio need not log it.

    def now(self) -> float:
        """The site's time. Records that are made next get the time of day as it is now."""
        return self._clock.read(steady(), time_of_day())

    def commit(self, *experiments: int) -> None:
        """Store live choices and rewards before their callers hear. Any thread, lock held."""
        if self.failure is not None:
            raise RunError(f"the agent has failed: {self.failure}")
        if self._uncommitted is not None:
            self._uncommitted.update(experiments)
            return
        try:
            if len(experiments) == 1 and self._append(experiments[0]):
                return
            effects = self.core.handle(events.Served(experiments), 0.0)
            carry_out(effects, self)
        except RunError as error:
            self._fail_from_any_thread(error)
            raise
        if effects.has_more and not self._is_scheduled and self._is_running:
            self._is_scheduled = True
            self._loop.call_soon_threadsafe(self._go_on)

    def _append(self, experiment: int) -> bool:
        """Most calls only add an entry to a log, which needs no transaction. False if not so."""
        journal, experiments = self._files.journal, self.core.experiments
        if journal is None or experiments is None:
            return False
        tracker = experiments.tracked[experiment].tracker
        if tracker.sampler.is_ready or (entry := tracker.take_entry()) is None:
            return False
        journal.append({experiment: entry})
        return True

    def serve_as_sidecar(self) -> None:
        """Calls will not wait for the disk. Await ``synced`` before answering for them."""
        self._is_sidecar = True
        self._set_syncing()

    async def synced(self) -> None:
        """Return when all that has been committed may be acknowledged, or raise."""
        await self._syncs.wait()

    def _set_syncing(self) -> None:
        experiments = self.core.experiments
        mesh = self._mesh = None if experiments is None else experiments.mesh
        syncing = syncing_of(self.options, mesh, is_sidecar=self._is_sidecar)
        self._files.set_syncing(syncing)
        if self._files.journal is None and mesh and mesh.durable and self.core.released is None:
            self._throttle.warn("durable", "the run is durable, but this agent has no --state")
        if syncing is not Syncing.BEFORE_ANSWERS or self._is_sidecar:
            self.call_guard = self.lock
        elif self.call_guard is self.lock:
            self.call_guard = SyncedCall(self.lock, self._files.sync)

    def _fail_from_any_thread(self, error: RunError) -> None:
        if self.failure is None:
            self.failure = error
            self._loop.call_soon_threadsafe(self.fail, error)

    @contextmanager
    def committing_together(self) -> Iterator[None]:
        """Put off each ``commit`` in the block until its end, which makes them one transaction."""
        if self._uncommitted is not None:
            yield
            return
        experiments = self._uncommitted = set()
        try:
            yield
        finally:
            self._uncommitted = None
            self.commit(*experiments)

    def fail(self, error: Exception) -> None:
        self._is_running = False
        if not self.ended.done():
            self.failure = error if isinstance(error, MeshbanditError) else blame(error)
            self.ended.set_exception(self.failure)

    def store(self, changes: Changes) -> None:
        if (journal := self._files.journal) is not None:
            journal.save(changes)

    def send(self, destination: int, data: bytes) -> None:
        if not self._syncs.is_behind:
            self._connections.send(destination, data)
            return
        if self._connections.may_block:
            self._files.sync()  # It may wait on its socket next, where it would not hear of a sync.
        self._syncs.then(partial(self._connections.send, destination, data))

    def warn(self, notice: Notice) -> None:
        self._throttle.warn(notice.kind, notice.text)

    def _step(self, event: Event, now: float | None = None) -> bool:
        """The one path that every event takes. True if the core has work left over."""
        now = self.now() if now is None else now
        effects = self.core.handle(event, now)
        if self.core.experiments is not None and self.core.experiments.mesh is not self._mesh:
            self._set_syncing()
        if effects.contacts is not None:
            self._connections.peers.update(effects.contacts, now)
            self._loop.call_soon(self._read)  # What came before the neighbours were known.
        if effects.released is not None:
            self._auditor.finish(now, is_for_good=True)
            if self._files.forget(self.core, now):
                self.on_forgotten()
        carry_out(effects, self)
        if effects.trace:
            self._trace.write(self.core.record.site, effects.trace)
        if effects.released is not None and not self.ended.done():
            self._connections.has_farewell = self.core.news_of_the_end is not None
            self.ended.set_result(effects.released)
        return effects.has_more

    def _guarded(self, work: Callable[[], bool | None]) -> None:
        """Do some work on the core, which says if more is left. An error ends the agent."""
        if self._resources.is_inherited:
            return
        with self.lock:
            if not self._is_running or self.failure is not None:
                return
            try:
                if (work() or self._is_tidying) and not self._is_scheduled:
                    self._is_scheduled = True
                    if self.options.feed == "live":
                        self._loop.call_later(_REST_SECONDS, self._go_on)
                    else:
                        self._loop.call_soon(self._go_on)
                if self.core.is_admitted:
                    self.admitted.set()
                if self.on_progress is not None:
                    self.on_progress()
            except Exception as error:
                self.fail(error)

    def _go_on(self) -> None:
        self._is_scheduled = False
        self._guarded(self._tidy if self._is_tidying else self._take_packets)

    def _tidy(self) -> bool:
        """It takes turns with the core's work."""
        self._is_tidying = False
        if (journal := self._files.journal) is not None:
            journal.tidy()
        return True

    def _read(self) -> None:
        self._guarded(self._take_packets)

    def _take_packets(self) -> bool:
        packets = [] if self.core.record.site is None else self._connections.peers.receive()
        has_more = self._step(events.PacketsReceived(packets))
        host = self.core.first_host
        # With a link down, what is awaited may come from any neighbour, and others await a relay.
        is_troubled = self.core.experiments and self.core.experiments.router.is_troubled
        may_stay = self._connections.may_block and not (has_more or is_troubled)
        if packets and host is not None and may_stay:
            return self._stay_on_socket(host.learner)
        return has_more

    def _stay_on_socket(self, learner: Learner) -> bool:
        """While messages keep coming, wait for them on the socket, and not in the event loop.

        A turn of the loop for each message would cost more than the whole algorithm. The loop
        gets its turn well within a tick. True if there may be more to read.
        """
        until, has_waited = self.now() + TICK_SECONDS / 2, False
        while not learner.finished and (channels := learner.awaited()):
            awaited, has_waited = set(map(_site_of, channels)), True
            packets, now = self._connections.peers.receive(awaited), self.now()
            if self._step(events.PacketsReceived(packets), now) or awaited or now > until:
                break
        return has_waited

    def _on_uplink(self, event: Reply | MeshbanditError | None) -> None:
        if event is None:
            self._guarded(lambda: self._step(events.Reconnected()))
        elif isinstance(event, CurrentRun):
            self._hear_of_run(event.run)
        elif isinstance(event, Directive):
            if isinstance(event, Waiting):
                self._hear_of_run(event.mesh.run)
            self._guarded(lambda: self._step(events.Directed(event)))
        elif isinstance(event, MeshbanditError) and self.core.record.mesh is None:
            self.fail(event)
        elif isinstance(event, MeshbanditError):
            # Learning needs no coordinator, and the right one may yet come back.
            self._throttle.warn("coordinator", str(event))

    def _hear_of_run(self, run: str) -> None:
        """An agent that is bound to another run leaves its state as it is, and takes no more."""
        if self._only_run not in (None, run) and not self.ended.done():
            self.other_run, self._is_running = run, False
            self.ended.set_result(Released(run, "complete", None, superseded=True))

    def _tick(self) -> None:
        self._timer = self._loop.call_later(self._tick_interval.seconds(self.now()), self._tick)
        self._guarded(self._on_tick)

    def _on_tick(self) -> bool:
        core, now = self.core, self.now()
        has_more = self._step(events.Ticked())
        self._auditor.tick(now)
        if now >= self._sync_at:
            self._sync_at = now + SYNC_SECONDS
            self._syncs.start()
        unanswered_seconds = now - core.reporter.answered_at
        if core.record.mesh is None and 0 < self.options.join_timeout < unanswered_seconds:
            raise no_coordinator(self.options)
        if unanswered_seconds > QUIET_COORDINATOR_SECONDS and core.needs_coordinator:
            self._throttle.warn(
                "coordinator", f"waiting for the coordinator at {self._coordinator}"
            )
        if address := self._watch.tick(now):
            has_more |= self._step(events.Moved(address))
        self._is_tidying = self._files.journal is not None and self._files.journal.is_untidy
        return has_more
