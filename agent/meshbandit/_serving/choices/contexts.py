"""Reads a request's context. Whatever is in it, the request is answered."""

from math import nan

from meshbandit._base import Context, covariate_value, segment_value
from meshbandit._config import Launch
from meshbandit._serving.sampler import Profile


class ContextReader:
    """Finds a launch's covariates and segments. Attributes are numbered as in the launch.

    >>> from meshbandit._config import Metric, Scale, Segment
    >>> segments = Segment("device", "phone"), Segment("device", "desktop")
    >>> reader = ContextReader(Launch((Metric.of_reward(Scale()),), None, ("spend",), segments))
    >>> reader.read({"device": "desktop", "spend": "a lot"})
    Profile(segments=(1,), covariates=(nan,), odd=(0,), shifts=())
    """

    def __init__(self, launch: Launch) -> None:
        self._covariates = launch.covariates
        self._segments: dict[tuple[int, str], dict[str, int]] = {}
        for place, segment in enumerate(launch.segments):
            attribute = launch.attributes.index(segment.attribute), segment.attribute
            self._segments.setdefault(attribute, {})[segment.value] = place

    def read(self, context: Context | None) -> Profile:
        context, segments = context or {}, []
        covariates = [covariate_value(context.get(name)) for name in self._covariates]
        odd = [place for place, value in enumerate(covariates) if value is nan]
        for (place, name), known in self._segments.items():
            if (segment := known.get(segment_value(context.get(name)))) is not None:
                segments.append(segment)
            elif place not in odd:
                odd.append(place)
        return Profile((*segments,), (*covariates,), (*odd,))
