"""The commands that an operator sends to a running coordinator. Each is safe to repeat."""

from pathlib import Path
from typing import Annotated, Any

import typer

from meshbandit._command import new_app
from meshbandit._protocol import (
    AddArm,
    AddSite,
    AnyCommand,
    Collect,
    Collected,
    EndExperiment,
    ListExperiments,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, SETTINGS, load_scenario
from meshbandit_deploy._cli.flags import with_settings
from meshbandit_deploy._cli.options import Join, Json, ScenarioFile, Timeout, TokenFile, option

_SECONDS = 60.0

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Experiment = Annotated[
    str | None, option("--experiment", "Which experiment; without it, the default one.", "NAME")
]

experiment_app = new_app(
    help="Start, end and list a live mesh's experiments.", no_args_is_help=True
)
arm_app = new_app(help="Add and retire the arms of a running experiment.", no_args_is_help=True)
site_app = new_app(help="Add and remove a live mesh's sites.", no_args_is_help=True)


def add_commands(app: typer.Typer) -> None:
    app.command()(collect)
    app.command()(stop)
    app.add_typer(experiment_app, name="experiment")
    app.add_typer(arm_app, name="arm")
    app.add_typer(site_app, name="site")


def collect(
    join: Join,
    experiment: Experiment = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Have a coordinator write an experiment's results so far."""
    _send(Collect(experiment=experiment), join, token_file, json, timeout)


def stop(
    join: Join, token_file: TokenFile = None, json: Json = False, timeout: Timeout = _SECONDS
) -> None:
    """Have a coordinator write all its results, and end the mesh as complete."""
    _send(Collect(stop=True), join, token_file, json, timeout)


@experiment_app.command("start")
@with_settings(*EXPERIMENT_SETTINGS)
def start_experiment(
    name: Name,
    join: Join,
    scenario: ScenarioFile = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
    **settings: Any,
) -> None:
    """Begin another live experiment on the same agents and links."""
    read = load_scenario(scenario, settings)
    given = {each: getattr(read, each) for each in sorted(read.given)}
    _send(StartExperiment(name, given), join, token_file, json, timeout)


@experiment_app.command("end")
def end_experiment(
    name: Name,
    join: Join,
    serve: Annotated[
        str | None, option("--serve", "The arm to serve from now on; else the leader.", "ARM")
    ] = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Write an experiment's result. Agents go on answering for it, with one arm."""
    _send(EndExperiment(name, serve), join, token_file, json, timeout)


@experiment_app.command("list")
def list_experiments(
    join: Join, token_file: TokenFile = None, json: Json = False, timeout: Timeout = _SECONDS
) -> None:
    """Show each experiment's state, leader and requests."""
    _send(ListExperiments(), join, token_file, json, timeout)


@arm_app.command("add")
def add_arm(
    name: Name,
    join: Join,
    experiment: Experiment = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Let a further arm compete. The evidence so far is kept."""
    _send(AddArm(name, experiment), join, token_file, json, timeout)


@arm_app.command("retire")
def retire_arm(
    name: Name,
    join: Join,
    experiment: Experiment = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Stop serving an arm, for good. The evidence so far is kept."""
    _send(RetireArm(name, experiment), join, token_file, json, timeout)


@site_app.command("add")
def add_site(
    name: Name,
    join: Join,
    neighbours: Annotated[
        str | None,
        option("--neighbours", "Its links; without it, a generated graph is drawn anew.", "A,B"),
    ] = None,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Let a new site join, or take back one that was evicted or has lost its journal."""
    names = None if neighbours is None else SETTINGS["sites"].convert(neighbours, "--neighbours")
    _send(AddSite(name, names), join, token_file, json, timeout)


@site_app.command("remove")
def remove_site(
    name: Name,
    join: Join,
    token_file: TokenFile = None,
    json: Json = False,
    timeout: Timeout = _SECONDS,
) -> None:
    """Take a site out of the mesh, once it has handed in its counts."""
    _send(RemoveSite(name), join, token_file, json, timeout)


def _send(
    command: AnyCommand, join: str, token_file: Path | None, as_json: bool, timeout: float
) -> None:
    import asyncio

    from meshbandit._transport import DEFAULT_PORT, find_token, parse
    from meshbandit_coordinator._server import send_command
    from meshbandit_deploy._cli.answers import show_collected, show_done

    hub, token = parse(join, "--join", DEFAULT_PORT), find_token(token_file=token_file)
    answer = asyncio.run(send_command(hub, token, command, timeout_seconds=timeout))
    if isinstance(answer, Collected):
        raise typer.Exit(show_collected(answer, as_json=as_json))
    show_done(answer, as_json=as_json)
