"""An OpenFeature provider whose ``track`` works. It needs the extra ``openfeature``."""

import asyncio
from typing import TYPE_CHECKING, Any

from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode
from openfeature.flag_evaluation import FlagResolutionDetails, Reason
from openfeature.provider import AbstractProvider, Metadata
from openfeature.track import TrackingEventDetails

from meshbandit._api.calls import FlagType, metadata_of, mismatch, reason_for, ticket_in
from meshbandit._api.client import Client, is_local
from meshbandit._base import InputError, MeshbanditError, UnknownExperimentError
from meshbandit._base.system import Throttle

if TYPE_CHECKING:
    from meshbandit._api.python import LiveAgent

__all__ = ["Provider"]

_Details = FlagResolutionDetails[Any]


def _resolvers(wanted: FlagType) -> tuple[Any, Any]:
    """The SDK's two methods for one type of flag."""

    def resolve(
        self: "Provider",
        flag_key: str,
        default_value: Any,
        evaluation_context: EvaluationContext | None = None,
    ) -> _Details:
        return self._resolve(wanted, flag_key, default_value, evaluation_context)

    async def resolve_async(self: "Provider", *arguments: Any, **keywords: Any) -> _Details:
        if isinstance(self._source, Client):  # It waits for the network, as an agent never does.
            return await asyncio.to_thread(resolve, self, *arguments, **keywords)
        return resolve(self, *arguments, **keywords)

    return resolve, resolve_async


class Provider(AbstractProvider):
    """Each experiment of an agent or a client is a flag. Closing that is left to its owner.

    The context's targeting key is the key, and its attributes ``ticket`` and ``among`` are those of
    ``choose``. A flag that is asked for as the wrong type makes no choice.
    """

    def __init__(self, source: "LiveAgent | Client") -> None:
        if not hasattr(source, "_listing"):
            raise InputError(f"a Provider needs a LiveAgent or a Client, not {source!r:.60}")
        super().__init__()
        self._source, self._throttle = source, Throttle()

    def get_metadata(self) -> Metadata:
        return Metadata("meshbandit")

    resolve_boolean_details, resolve_boolean_details_async = _resolvers("boolean")
    resolve_string_details, resolve_string_details_async = _resolvers("string")
    resolve_integer_details, resolve_integer_details_async = _resolvers("integer")
    resolve_float_details, resolve_float_details_async = _resolvers("float")
    resolve_object_details, resolve_object_details_async = _resolvers("object")

    def _resolve(
        self, wanted: FlagType, flag: str, default: Any, context: EvaluationContext | None
    ) -> _Details:
        key, attributes = _parts(context)
        among, ticket = attributes.get("among"), ticket_in(attributes)

        def failure(code: ErrorCode, text: str) -> _Details:
            self._throttle.warn(code, f"the flag {flag!r:.80} gave its default: {text}")
            metadata = {} if ticket is None else {"ticket": ticket}
            return FlagResolutionDetails(default, code, text, Reason.ERROR, None, metadata)

        if not key:  # Flags are evaluated many times for one visitor, and each time would count.
            return failure(ErrorCode.TARGETING_KEY_MISSING, "the context needs a targeting key")
        try:
            listing = self._source._listing(flag)
            if text := mismatch(flag, listing, wanted):
                return failure(ErrorCode.TYPE_MISMATCH, text)
            choice = self._source.choose(
                key, experiment=flag, among=among, context=attributes, ticket=ticket
            )
            if choice.arm not in listing.arms:
                listing = self._source._listing(flag, choice.arm)
        except UnknownExperimentError as error:
            return failure(ErrorCode.FLAG_NOT_FOUND, str(error))
        except InputError as error:
            return failure(ErrorCode.INVALID_CONTEXT, str(error))
        except MeshbanditError as error:
            return failure(ErrorCode.GENERAL, str(error))
        value = listing.value_of(choice.arm)
        return FlagResolutionDetails(
            float(value) if wanted == "float" else value,
            reason=Reason.STALE if is_local(choice) else Reason(reason_for(choice)),
            variant=choice.arm,
            flag_metadata=metadata_of(choice),
        )

    def track(
        self,
        tracking_event_name: str,
        evaluation_context: EvaluationContext | None = None,
        tracking_event_details: TrackingEventDetails | None = None,
    ) -> None:
        """The details' attribute ``id`` is the event's. An error is logged, and not raised."""
        key, attributes = _parts(evaluation_context)
        details = tracking_event_details or TrackingEventDetails()
        id: Any = details.attributes.get("id")
        try:
            self._source.track(
                key,
                tracking_event_name,
                1.0 if details.value is None else details.value,
                id=str(id) if type(id) is int else id,
                ticket=ticket_in(attributes),
            )
        except MeshbanditError as error:
            self._throttle.warn("track", f"dropped an event {tracking_event_name!r:.80}: {error}")


def _parts(context: EvaluationContext | None) -> tuple[Any, Any]:
    """The key and the attributes. The agent or the client checks their types."""
    return (None, {}) if context is None else (context.targeting_key, context.attributes)
