"""The commands that start, list, collect and end experiments."""

from msgspec.structs import replace

from meshbandit._base import (
    InputError,
    RunError,
    checked_name,
    limits,
    listing,
)
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._mesh.messages import (
    ChangeRollout,
    Collect,
    Collected,
    Done,
    EndExperiment,
    ListExperiments,
    StartExperiment,
)
from meshbandit_coordinator._commands.endings import add_late_counts, overview
from meshbandit_coordinator._commands.serving import (
    arm_by_evidence,
    read_serving,
    require_harmless,
    serving_of,
)
from meshbandit_coordinator._commands.tasks import CommandContext, Steps
from meshbandit_coordinator._membership import exposed


def start(context: CommandContext, command: StartExperiment) -> Steps[Done]:
    yield from context.require_changeable(needs_all_sites=True)
    yield from context.wait_for_removal()
    mesh, name = context.mesh, checked_name(command.name, "experiment")
    known = context.find_experiment(name)
    name = known.config.name if known else name
    if known is None:
        _require_room(context)
        mesh.start_experiment(name, command.settings, context.now)
    elif known.config.state != "running":
        raise InputError(f"an experiment called {name!r} has ended, and keeps its name for good")
    elif not known.began_with(command.settings):
        raise InputError(f"an experiment called {name!r} is running already, with other settings")
    unreached = yield from context.wait_until_in_force()
    failures = mesh.experiments[name].failures
    warnings = [f"it cannot run at {mesh.name_of(site)}: {why}" for site, why in failures.items()]
    warnings += mesh.experiments[name].problem.exposures
    launch = mesh.experiments[name].config.launch
    guards = "".join(
        f"; its guardrail stops an arm that {'raises' if each.scale.minimize else 'lowers'}"
        f" {each.name}"
        for each in (launch.metrics if launch else ())
        if each.margin
    )
    return Done(f"experiment {name} is running{guards}", known is None, unreached, warnings)


def _require_room(context: CommandContext) -> None:
    mesh, agents = context.mesh, context.session.agents.reachable()
    if measuring := [mesh.name_of(site) for site in agents if agents[site].feed == "measured"]:
        raise InputError(
            f"the agents at {listing(measuring)} measure, and serve one experiment only"
        )
    if len(mesh.unended()) >= limits.RUNNING_EXPERIMENTS:
        raise InputError(
            f"{limits.RUNNING_EXPERIMENTS} experiments are running, the limit; end one first"
        )
    if len(mesh.experiments) >= limits.EXPERIMENTS:
        raise InputError(
            f"this mesh has had {limits.EXPERIMENTS:,} experiments, which is the limit"
        )


def change_rollout(context: CommandContext, command: ChangeRollout) -> Steps[Done]:
    yield from context.require_changeable()
    mesh, experiment = context.mesh, context.experiment(command.name)
    config, rollout = experiment.config, experiment.config.rollout
    if config.state != "running":
        raise InputError(
            f"experiment {config.name} has ended; `experiment end --serve` still works"
        )
    if config.control is None:
        raise InputError(
            f"experiment {config.name} has no control to give to those who are held out. Start"
            " another with --control"
        )
    exposure = config.exposure if command.exposure is None else command.exposure
    if exposure != config.exposure:
        rollout = exposed(config, rollout, exposure, (each.config for each in mesh.running()))
    if command.is_paused not in (None, rollout.is_paused):
        pauses = rollout.pauses + (not rollout.is_paused)
        rollout = replace(rollout, is_paused=not rollout.is_paused, pauses=pauses)
    if has_changed := (exposure, rollout) != (config.exposure, config.rollout):
        experiment.reconfigure(exposure=exposure, rollout=rollout)
        mesh.revise()
    unreached = yield from context.wait_until_in_force()
    state = "is paused" if rollout.is_paused else "is running"
    message = f"experiment {config.name} {state}, with an exposure of {100 * exposure:.5g}%"
    return Done(message, has_changed, unreached)


def collect(context: CommandContext, command: Collect) -> Steps[Collected]:
    mesh = context.mesh
    is_whole_mesh = command.experiment is None and DEFAULT_EXPERIMENT not in mesh.experiments
    experiment = None if is_whole_mesh else context.experiment(command.experiment)
    poll = yield from context.poll()
    while experiment is not None and experiment.config.state == "closing":
        yield
    if experiment is not None and experiment.config.state == "ended":
        add_late_counts(context, experiment)
        return context.results.read(experiment)
    for other in mesh.running() if is_whole_mesh else ():
        if other.config.state == "running":  # Another command may have ended it meanwhile.
            context.results.write(mesh, other, None, context.session.lacking(other, poll.answered))
            yield
    lacking = context.session.lacking(experiment, poll.answered) if experiment else {}
    collected = context.results.write(mesh, experiment, None, lacking)
    collected.unreached = context.unreached(poll.answered)
    return collected


def list_all(context: CommandContext, command: ListExperiments) -> Steps[Done]:
    poll = yield from context.poll()
    mesh, rows = context.mesh, []
    for experiment in mesh.experiments.values():
        figures = experiment.record.overview or overview(
            experiment, context.results.summarise(experiment)
        )
        config = experiment.config
        is_paused = config.rollout.is_paused and config.state == "running"
        state = "paused" if is_paused else config.state
        serving = None if config.serve is None else config.arms[config.serve]
        rows.append({"name": config.name, "state": state, **figures, "serving": serving})
    return Done("", unreached=context.unreached(poll.answered), experiments=rows)


def end(context: CommandContext, command: EndExperiment) -> Steps[Collected]:
    yield from context.require_changeable()
    mesh, experiment = context.mesh, context.experiment(command.name)
    arm, instead = read_serving(experiment.config, mesh.config.sites, command.serve)
    if experiment.config.state == "running" and (arm is None or experiment.config.launch):
        yield from context.poll()
    if arm is None and experiment.config.state == "running":
        arm = arm_by_evidence(experiment)
    require_harmless(experiment, {arm, *instead.values()})
    if command.serve and instead != experiment.config.serve_instead:
        experiment.reconfigure(serve_instead=instead)
        mesh.revise()
    if arm is not None:
        experiment.record.chosen_arm = arm
    if experiment.config.state != "ended":
        experiment.reconfigure(state="closing")
        mesh.revise()
    elif arm not in (None, experiment.config.serve):
        experiment.reconfigure(serve=arm)
        mesh.revise()
    experiment.write_failure = None
    while experiment.config.state != "ended":
        if experiment.write_failure is not None:
            raise RunError(f"{experiment.write_failure}. The counts are safe, and it tries again")
        yield
    unreached = yield from context.wait_until_in_force()
    collected = context.results.read(experiment)
    if not (serving := serving_of(experiment.config)).items() <= collected.summary.items():
        collected.summary |= serving
        context.results.amend(collected)
    collected.unreached = unreached
    return collected
