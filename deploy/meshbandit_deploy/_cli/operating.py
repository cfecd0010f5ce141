"""The commands that an operator sends to a running coordinator. Each is safe to repeat."""

from typing import Annotated, Any

import typer

from meshbandit._api.command import new_app
from meshbandit._base import InputError
from meshbandit._mesh.messages import (
    AddArm,
    AddSite,
    ChangeRollout,
    Collect,
    EndExperiment,
    ListExperiments,
    ListSites,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit_coordinator._settings import FORMAT, SETTINGS, load_scenario
from meshbandit_deploy._cli.flags import with_experiment_settings
from meshbandit_deploy._cli.options import OperatorTokenFile, ScenarioFile, option
from meshbandit_deploy._cli.sending import sent

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Experiment = Annotated[
    str | None, option("--experiment", "Which experiment; without it, the default one.", "NAME")
]

experiment_app = new_app(
    help="Start, ramp, pause, end and list a live mesh's experiments.", no_args_is_help=True
)
arm_app = new_app(help="Add and retire the arms of a running experiment.", no_args_is_help=True)
site_app = new_app(
    help="List a mesh's sites, and add and remove a live one's.", no_args_is_help=True
)

app = new_app()
app.add_typer(experiment_app, name="experiment")
app.add_typer(arm_app, name="arm")
app.add_typer(site_app, name="site")


@app.command()
@sent
def collect(experiment: Experiment = None) -> Collect:
    """Have a coordinator write an experiment's results so far."""
    return Collect(experiment=experiment)


@app.command()
@sent
def stop() -> Collect:
    """Have a coordinator write all its results, and end the mesh as complete."""
    return Collect(stop=True)


@app.command()
def key(operator_token_file: OperatorTokenFile = None) -> None:
    """Print the public key that follows from the operator's token, for --coordinator-key."""
    from meshbandit._mesh.transport import (
        OPERATOR_TOKEN_VARIABLE,
        find_operator_token,
        operator_keys,
    )
    from meshbandit_coordinator._client import kept_operator_token

    token = find_operator_token(operator_token_file) or kept_operator_token()
    if token is None:
        raise InputError(f"give --operator-token-file, or set {OPERATOR_TOKEN_VARIABLE}")
    print(operator_keys(token).coordinator.public.hex())


@experiment_app.command("start")
@with_experiment_settings
@sent
def start_experiment(name: Name, scenario: ScenarioFile = None, **settings: Any) -> StartExperiment:
    """Begin another live experiment on the same agents and links."""
    read = load_scenario(scenario, settings)
    format = {} if read.format == FORMAT else {"format": read.format}
    return StartExperiment(name, {**read.given, **format})


@experiment_app.command("end")
@sent
def end_experiment(
    name: Name,
    serve: Annotated[
        list[str] | None,
        option(
            "--serve",
            "The arm to serve from now on; else the certified one. Repeat it for exceptions:"
            " device=phone:classic or site=lima:classic.",
            "ARM",
        ),
    ] = None,
) -> EndExperiment:
    """Write an experiment's result. Agents go on answering for it, with one arm."""
    return EndExperiment(name, serve or [])


@experiment_app.command("set")
@sent
def set_experiment(
    name: Name,
    exposure: Annotated[str, option("--exposure", SETTINGS["exposure"].text, "SHARE")],
) -> ChangeRollout:
    """Change an experiment's exposure. Raising it only adds visitors."""
    return ChangeRollout(name, exposure=SETTINGS["exposure"].convert(exposure, "--exposure"))


@experiment_app.command("pause")
@sent
def pause_experiment(name: Name) -> ChangeRollout:
    """Give everyone the control for now. The evidence is kept, but for windows that are open."""
    return ChangeRollout(name, is_paused=True)


@experiment_app.command("resume")
@sent
def resume_experiment(name: Name) -> ChangeRollout:
    """End a pause. Every key gets its own arm again."""
    return ChangeRollout(name, is_paused=False)


@experiment_app.command("list")
@sent
def list_experiments() -> ListExperiments:
    """Show each experiment's state, leader and requests."""
    return ListExperiments()


@arm_app.command("add")
@sent
def add_arm(
    name: Name,
    experiment: Experiment = None,
    value: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="What OpenFeature gets, if the other arms have values."),
    ] = None,
) -> AddArm:
    """Let a further arm compete. The evidence so far is kept."""
    return AddArm(name, experiment, value)


@arm_app.command("retire")
@sent
def retire_arm(name: Name, experiment: Experiment = None) -> RetireArm:
    """Stop serving an arm, for good. The evidence so far is kept."""
    return RetireArm(name, experiment)


@site_app.command("list")
@sent
def list_sites() -> ListSites:
    """Show each site's state, release, links and traffic."""
    return ListSites()


@site_app.command("add")
@sent
def add_site(
    name: Name,
    neighbours: Annotated[
        str | None,
        option("--neighbours", "Its links; without it, a generated graph is drawn anew.", "A,B"),
    ] = None,
) -> AddSite:
    """Let a new site join, or take back one that was evicted or has lost its journal."""
    names = None if neighbours is None else SETTINGS["sites"].convert(neighbours, "--neighbours")
    return AddSite(name, names)


@site_app.command("remove")
@sent
def remove_site(name: Name) -> RemoveSite:
    """Take a site out of the mesh, once it has handed in its counts."""
    return RemoveSite(name)
