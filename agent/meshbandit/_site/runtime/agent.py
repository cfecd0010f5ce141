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
    PeerSockets,
    Pin,
    Uplink,
    new_context,
    parse,
)
from meshbandit._policies.learning import Learner
from meshbandit._site.core import (
    COORDINATOR,
    STOPPED,
    TICK_SECONDS,
    Event,
    SiteClock,
    SiteCore,
    SiteRecord,
    events,
    read_record,
)
from meshbandit._site.runtime.asking import QUIET_COORDINATOR_SECONDS, no_coordinator
from meshbandit._site.runtime.auditor import Auditor
from meshbandit._site.runtime.decision_log import DecisionLog
from meshbandit._site.runtime.durability import SYNC_SECONDS, SyncedCall, syncing_of
from meshbandit._site.runtime.listening import listen
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._site.runtime.plugins import find_policy
from meshbandit._site.runtime.tick_interval import TickInterval
from meshbandit._site.runtime.trace import TraceFile
from meshbandit._site.runtime.unreported import keep_unreported_counts
from meshbandit._site.runtime.watch import LinkWatch
from meshbandit._storage import Changes, Notice, Stored, carry_out
from meshbandit._storage.disk import GroupSync, Journal, Syncing

_site_of = attrgetter("site")
_GOODBYE_MS = 500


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
        self._journal: Journal | None = None
        self._decision_log: DecisionLog | None = None
        self._is_sidecar, self._sync_at = False, 0.0
        self._mesh: MeshConfig | None = None  # The one for which syncing was last set.
        self._is_running = self._is_scheduled = False
        self._uncommitted: set[int] | None = None  # The experiments of an open batch.
        self._farewell_ms = 0  # How long the last packets to neighbours may take to leave.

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
        options, resources, stored = self.options, self._resources, None
        if options.decision_log is not None:
            self._decision_log = DecisionLog(options.decision_log)
        if options.state:
            self._journal = Journal(options.state, "agent")
            resources.callback(self._journal.close)
            stored = self._journal.stored
        earlier = read_record(stored or Stored(), options.site, options.feed, options.state)
        if options.state:
            if earlier is not None and earlier.mesh is not None:
                self._pin.read(options.state)
            self._pin.keep_in(options.state)
        keys = KeyPair.of(earlier.secret if earlier else secrets.token_bytes(32))
        context = new_context()
        resources.callback(context.term)
        self._sockets = PeerSockets(
            context, keys, self._read, self._throttle, listens=not options.outbound_only
        )
        resources.callback(lambda: self._sockets.close(self._farewell_ms))
        address = route_target = None
        if self._sockets.listener is not None:
            listener = self._sockets.listener
            advertised, route_target = await listen(listener, options, self._coordinator, earlier)
            address = str(advertised)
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
            self._decision_log,
            self._throttle,
            store=self.store,
            sync=self._sync,
            guarded=self._guarded,
        )
        resources.callback(self._auditor.close)
        self._tick_interval = TickInterval(self.core, self.now())
        self._trace = resources.enter_context(closing(TraceFile(options.out)))
        self._watch = LinkWatch(self.core, self._sockets, self._throttle, route_target)
        route = b"a" + identity
        self._uplink = Uplink(
            context, self._coordinator, options.credentials, route, self._on_uplink, self._pin
        )
        resources.callback(self._uplink.close, _GOODBYE_MS)
        self._syncs = resources.enter_context(closing(GroupSync(self._journal, self.fail)))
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
            is_final = self._journal is None or self.core.record.site is None
            if is_final or self.failure is None:
                with suppress(Exception):  # A broken policy must not hide the first error.
                    self._step(events.Stopping(reason if is_final else None))
                    is_for_good = self._journal is None or self.core.record.membership == "removed"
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
        effects = self.core.handle(events.Served(experiments), 0.0)
        try:
            carry_out(effects, self)
        except RunError as error:
            self._fail_from_any_thread(error)
            raise
        if effects.has_more and not self._is_scheduled and self._is_running:
            self._is_scheduled = True
            self._loop.call_soon_threadsafe(self._read)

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
        if self._decision_log is not None:
            self._decision_log.durable = syncing is not Syncing.NEVER
        if self._journal is not None:
            self._journal.syncing = syncing
        elif mesh is not None and mesh.durable and self.core.released is None:
            self._throttle.warn("durable", "the run is durable, but this agent has no --state")
        if syncing is not Syncing.BEFORE_ANSWERS or self._is_sidecar:
            self.call_guard = self.lock
        elif self.call_guard is self.lock:
            self.call_guard = SyncedCall(self.lock, self._sync)

    def _sync(self) -> None:
        """Wait for the disk on this thread, which may be any."""
        try:
            if (journal := self._journal) is not None:
                journal.sync()
        except RunError as error:
            self._fail_from_any_thread(error)
            raise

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
        if self._journal is not None:
            self._journal.save(changes)

    def send(self, destination: int, data: bytes) -> None:
        if self._syncs.is_behind and self._may_block:
            self._sync()  # It may wait on its socket next, where it would not hear of a sync.
        self._syncs.then(partial(self._send_now, destination, data))

    def _send_now(self, destination: int, data: bytes) -> None:
        if destination == COORDINATOR:
            self._uplink.send(data, steady())
        else:
            self._sockets.send(destination, data)

    def warn(self, notice: Notice) -> None:
        self._throttle.warn(notice.kind, notice.text)

    def _step(self, event: Event, now: float | None = None) -> bool:
        """The one path that every event takes. True if the core has work left over."""
        now = self.now() if now is None else now
        effects = self.core.handle(event, now)
        if self.core.experiments is not None and self.core.experiments.mesh is not self._mesh:
            self._set_syncing()
        if effects.contacts is not None:
            self._sockets.update(effects.contacts, now)
            self._loop.call_soon(self._read)  # What came before the neighbours were known.
        if effects.released is not None:
            self._forget_the_run(now)
        carry_out(effects, self)
        if effects.trace:
            self._trace.write(self.core.record.site, effects.trace)
        if effects.released is not None and not self.ended.done():
            self._farewell_ms = _GOODBYE_MS if self.core.news_of_the_end else 0
            self.ended.set_result(effects.released)
        return effects.has_more

    def _forget_the_run(self, now: float) -> None:
        """Write out the decision log, and clear the journal so that nothing is ever resumed."""
        self._auditor.finish(now, is_for_good=True)
        if self._journal is not None:
            has_kept_counts = keep_unreported_counts(self.core, self.options.state or None, now)
            self._journal.clear()
            self._journal = None
            self._pin.erase()
            if not has_kept_counts:
                self.on_forgotten()

    def _guarded(self, work: Callable[[], bool | None]) -> None:
        """Do some work on the core, which says if more is left. An error ends the agent."""
        if self._resources.is_inherited:
            return
        with self.lock:
            if not self._is_running or self.failure is not None:
                return
            try:
                if work() and not self._is_scheduled:
                    self._is_scheduled = True
                    self._loop.call_soon(self._read)
                if self.core.is_admitted:
                    self.admitted.set()
                if self.on_progress is not None:
                    self.on_progress()
            except Exception as error:
                self.fail(error)

    def _read(self) -> None:
        self._is_scheduled = False
        self._guarded(self._take_packets)

    def _take_packets(self) -> bool:
        packets = [] if self.core.record.site is None else self._sockets.receive()
        has_more = self._step(events.PacketsReceived(packets))
        host = self.core.first_host
        # With a link down, what is awaited may come from any neighbour, and others await a relay.
        is_troubled = self.core.experiments and self.core.experiments.router.is_troubled
        if packets and host is not None and not (has_more or is_troubled) and self._may_block:
            return self._stay_on_socket(host.learner)
        return has_more

    @property
    def _may_block(self) -> bool:
        """Only a run from a table has nothing to do but wait for its neighbours."""
        is_table = self.options.feed in ("coordinator", "file")
        return is_table and self.options.owns_loop and self._sockets.listener is not None

    def _stay_on_socket(self, learner: Learner) -> bool:
        """While messages keep coming, wait for them on the socket, and not in the event loop.

        A turn of the loop for each message would cost more than the whole algorithm. The loop
        gets its turn well within a tick. True if there may be more to read.
        """
        until, has_waited = self.now() + TICK_SECONDS / 2, False
        while not learner.finished and (channels := learner.awaited()):
            awaited, has_waited = set(map(_site_of, channels)), True
            packets, now = self._sockets.receive(awaited), self.now()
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
        return has_more
