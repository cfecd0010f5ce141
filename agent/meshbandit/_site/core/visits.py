"""What an application's calls do across a site's experiments: tickets, rollouts and events."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count

from msgspec import Struct

from meshbandit._base import Context, Stub, Tickets, UnknownChoiceError
from meshbandit._config import REWARD, MeshConfig, bucket_of, is_in
from meshbandit._serving import digest_of, experiment_of
from meshbandit._site.core.resources import SiteResources
from meshbandit._site.core.tracked import TrackedExperiment

_MOST_NAMES, _OTHER_NAMES = 64, "(other)"
_AWAY = "away-"  # Begins the id of a choice that another site made. The rest has its stub.


class Visit(Struct, frozen=True, gc=False):
    """The answer to one request."""

    id: str
    arm: int
    probability: float | None
    counted: bool
    is_repeat: bool = False
    ticket: str | None = None


class Visits:
    """Its counts are of the time since the agent started. The trackers keep all else."""

    def __init__(self, tracked: Mapping[int, TrackedExperiment], resources: SiteResources) -> None:
        self._tracked, self._resources = tracked, resources
        self.running: list[TrackedExperiment] = []
        self.unmatched, self.ignored_tickets = Counter[str](), Counter[str]()
        self._keyless = count()

    def reconfigure(self, mesh: MeshConfig, running: list[TrackedExperiment]) -> None:
        self.running, self._run = running, mesh.run
        self._tickets = Tickets(mesh.ticket_secret, mesh.run) if mesh.ticket_secret else None
        self._ended = {each.number for each in mesh.experiments if each.state != "running"}

    def choose(
        self,
        experiment: TrackedExperiment,
        now: float,
        key: str | None = None,
        among: Collection[int] | None = None,
        context: Context | None = None,
        ticket: str | None = None,
    ) -> Visit:
        config, tracker = experiment.config, experiment.tracker
        if key is None and not (ticket or experiment.is_limited):
            chosen = tracker.choose(now, None, among, experiment.estimates, context)
            pick = chosen.pick
            return Visit(tracker.id_of(chosen), pick.arm, pick.probability, pick.counted)
        tickets, home = self._tickets, self._resources.site()
        stubs = self._stubs(key, ticket, is_private=config.private) if ticket else {}
        stub = self._stub(experiment, stubs, now) if stubs else None
        visit: tuple[str, int, float | None, bool, bool]
        if experiment.is_limited and self._is_held_out(experiment, now, key, stubs):
            arm = tracker.arm_for(None, True, among, experiment.estimates)
            experiment.held_out += 1
            visit, newer = (tracker.passing_id(), arm, 1.0, False, False), stub
        elif stub is not None and self._is_away(experiment, stub):
            arm = tracker.arm_for(stub, self._is_in_window(stub, now), among, experiment.estimates)
            served = stub if arm == stub.shown else stub._replace(shown=arm)
            packed = stubs[config.number] if served is stub else served.pack()
            is_own, id = arm == stub.arm, f"{_AWAY}{config.number}-{packed.hex()}"
            probability = (stub.probability or None) if is_own else 1.0
            visit = id, arm, probability, is_own and stub.probability > 0, True
            newer = served if among is None else stub
        else:
            serial, shown = tracker.serial, None if stub is None else stub.shown
            chosen = tracker.choose(now, key, among, experiment.estimates, context, shown)
            pick, newer = chosen.pick, stub
            visit = (
                tracker.id_of(chosen),
                pick.arm,
                pick.probability,
                pick.counted,
                chosen.serial < serial,
            )
            is_as_stub = stub is not None and (stub.serial, stub.shown) == (chosen.serial, pick.arm)
            if key is not None and home is not None and not is_as_stub:
                newer = tracker.stub_of(chosen, key, home, pick.arm if among is None else shown)
        if key is not None and visit[-1]:
            experiment.shared_keys.add(key)
        elif key is not None:
            experiment.shared_keys.requests += 1
        if key is None or tickets is None or config.private:
            return Visit(*visit, ticket)
        if newer is not stub or not stubs or not self._ended.isdisjoint(stubs):
            stubs = {number: each for number, each in stubs.items() if number not in self._ended}
            if newer is not None and tracker.closed is None:
                stubs[config.number] = newer.pack()
            ticket = tickets.write(key, stubs)
        return Visit(*visit, ticket)

    def track(
        self,
        key: str,
        event: str,
        value: float,
        id: str | None,
        now: float,
        ticket: str | None = None,
    ) -> dict[int, bool]:
        """By experiment that holds the key, whether it has taken the event.

        If one must refuse it, none has taken it. An event for a visitor who is in no experiment is
        ordinary, and is only counted.
        """
        digest = _digest(event, id)
        stubs, here, away = self._stubs(key, ticket) if ticket else {}, [], []
        for experiment in self.running:
            outcomes = experiment.tracker.outcomes
            if not outcomes.takes(event):
                continue
            if (stub := self._stub(experiment, stubs, now)) and self._is_away(experiment, stub):
                outcomes.check(event, value)
                away.append((experiment.tracker, stub))
            elif (own := outcomes.holder_of(key, value, digest)) is not None:
                here.append((experiment.tracker, own))
        if not (here or away):
            has_room = event in self.unmatched or len(self.unmatched) < _MOST_NAMES
            self.unmatched[event if has_room else _OTHER_NAMES] += 1
        taken = {
            each.number: each.outcomes.track(own, event, value, digest, now) for each, own in here
        }
        for tracker, stub in away:
            taken[tracker.number] = tracker.outcomes.forward(stub, event, value, digest)
        return taken

    def experiment_of(self, id: str) -> TrackedExperiment:
        try:
            return self._tracked[experiment_of(id.rpartition("-")[0])]
        except (AttributeError, TypeError, ValueError, KeyError):
            raise _unknown(id) from None

    def reward_id(
        self,
        experiment: TrackedExperiment,
        id: str,
        value: float,
        now: float,
        event_id: str | None = None,
    ) -> bool:
        digest = b"" if event_id is None else _digest(REWARD, event_id)
        if not id.startswith(_AWAY):
            return experiment.tracker.reward_id(id, value, now, digest)
        try:
            stub = Stub.unpack(bytes.fromhex(id.rpartition("-")[2]))
        except ValueError:
            raise _unknown(id) from None
        if experiment.config.private or stub.home >= len(experiment.mesh.sites):
            raise _unknown(id)
        return experiment.tracker.outcomes.forward(stub, REWARD, value, digest)

    def reward_key(
        self,
        experiment: TrackedExperiment,
        key: str,
        value: float,
        now: float,
        ticket: str | None,
        event_id: str | None = None,
    ) -> bool:
        digest = _digest(REWARD, event_id)
        stubs = self._stubs(key, ticket, is_private=experiment.config.private) if ticket else {}
        if (stub := self._stub(experiment, stubs, now)) and self._is_away(experiment, stub):
            return experiment.tracker.outcomes.forward(stub, REWARD, value, digest)
        return experiment.tracker.reward_key(key, value, now, digest)

    def _stubs(self, key: str | None, ticket: str, *, is_private: bool = False) -> dict[int, bytes]:
        """A ticket that cannot be used is counted, and the visitor is then one who has none."""
        if key is None or self._tickets is None or is_private:
            self.ignored_tickets["refused"] += 1
            return {}
        stubs = self._tickets.read(key, ticket)
        if isinstance(stubs, str):
            self.ignored_tickets[stubs] += 1
            return {}
        return stubs

    def _stub(
        self, experiment: TrackedExperiment, stubs: Mapping[int, bytes], now: float
    ) -> Stub | None:
        """None too once its home would have forgotten the key."""
        packed, tracker = stubs.get(experiment.config.number), experiment.tracker
        if packed is None or tracker.closed is not None or experiment.config.private:
            return None
        try:
            stub = Stub.unpack(packed)
        except ValueError:  # A site has signed it, as even one that was removed can.
            self.ignored_tickets["forged"] += 1
            return None
        if self._age(stub, now) >= max(tracker.windows.key_seconds, tracker.window_seconds + 1):
            self.ignored_tickets["stale"] += 1
            return None
        return stub

    def _is_away(self, experiment: TrackedExperiment, stub: Stub) -> bool:
        return stub.home != self._resources.site() or not experiment.tracker.outcomes.is_own(stub)

    def _age(self, stub: Stub, now: float) -> float:
        """By two hosts' clocks. It only decides what is served, and never what is counted."""
        return self._resources.time_of_day(now) - stub.time

    def _is_in_window(self, stub: Stub, now: float) -> bool:
        """A stub's time was rounded down."""
        return self._age(stub, now) < self._tracked[stub.experiment].tracker.window_seconds + 1

    def _is_held_out(
        self, experiment: TrackedExperiment, now: float, key: str | None, stubs: Mapping[int, bytes]
    ) -> bool:
        """A lower exposure cuts no window: a key keeps its choice until that has passed."""
        config, tracker = experiment.config, experiment.tracker
        if tracker.closed is not None or config.rollout.is_paused:
            return tracker.closed is None
        key = f"{tracker.tag} {now} {next(self._keyless)}" if key is None else key
        salt = f"experiment {config.number}" if config.layer is None else f"layer {config.layer}"
        bucket = bucket_of(key, f"{self._run} {salt}")

        def lingers_in(other: TrackedExperiment) -> bool:
            if not is_in(bucket, other.config.rollout.former):
                return False
            stub = self._stub(other, stubs, now)
            return self._is_in_window(stub, now) if stub else other.tracker.is_in_window(key, now)

        if is_in(bucket, config.rollout.former):
            return not lingers_in(experiment)
        if config.number in stubs:  # Its home may have heard of a higher exposure sooner.
            return False
        if not is_in(bucket, config.rollout.slices):
            return True
        layer = (each for each in self.running if each.config.layer == config.layer)
        return config.layer is not None and any(map(lingers_in, layer))


def _digest(event: str, id: str | None) -> bytes:
    return b"" if id is None else digest_of(f"{event}\n{id}")


def _unknown(id: str) -> UnknownChoiceError:
    return UnknownChoiceError(f"this agent made no choice with the id {id!r:.80}")
