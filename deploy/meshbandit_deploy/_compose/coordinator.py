"""The coordinator of a Compose project: its scenario, its run and its result."""

import asyncio
import dataclasses
import shutil
import signal
import tomllib
from functools import partial
from pathlib import Path

from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit._mesh.transport import DEFAULT_PORT, Endpoint
from meshbandit_coordinator._membership import folder_for
from meshbandit_coordinator._results import result_file
from meshbandit_coordinator._scenario import Problem, load_problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_coordinator._settings import load_scenario, scenario_text
from meshbandit_deploy._compose.handshake import Announcement, ComposeHandshake
from meshbandit_deploy._hosting import (
    WrittenSummary,
    add_report,
    host,
    progress_bar,
    require_files_to_coordinate,
    show_session,
    warn_of_neighbour_table,
)
from meshbandit_deploy._process import STOP_SIGNALS
from meshbandit_deploy._terminal import finish

_REFUSED = {
    "out": "results go to ./runs",
    "state": "journals are kept in a volume",
    "live": "these agents serve no application; examples/shop/compose.yaml runs a live mesh",
    "arm_names": "its agents have no rewards of their own; use the commands coordinator and agent",
}
_ACCEPTED = Path("/tmp/accepted")  # The health check in docker-compose.yml looks for it.


def coordinate(board: ComposeHandshake, mount: Path, source: str, runs: Path) -> int:
    """``source`` is the host's name for ``mount``, and empty for the built-in scenario."""
    problem = read_problem(_scenario_file(mount, source), board.agents, board.folder)
    require_files_to_coordinate(board.agents)
    warn_of_neighbour_table(problem.graph)
    notice = Announcement(str(problem.scenario.mesh.state), bool(problem.scenario.mesh.durable))
    board.share(Path(notice.state))

    def complete(folder: Path) -> None:
        name_host_files(folder, mount, source)
        if (trace := Path(notice.state) / "trace").is_dir():
            (folder / "trace").mkdir(exist_ok=True)
            for file in trace.iterdir():
                shutil.copyfile(file, folder / "trace" / file.name)
        add_report(folder)

    async def serve() -> WrittenSummary:
        everywhere = Endpoint("0.0.0.0", DEFAULT_PORT)
        async with Coordinator(problem, board.token(), everywhere, runs) as coordinator:
            coordinator.session.fails_on_surplus = True
            coordinator.on_result = complete
            board.post(notice)
            _ACCEPTED.touch()
            with progress_bar() as show:
                coordinator.on_tick = partial(show_session, coordinator, show)
                result = await host(coordinator, report=False, interrupt_is_final=True)
            # --exit-code-from stops this container once an agent leaves, before the answer is out.
            for number in STOP_SIGNALS:
                asyncio.get_running_loop().remove_signal_handler(number)
                signal.signal(number, signal.SIG_IGN)
            return result

    summary, folder = asyncio.run(serve())
    board.post(dataclasses.replace(notice, is_spent=True))
    return finish(summary, runs / folder.name, as_json=False)


def _scenario_file(mount: Path, source: str) -> Path | None:
    if not source:
        return None
    if not mount.is_dir():
        raise InputError(
            f"MESHBANDIT_SCENARIO={source} is a file; name the folder that holds scenario.toml"
            " and its data"
        )
    return mount / "scenario.toml"


def read_problem(file: Path | None, agents: int, volume: Path) -> Problem:
    stated = load_scenario(file, {})
    for name, reason in _REFUSED.items():
        if name in stated.given:
            raise InputError(f"{file}: Compose cannot use {name.replace('_', '-')}: {reason}")
    if "agents" in stated.given and stated.mesh.agents != agents:
        raise InputError(
            f"{agents} agents do not fit the {stated.mesh.agents} sites of {file}:"
            f" use --scale agent={stated.mesh.agents}"
        )
    problem = load_problem(load_scenario(file, {"agents": agents, "state": volume}))
    for reading in problem.readings:
        log.info("%s", reading)
    label, policy = problem.only_policy()
    if policy.is_custom:
        raise InputError(f"{file}: Compose cannot use {label}: its agents do not get your files")
    # A run that was killed resumes if it is asked for again, and is in no other run's way.
    return problem.with_state(folder_for(problem, volume))


def name_host_files(folder: Path, mount: Path, source: str) -> None:
    """Make a result's scenario repeat the run on the host, where it lies two folders down."""
    path = folder / "scenario.toml"
    settings = tomllib.loads(path.read_text(encoding="utf-8"))
    for name, value in settings.items():
        if isinstance(value, str) and (file := Path(value)).is_relative_to(mount):
            settings[name] = str(Path("../..") / source / file.relative_to(mount))
    with result_file(path) as text:
        text.write(scenario_text(settings))
