"""The runtime of one agent: it connects the pure member to sockets, a timer and a disk."""

import asyncio
import json
import secrets
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TextIO

from meshbandit._base import MeshbanditError, RunError, blame
from meshbandit._core import Record, SiteCore, read_record
from meshbandit._learning import TICK_SECONDS, Node
from meshbandit._protocol import Contact, Directive, Released
from meshbandit._runtime.listening import listen
from meshbandit._runtime.options import AgentOptions
from meshbandit._runtime.plugins import find_policy
from meshbandit._runtime.watch import Watch
from meshbandit._state import Stored
from meshbandit._storage import Journal
from meshbandit._system import Throttle
from meshbandit._system import now as clock
from meshbandit._transport import DEFAULT_PORT, KeyPair, PeerSockets, Uplink, new_context, parse

_GOODBYE_MS = 500


class Agent:
    """Use as ``async with``. ``ended`` then resolves when the run is over for this agent."""

    member: SiteCore

    def __init__(self, options: AgentOptions) -> None:
        self.options = options
        self.lock = threading.RLock()  # Live choices may come from any thread.
        self.admitted = asyncio.Event()
        self.on_progress: Callable[[], None] | None = None  # When the learner may have moved.
        self._hub = parse(options.join, "--join", DEFAULT_PORT)
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Released] = self._loop.create_future()
        self.failure: MeshbanditError | None = None
        self._throttle = Throttle(f"{options.site}: " if options.site else "")
        self._resources = ExitStack()
        self._journal: Journal | None = None
        self._trace: TextIO | None = None
        self._is_running = self._is_scheduled = False

    async def __aenter__(self) -> "Agent":
        try:
            async with asyncio.timeout(self.options.join_timeout or None):
                await self._open()
        except BaseException as error:
            self._resources.close()
            if isinstance(error, TimeoutError):
                raise self._no_coordinator() from None
            raise
        return self

    async def _open(self) -> None:
        options, resources, stored = self.options, self._resources, Stored()
        if options.state is not None:
            self._journal = Journal(options.state, "agent", durable=options.durable)
            resources.callback(self._journal.close)
            stored = self._journal.stored
        earlier = read_record(stored, options.site, options.feed, options.state)
        keys = KeyPair.of(earlier.secret if earlier else secrets.token_bytes(32))
        context = new_context()
        resources.callback(context.term)
        self._mesh = PeerSockets(
            context, keys, self._pump, self._throttle, listens=not options.outbound_only
        )
        resources.callback(self._mesh.close)
        address = route_target = None
        if self._mesh.listener is not None:
            advertised, route_target = await listen(
                self._mesh.listener, options, self._hub, earlier
            )
            address = str(advertised)
        contact = Contact(keys.public, address, earlier.contact.incarnation + 1 if earlier else 0)
        record = earlier or Record(keys.secret, contact, options.feed)
        record.contact, record.feed, record.site = (
            contact,
            options.feed,
            options.site or record.site,
        )
        identity = keys.derive(b"identity")
        self.member = SiteCore(
            record,
            identity,
            options.supply,
            stored,
            clock(),
            traces=options.trace,
            find_policy=find_policy,
        )
        self._watch = Watch(self.member, self._mesh, self._throttle, route_target)
        self._uplink = Uplink(context, self._hub, options.token, b"a" + identity, self._on_uplink)
        resources.callback(self._uplink.close, _GOODBYE_MS)
        self._is_running = True
        self._timer = self._loop.call_soon(self._tick)
        resources.callback(lambda: self._timer.cancel())

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self.lock:
            self._is_running = False
            member, cause = self.member, self.failure or error
            # With a journal this agent may be back, so the coordinator is not told that it left.
            reason = str(cause) if isinstance(cause, MeshbanditError) else "it was stopped"
            is_final = self._journal is None or member.node is None
            is_stored = self._journal is None or self.failure is None or member.node is None
            if is_stored and member.released is None:
                with suppress(Exception):  # A broken policy must not hide the first error.
                    self._uplink.send(member.status(clock(), reason if is_final else None), clock())
            self._resources.close()
        if self.ended.done() and not self.ended.cancelled():
            self.ended.exception()  # Whoever cares has seen it; asyncio need not log it.

    def store(self) -> None:
        """Journal all that has changed. Call it with the lock held."""
        if self._journal is not None and (changes := self.member.changes()):
            self._journal.save(changes)

    def commit(self) -> None:
        """Store a live choice or reward before its caller hears of it. Any thread, lock held."""
        if self.failure is not None:
            raise RunError(f"the agent has failed: {self.failure}")
        try:
            self.store()
        except RunError as error:
            self.failure = error
            self._loop.call_soon_threadsafe(self.fail, error)
            raise
        tracker = self.member.tracker
        if tracker and tracker.sampler.is_ready and not self._is_scheduled and self._is_running:
            self._is_scheduled = True
            self._loop.call_soon_threadsafe(self._pump)

    def fail(self, error: Exception) -> None:
        self._is_running = False
        if not self.ended.done():
            self.failure = error if isinstance(error, MeshbanditError) else blame(error)
            self.ended.set_exception(self.failure)

    def _pump(self, event: Callable[[float], None] | None = None) -> None:
        """The one path that every event takes: read, learn, store, and only then send."""
        with self.lock:
            self._is_scheduled = False
            if not self._is_running or self.failure is not None:
                return
            member, now = self.member, clock()
            try:
                packets = []
                if member.node is not None:
                    packets = self._mesh.receive()
                    for site, data in packets:
                        member.node.receive(site, data, now)
                if event is not None:
                    event(now)
                if member.advance(now):
                    self._is_scheduled = True
                    self._loop.call_soon(self._pump)
                self.store()
                if member.node is not None:
                    self._send(member.node, now)
                if event is not None or member.is_finished:
                    self._follow_up(now)
                if self.on_progress is not None:
                    self.on_progress()
                elif self.options.owns_loop and packets and member.node is not None:
                    self._stay(member.node, now)
            except Exception as error:
                self.fail(error)

    def _stay(self, node: Node, now: float) -> None:
        """While messages keep coming, wait for them on the socket, and not in the event loop.

        A turn of the loop for each message would cost more than the whole algorithm. The steps and
        their order are those of ``_pump``, and the loop gets its turn well within a tick.
        """
        mesh, learner, until = self._mesh, node.learner, now + TICK_SECONDS / 2
        if mesh.listener is None or self.member.tracker is not None:
            return
        while now < until and not learner.finished and not self._is_scheduled:
            expected = len(learner.awaited()) or 1
            packets = mesh.receive(expected)
            now = clock()
            for site, data in packets:
                node.receive(site, data, now)
            self._is_scheduled = self.member.advance(now) or len(packets) < expected
            self.store()
            self._send(node, now)
        self._is_scheduled = True
        self._loop.call_soon(self._pump)

    def _send(self, node: Node, now: float) -> None:
        if node.contacts_changed:
            node.contacts_changed = False
            self._mesh.update(node.contacts, now)
        for site, data in node.packets():
            self._mesh.send(site, data)
        while node.complaints:
            site, reason = node.complaints.pop()
            text = f"refused a message from {node.config.sites[site]}: {reason}"
            self._throttle.warn((site, reason[:9]), text)
        if node.traced:
            self._write_trace(node)

    def _write_trace(self, node: Node) -> None:
        if self._trace is None:
            self.options.out.mkdir(parents=True, exist_ok=True)
            path = self.options.out / f"trace-{node.assignment.site}.jsonl"
            self._trace = self._resources.enter_context(path.open("a", encoding="utf-8"))
        self._trace.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in node.traced)
        self._trace.flush()
        node.traced.clear()

    def _follow_up(self, now: float) -> None:
        member = self.member
        if member.released is not None:
            if self._journal is not None:
                self._journal.clear()
                self._journal = None
            self._is_running = False
            self._uplink.send(member.status(now, "it was released"), now)
            self.ended.set_result(member.released)
            return
        if member.is_admitted:
            self.admitted.set()
        if (status := member.due_status(now)) is not None:
            self._uplink.send(status, now)

    def _on_uplink(self, event: Directive | MeshbanditError | None) -> None:
        if event is None:
            self._pump(self.member.hurry)
        elif not isinstance(event, MeshbanditError):
            self._pump(lambda now: self.member.direct(event, now))
        elif self.member.node is None:
            self.fail(event)
        else:  # Learning needs no coordinator, and the right one may yet come back.
            self._throttle.warn("coordinator", str(event))

    def _tick(self) -> None:
        self._timer = self._loop.call_later(TICK_SECONDS, self._tick)
        self._pump(self._on_tick)

    def _on_tick(self, now: float) -> None:
        member, node = self.member, self.member.node
        member.tick(now)
        unanswered_seconds = now - member.answered_at
        if not member.is_bound and 0 < self.options.join_timeout < unanswered_seconds:
            raise self._no_coordinator()
        if unanswered_seconds > 10 and (
            node is None or (member.is_finished and not member.record.acknowledged)
        ):
            self._throttle.warn("coordinator", f"waiting for the coordinator at {self._hub}")
        if node is not None and not node.learner.finished:
            self._watch.tick(node, now)

    def _no_coordinator(self) -> RunError:
        return RunError(
            f"no answer from a coordinator at {self._hub} in {self.options.join_timeout:g} s;"
            " check the address, or raise --join-timeout"
        )
