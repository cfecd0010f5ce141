"""Describes an experiment for those who answer for it: a client, and OpenFeature."""

from msgspec import Raw

from meshbandit._api.calls import Listing, ServedInstead
from meshbandit._site.core import TrackedExperiment


def listing_of(experiment: TrackedExperiment) -> Listing:
    config, tracker = experiment.config, experiment.tracker
    segments = config.launch.segments if config.launch else ()
    return Listing(
        config.number,
        config.arms,
        values=[Raw(each) for each in config.arm_values],
        attributes=config.launch.attributes if config.launch else [],
        control=config.control,
        stopped=sorted(tracker.sampler.retired),
        is_paused=config.rollout.is_paused and config.serve is None,
        serving=config.serve,
        exceptions=[
            ServedInstead(arm)
            if place is None
            else ServedInstead(arm, segments[place].attribute, segments[place].value)
            for place, arm in tracker.exceptions
        ],
        winner=tracker.sampler.winner,
        run=experiment.mesh.run,
    )
