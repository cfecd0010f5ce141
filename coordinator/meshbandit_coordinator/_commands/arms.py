"""The commands that add and retire a running experiment's arms."""

from meshbandit._base import InputError, checked_name, limits, position_of, suggestion
from meshbandit._mesh.messages import AddArm, Done, RetireArm
from meshbandit._policies import built_in
from meshbandit_coordinator._commands.tasks import CommandContext, Steps
from meshbandit_coordinator._membership import MeshExperiment
from meshbandit_coordinator._scenario import require_room, with_value


def add(context: CommandContext, command: AddArm) -> Steps[Done]:
    yield from context.require_changeable(needs_all_sites=True)
    experiment, name = _changeable(context, command.experiment), command.name
    config = experiment.config
    name = checked_name(name, "arm")
    arm = position_of(name, config.arms)
    if arm is None:
        if len(config.arms) >= limits.ARMS:
            raise InputError(f"experiment {config.name} has had {limits.ARMS:,} arms, the limit")
        if config.launch is not None:
            require_room(config.launch, len(config.arms) + 1)
        values = with_value(config.arm_values, name, command.value)
        experiment.reconfigure(arms=[*config.arms, name], arm_values=values)
        context.mesh.revise()
    elif arm in config.retired:
        raise InputError(f"the arm {name!r} was retired; add it under a new name to try it again")
    elif arm < experiment.record.first_arms:
        raise InputError(f"experiment {config.name} already has an arm called {name!r}")
    elif with_value(config.arm_values[:arm], name, command.value) != config.arm_values[: arm + 1]:
        raise InputError(f"the arm {name!r} has another value, which cannot change")
    unreached = yield from context.wait_until_in_force()
    return Done(f"experiment {config.name} has the arm {name}", arm is None, unreached)


def retire(context: CommandContext, command: RetireArm) -> Steps[Done]:
    yield from context.require_changeable()
    experiment, name = _changeable(context, command.experiment), command.name
    config = experiment.config
    if (arm := position_of(name, config.arms)) is None:
        advice = suggestion(name, config.arms)
        raise InputError(f"experiment {config.name} has no arm {name!r:.220}; {advice}")
    if arm == config.control:
        raise InputError(f"{name!r} is the control of experiment {config.name}, and must stay")
    is_new = arm not in config.retired
    if is_new:
        if len(config.retired) == len(config.arms) - 1:
            raise InputError(
                f"{name!r} is the last arm of experiment {config.name}; add another first, or end"
                " the experiment"
            )
        experiment.reconfigure(retired=[*config.retired, arm])
        context.mesh.revise()
    unreached = yield from context.wait_until_in_force()
    return Done(f"the arm {name} of experiment {config.name} is retired", is_new, unreached)


def _changeable(context: CommandContext, name: str | None) -> MeshExperiment:
    experiment = context.experiment(name)
    config = experiment.config
    if config.state != "running":
        raise InputError(f"experiment {config.name} has ended, so its arms cannot change")
    if not experiment.keeps_evidence:
        able = " or ".join(each.name for each in built_in().values() if each.can.keep_evidence)
        raise InputError(
            f"experiment {config.name} uses {config.policy.name}, whose arms cannot change while it"
            f" runs. Start another experiment, with --policy {able} if its arms may change"
        )
    return experiment
