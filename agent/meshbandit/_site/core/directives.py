"""Whether the parts of a coordinator's message agree with each other, and with what a site knows.

The schema checks each field alone. A site's learners rely on more, such as that the site to which
they report is a neighbour, so a message that fails here is dropped before it changes anything.
"""

from collections.abc import Callable

from meshbandit._base import limits, position_of
from meshbandit._config import ExperimentConfig, MeshConfig, PolicySettings, has_passed, revision_in
from meshbandit._mesh.messages import Assigned, Assignment
from meshbandit._policies import Description
from meshbandit._site.core.records import SiteRecord


def can_succeed(mesh: MeshConfig, known: MeshConfig | None) -> bool:
    """Whether a configuration is sound, and could follow the known one: lists only ever grow."""
    later = {each.number: each for each in mesh.experiments}
    names = {each.name for each in mesh.experiments}
    if not len(later) == len(names) == len(mesh.experiments):
        return False
    if not all(_is_sound(each, mesh) for each in mesh.experiments):
        return False
    if known is None or known.run != mesh.run or known.revision > mesh.revision:
        return True
    return (
        mesh.is_live == known.is_live
        and has_passed(mesh.history, mesh.revision, revision_in(known.history, known.revision))
        and mesh.sites[: len(known.sites)] == known.sites
        and all(_continues(later.get(each.number), each) for each in known.experiments)
    )


def _is_sound(config: ExperimentConfig, mesh: MeshConfig) -> bool:
    return (
        (config.horizon is None) == mesh.is_live
        and len(config.relative_weights) in (0, len(mesh.sites))
        and len(set(config.retired)) == len(config.retired) < len(config.arms)
    )


def _continues(later: ExperimentConfig | None, earlier: ExperimentConfig) -> bool:
    return (
        later is not None
        and later.arms[: len(earlier.arms)] == earlier.arms
        and _fixed_settings(later) == _fixed_settings(earlier)
    )


def _fixed_settings(config: ExperimentConfig) -> tuple[object, ...]:
    """Those without which what a site has stored would mean something else."""
    policy = config.policy
    measured = config.draw, config.scale, config.launch
    return policy.name, policy.sigma, *measured, config.horizon, config.private


def fits(
    assigned: Assigned,
    known: MeshConfig,
    record: SiteRecord,
    find_policy: Callable[[PolicySettings], Description],
) -> bool:
    """Whether this site can take the place that it is given."""
    mesh, site = assigned.mesh or known, assigned.site
    places = ((assigned.assignments.get(each.number), each) for each in mesh.experiments)
    return (
        mesh.run == known.run
        and mesh.revision >= known.revision
        and (assigned.mesh is None or can_succeed(mesh, known))
        and max(site, *assigned.contacts, 0) < len(mesh.sites)
        and site not in assigned.contacts
        and record.site in (None, site)
        and (record.name is None or position_of(record.name, mesh.sites) == site)
        and all(_is_linked(each, assigned, mesh) for each in assigned.assignments.values())
        and all(_suits(place, each, find_policy(each.policy)) for place, each in places if place)
    )


def _suits(place: Assignment, config: ExperimentConfig, policy: Description) -> bool:
    has_weights = bool(place.weights) or not policy.needs.mixing
    return has_weights and place.start_slot <= (config.horizon or limits.HORIZON)


def _is_linked(place: Assignment, assigned: Assigned, mesh: MeshConfig) -> bool:
    receivers, senders = set(place.sends_to), set(place.hears_from)
    return (
        place.site == assigned.site
        and max(place.rank, place.diameter, len(place.neighbours)) < place.agents <= len(mesh.sites)
        and (len(receivers), len(senders)) == (len(place.sends_to), len(place.hears_from))
        and all(site < len(mesh.sites) and site != place.site for site in place.neighbours)
        and (place.report_to is None) == (place.verdict_from is None)
        and {place.report_to, *place.listeners} <= {None, *receivers}
        and {place.verdict_from, *place.reporters} <= {None, *senders}
        and len(place.weights) in (0, 1 + len(senders))
        and all(max(edge) < place.agents for edge in place.edges)
    )
