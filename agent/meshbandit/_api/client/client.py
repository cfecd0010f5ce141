"""What an application holds of a sidecar. Its calls are those of a ``LiveAgent``."""

import os
import secrets
import weakref
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import isfinite
from typing import Any, Self

import msgspec

from meshbandit._api.calls import (
    Choice,
    Listing,
    arm_names,
    arm_numbers,
    check_context,
    check_key,
    checked_event,
    find_experiment,
    number_of,
)
from meshbandit._api.client.backlog import Report
from meshbandit._api.client.connections import AwayError, Connections
from meshbandit._api.client.session import CLOSING_SECONDS, TOKEN_VARIABLE, Session
from meshbandit._base import (
    RETRY_MARK,
    Context,
    InputError,
    OutOfRangeError,
    RunError,
    UnknownChoiceError,
    UnknownExperimentError,
    arms_in,
    covariate_value,
    limits,
)

_LOCAL = "local."  # Begins the id of a choice that no agent has made.
_Visitor = tuple[str, str | None, str | None]  # A key, an experiment and a ticket.


class Client:
    """Talks to ``meshbandit agent --http``. Share one among all threads, and fork at will.

    No call takes longer than ``timeout`` seconds. While the sidecar is away, ``choose`` gives the
    ticket's arm or else the control, and up to ``max_held`` events and rewards are held for later.
    ``controls`` has an arm for each experiment, for a process that has never reached the sidecar.
    Without ``token``, that in MESHBANDIT_HTTP_TOKEN is sent.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        timeout: float = 1.0,
        max_held: int = 10_000,
        controls: Mapping[str, str] | None = None,
    ) -> None:
        if not 0 < number_of(timeout, "timeout") <= 3_600:
            raise InputError(f"timeout must be above 0 and at most 3,600 seconds, not {timeout!r}")
        if not (isinstance(max_held, int) and max_held >= 0):
            raise InputError(f"max_held must be a whole number from 0, not {max_held!r:.40}")
        try:
            self._controls = msgspec.convert(controls or {}, dict[str, str])
        except msgspec.ValidationError:
            raise InputError("controls must be a dict of experiments' names and arms") from None
        token = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
        session = self._session = Session(Connections(url, token), float(timeout), max_held)
        weakref.finalize(self, setattr, session, "is_orphaned", True)
        session.begin_call()
        session.has_tried.wait(session.timeout)

    def __repr__(self) -> str:
        return f"Client({self._session.connections.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @property
    def held(self) -> int:
        """How many events and rewards wait in this process for the sidecar."""
        return self._session.backlog.size

    @property
    def dropped(self) -> dict[str, int]:
        """By name, how many events this process has given up. Rewards are under ``reward``."""
        return self._session.backlog.dropped

    def close(self, seconds: float = CLOSING_SECONDS) -> None:
        """Wait this long at most for what is held to be sent. Python's exit does so too."""
        self._session.close(seconds)

    def choose(
        self,
        key: str | None = None,
        *,
        experiment: str | None = None,
        among: Iterable[str] | None = None,
        context: Context | None = None,
        ticket: str | None = None,
    ) -> Choice:
        """The arm to use now, as from ``LiveAgent.choose``.

        One that the client gives by itself is not ``counted``, and has the ticket that was passed.
        """
        check_context(context)
        if key is not None:
            check_key(key)
        session, names, context = self._session, arm_names(among), context or {}
        deadline = session.begin_call()
        known = self._known(experiment)
        if names and not all(map(_is_text, names)):
            arm_numbers(names, known.arms if known else [])  # Raises.
        body = _encode(
            key=key,
            experiment=experiment,
            among=names,
            context=_plain(context, known.attributes if known else context) or None,
            ticket=_fit(ticket),
        )
        try:
            if key is not None:
                session.catch_up(key, deadline)
            return session.ask("/choose", body, Choice, deadline)
        except AwayError as error:
            known = self._known(experiment) or self._stand_in(experiment, names, error)
        own = arms_in(_fit(ticket), key, known.run).get(known.number) if key else None
        arm = known.safe_arm(own, arm_numbers(names, known.arms), context)
        id = _local_id(None if key is None else (key, experiment, _fit(ticket)))
        return Choice(id, known.arms[arm], is_repeat=arm == own, ticket=ticket)

    def reward(self, id: str, value: float, *, event_id: str | None = None) -> bool:
        """Report a choice's outcome. True also if it is held."""
        value, event_id = _finite(value), _id_for(event_id)
        if not (isinstance(id, str) and id.isascii() and 0 < len(id) < limits.HTTP_BODY_BYTES / 2):
            raise UnknownChoiceError(f"this agent made no choice with the id {id!r:.80}")
        if not id.startswith(_LOCAL):
            return self._report(id, "reward", "/reward", id=id, value=value, event_id=event_id)
        if visitor := _visitor_in(id):
            key, experiment, ticket = visitor
            with suppress(UnknownChoiceError):  # The visitor was new, and is not counted.
                return self.reward_key(
                    key, value, experiment=experiment, ticket=ticket, event_id=event_id
                )
        return False

    def reward_key(
        self,
        key: str,
        value: float,
        *,
        experiment: str | None = None,
        ticket: str | None = None,
        event_id: str | None = None,
    ) -> bool:
        """``reward``, for the choice that this key was last shown."""
        check_key(key)
        fields = {"key": key, "value": _finite(value), "experiment": _checked_name(experiment)}
        return self._report(
            key, "reward", "/reward", **fields, ticket=_fit(ticket), event_id=_id_for(event_id)
        )

    def track(
        self,
        key: str,
        event: str,
        value: float = 1.0,
        *,
        id: str | None = None,
        ticket: str | None = None,
    ) -> bool:
        """Report something that a visitor did. True if it was counted, or is held."""
        fields = {"key": key, "event": event, "value": checked_event(key, event, value, id)}
        return self._report(key, event, "/track", **fields, id=_id_for(id), ticket=_fit(ticket))

    def _report(self, owner: str, name: str, path: str, **fields: object) -> bool:
        deadline = self._session.begin_call()
        return self._session.report(Report(owner, name, path, _encode(**fields)), deadline)

    def _known(self, experiment: str | None) -> Listing | None:
        catalog, name = self._session.catalog, _checked_name(experiment)
        with suppress(UnknownExperimentError):
            return None if catalog is None else find_experiment(name, catalog.experiments)
        return None

    def _stand_in(
        self, experiment: str | None, among: list[str] | None, error: AwayError
    ) -> Listing:
        """For an experiment that the sidecar has never told of."""
        with suppress(UnknownExperimentError):
            arms = [find_experiment(experiment, self._controls), *(among or ())]
            return Listing(-1, arms, control=0)
        raise RunError(
            f"the sidecar at {self._session.connections.url} is away ({error}), and has never told"
            f" this client of the experiment {experiment or 'default'!r:.80}. For such a time, give"
            " the client its control in controls="
        )

    def _listing(self, experiment: str, arm: str | None = None) -> Listing:
        """What is known of an experiment. The sidecar is asked if it, or this arm, is new."""
        deadline, known = self._session.begin_call(), self._known(experiment)
        if known is not None and (arm is None or arm in known.arms):
            return known
        try:
            self._session.refresh(deadline)
        except AwayError as error:
            raise RunError(f"{self._session.connections.url} is away: {error}") from None
        assert self._session.catalog is not None
        return find_experiment(experiment, self._session.catalog.experiments)


def is_local(choice: Choice) -> bool:
    """Whether a client gave it by itself."""
    return choice.id.startswith(_LOCAL)


def _local_id(visitor: _Visitor | None) -> str:
    """It names the visitor, so that any process can pass its reward on to the visitor's choice."""
    data = msgspec.json.encode([secrets.token_hex(8)] if visitor is None else visitor)
    return _LOCAL + urlsafe_b64encode(data).decode().rstrip("=")


def _visitor_in(id: str) -> _Visitor | None:
    try:
        data = urlsafe_b64decode(id.removeprefix(_LOCAL) + "==")
        return msgspec.json.decode(data, type=_Visitor)
    except (ValueError, msgspec.DecodeError):
        return None


def _id_for(given: str | None) -> str:
    """Even an event's first try needs an id, since the sidecar may die before it answers."""
    if given is None:
        return secrets.token_hex(12) + RETRY_MARK
    check_key(given, "an event's id")
    return given


def _encode(**fields: object) -> bytes:
    given = {name: value for name, value in fields.items() if value is not None}
    return msgspec.json.encode(given, enc_hook=str.__str__)  # The hook is for kinds of str.


def _is_text(value: object, most: int = limits.KEY_CHARACTERS) -> bool:
    """Whether it is short, and has no half of a character, which JSON cannot hold."""
    if not isinstance(value, str) or len(value) > most:
        return False
    return value.isascii() or not any("\ud800" <= each <= "\udfff" for each in value)


def _checked_name(experiment: str | None) -> str | None:
    if experiment is not None and not _is_text(experiment, 4 * limits.NAME_CHARACTERS):
        raise UnknownExperimentError(f"there is no experiment {experiment!r:.80}")
    return experiment


def _fit(ticket: str | None) -> str | None:
    """A ticket never fails a request, so what cannot be one is left out."""
    return ticket if _is_text(ticket, 4_096) else None


def _finite(reward: float) -> float:
    if not isfinite(value := number_of(reward)):
        raise OutOfRangeError(f"the reward {value!r} is outside the range")
    return value


def _plain(context: Context, names: Iterable[str]) -> dict[str, Any]:
    """These attributes as an agent would read them. Whatever is there, the request is answered."""
    plain, room = {}, limits.HTTP_BODY_BYTES // 2
    for name in filter(_is_text, names):
        value = context.get(name)
        if not (isinstance(value, bool) or _is_text(value)):
            value = covariate_value(value)
        if value == value and (room := room - len(_encode(name=name, value=value))) > 0:
            plain[name] = value
    return plain
