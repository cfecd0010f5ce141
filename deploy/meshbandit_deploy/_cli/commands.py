"""The commands that start work. Each imports what it needs when it runs, so help is instant."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meshbandit._api.command import agent, new_app, with_flags
from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit_deploy._cli.flags import with_settings
from meshbandit_deploy._cli.options import (
    Advertise,
    Json,
    NoReport,
    OperatorTokenFile,
    ScenarioFile,
    Scheduler,
    TokenFile,
    Workers,
    option,
)
from meshbandit_deploy._cli.plan_settings import PLAN_SETTINGS

if TYPE_CHECKING:
    from meshbandit_coordinator._scenario import Problem

app = new_app()


@contextmanager
def _importing() -> Iterator[None]:
    """For the imports of a command that may be over in a moment, with numpy among them."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, in every process.
    gc.disable()  # Modules are no garbage, and would be searched for some again and again.
    yield
    gc.freeze()
    gc.enable()


def _problem(
    scenario: Path | None,
    settings: dict[str, Any],
    *,
    quiet: bool = False,
    is_simulated: bool = False,
) -> "Problem":
    """Unless `quiet`, it says how the files were read."""
    from meshbandit_coordinator._scenario import load_problem
    from meshbandit_coordinator._settings import load_scenario

    problem = load_problem(load_scenario(scenario, settings), is_simulated=is_simulated)
    for reading in () if quiet else problem.readings:
        log.info("%s", reading)
    return problem


@app.command()
@with_settings()
def run(
    scenario: ScenarioFile = None,
    json: Json = False,
    no_report: NoReport = False,
    docker: Annotated[bool, option("--docker", "Start containers in place of processes.")] = False,
    image: Annotated[
        str | None, option("--image", "With --docker: use this image, and build none.", "NAME")
    ] = None,
    **settings: Any,
) -> None:
    """Start a coordinator and one agent per site on this machine, and find the best arm."""
    if image is not None and not docker:
        raise InputError("--image is used only with --docker")
    load = partial(_problem, scenario, settings)
    if docker:
        with _importing():
            from meshbandit_deploy._docker import run_in_docker

        summary, folder = run_in_docker(load(), image=image, report=not no_report)
    else:
        with _importing():
            from meshbandit_deploy._local import run_locally

        summary, folder = run_locally(load, report=not no_report)
    from meshbandit_deploy._terminal import finish

    raise typer.Exit(finish(summary, folder, as_json=json))


@app.command()
@with_settings()
def coordinator(
    scenario: ScenarioFile = None,
    bind: Annotated[
        str, option("--bind", "Where to listen for agents.", "URL")
    ] = "tcp://0.0.0.0:7400",
    advertise: Advertise = None,
    token_file: TokenFile = None,
    operator_token_file: OperatorTokenFile = None,
    json: Json = False,
    no_report: NoReport = False,
    **settings: Any,
) -> None:
    """Admit agents that are started by hand, give each its place, and collect the results."""
    from meshbandit._mesh.transport import find_operator_token, find_token, token_mark
    from meshbandit_coordinator._server import Defaults
    from meshbandit_deploy._hosting import coordinate, stopped_by
    from meshbandit_deploy._terminal import finish

    problem, token = _problem(scenario, settings), find_token(token_file=token_file)
    summary, folder = coordinate(
        problem,
        token,
        bind,
        advertise,
        operator_token=find_operator_token(operator_token_file),
        defaults=Defaults(token_mark(token_file=token_file)),
        report=not no_report,
    )
    code = finish(summary, folder, as_json=json)
    # A live mesh is a service, and SIGTERM is the usual way to end one.
    is_orderly = problem.use.is_live and summary.get("reason") == stopped_by(signal.SIGTERM)
    raise typer.Exit(0 if is_orderly else code)


app.command()(agent)


@app.command()
@with_settings()
def check(scenario: ScenarioFile = None, json: Json = False, **settings: Any) -> None:
    """Validate the inputs, describe the graph, and predict what each policy would cost."""
    with _importing():
        from meshbandit_deploy._terminal import show_check
        from meshbandit_lab._simulation import describe

    show_check(describe(_problem(scenario, settings, quiet=True)), as_json=json)


@app.command()
@with_flags(PLAN_SETTINGS.values())
def plan(json: Json = False, **settings: Any) -> None:
    """Say how many requests and days a live experiment will need, before it starts."""
    with _importing():
        from meshbandit_deploy._cli.planning import plan_of, show_plan

    show_plan(plan_of(settings), as_json=json)


@app.command()
@with_settings()
def simulate(
    scenario: ScenarioFile = None,
    json: Json = False,
    no_report: NoReport = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    **settings: Any,
) -> None:
    """Run many trials of one or more policies, without sockets."""
    from meshbandit_deploy._cli.simulating import simulate_and_save
    from meshbandit_deploy._terminal import finish

    summary, folder = simulate_and_save(
        _problem(scenario, settings, is_simulated=True), workers, scheduler, report=not no_report
    )
    raise typer.Exit(finish(summary, folder, as_json=json))


@app.command()
@with_settings(like="simulate")
def sweep(
    scenario: ScenarioFile = None,
    vary: Annotated[
        list[str] | None,
        option(
            "--vary",
            "A setting and its values. Repeat it for every combination; the first is on the"
            " figures' x axis.",
            "NAME=A,B,C",
        ),
    ] = None,
    json: Annotated[bool, option("--json", "Print the table as JSON, and nothing else.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    **settings: Any,
) -> None:
    """Simulate every combination of some settings, and draw figures. The same --out resumes."""
    from meshbandit_deploy._cli.simulating import sweep_and_save
    from meshbandit_lab._study import SweepPlan, read_variations

    out = settings.pop("out")
    plan = SweepPlan(scenario, read_variations(vary or []), settings, workers, scheduler)
    raise typer.Exit(sweep_and_save(plan, out or plan.out, as_json=json))


@app.command()
def reproduce(
    out: Annotated[Path, option("--out", "Folder for the figures and their data.", "DIR")],
    quick: Annotated[bool, option("--quick", "Fewer trials and slots, for a first look.")] = False,
    workers: Workers = None,
) -> None:
    """Run the paper's experiments, and draw its figures."""
    from meshbandit_deploy._hosting import progress_bar
    from meshbandit_lab._paper import reproduce

    with progress_bar() as show:
        reproduce(out, quick=quick, on_progress=show, workers=workers)
    print(f"The figures and their data are in {out}")
    if quick:
        print("They have fewer slots and trials than the paper's, so policies may rank otherwise.")


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")]) -> None:
    """Write one self-contained HTML page for a saved result."""
    from meshbandit_lab._report import write_report

    print(write_report(folder))
