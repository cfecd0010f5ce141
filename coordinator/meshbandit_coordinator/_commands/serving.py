"""Which arms an experiment serves after its end: what --serve says, or else the evidence."""

from collections.abc import Collection, Sequence

from meshbandit._base import InputError, canonical, listing, position_of, quoted, suggestion
from meshbandit._config import ExperimentConfig
from meshbandit_coordinator._membership import MeshExperiment


def read_serving(
    config: ExperimentConfig, sites: Sequence[str], named: Sequence[str]
) -> tuple[int | None, dict[str, int]]:
    """The arm for everyone, if one is named, and that of each exception.

    Names may hold any character, so a text is matched against those that the experiment has.
    """
    places = [*map(str, config.launch.segments if config.launch else ())]
    places += [f"site={site}" for site in sites]
    arms, instead = set[int](), dict[str, int]()
    for text in named:
        if position_of(text, config.arms) is not None or "=" not in text:
            arms.add(_arm(config, text))
            continue
        fitting = [each for each in places if canonical(text).startswith(f"{canonical(each)}:")]
        if not fitting:
            hint = suggestion(text[:400].rpartition(":")[0] or text[:400], places)
            raise InputError(
                f"--serve {quoted(text)} is neither an arm, nor a declared segment or a site with"
                f" its arm, as in device=phone:classic or site=lima:classic; {hint}"
            )
        place = max(fitting, key=len)
        arm = _arm(config, canonical(text)[len(canonical(place)) + 1 :])
        if instead.setdefault(place, arm) != arm:
            raise InputError(f"--serve gives {place} two arms")
    if len(arms) > 1:
        raise InputError(
            f"--serve names {listing(config.arms[arm] for arm in sorted(arms))}; give one"
        )
    return next(iter(arms), None), instead


def arm_by_evidence(experiment: MeshExperiment) -> int:
    """A leader that is not certified may lead by luck, so only the operator can choose that."""
    config, certified = experiment.config, experiment.certified_arm()
    out = {*config.retired, *experiment.harmful_arms()}
    usable = [arm for arm in range(len(config.arms)) if arm not in out]
    if certified is None and len(usable) > 1:
        raise InputError(
            f"experiment {config.name} is undecided, so say with --serve which arm to serve from"
            f" now on: {listing(config.arms[arm] for arm in usable)}. `meshbandit collect"
            " --experiment NAME` shows how they stand"
        )
    return usable[0] if certified is None else certified


def require_harmless(experiment: MeshExperiment, arms: Collection[int | None]) -> None:
    for arm in experiment.harmful_arms().intersection(arms):
        name = experiment.config.arms[arm]
        raise InputError(f"--serve: a guardrail has stopped the arm {name!r} as harmful")


def serving_of(config: ExperimentConfig) -> dict[str, object]:
    """What the summary of an ended experiment must say, also after a change of mind."""
    assert config.serve is not None
    instead = {place: config.arms[arm] for place, arm in config.serve_instead.items()}
    return {"serving": config.arms[config.serve], "serving_instead": instead}


def _arm(config: ExperimentConfig, name: str) -> int:
    if (arm := position_of(name, config.arms)) is None:
        advice = suggestion(name, config.arms)
        raise InputError(f"--serve: experiment {config.name} has no arm {name!r:.220}; {advice}")
    if arm in config.retired:
        raise InputError(f"--serve: the arm {name!r} was retired")
    return arm
