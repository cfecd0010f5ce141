"""``meshbandit run --docker``: a coordinator in this process, and a container for each site.

The inputs and the result never enter a container, so they are read and written as in a local run.
"""

import asyncio
import os
import secrets
import signal
import socket
from contextlib import closing
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException

from meshbandit._base import InputError, MeshbanditError, RunError
from meshbandit._base.system import log, now
from meshbandit._mesh.transport import Endpoint
from meshbandit_coordinator._membership import Outcome
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_coordinator._session import POLL_SECONDS
from meshbandit_coordinator._settings import flag
from meshbandit_deploy._docker.fleet import Fleet
from meshbandit_deploy._docker.image import find_image
from meshbandit_deploy._hosting import (
    Restarts,
    Show,
    WrittenSummary,
    host,
    progress_bar,
    require_files_to_coordinate,
    show_joining,
    warn_of_neighbour_table,
)

_MEASURING = ("pull", "exec", "pull_timeout", "pull_retries")
_MOST_CONTAINERS = 1_023  # The ports of a Linux bridge.
_WATCH_SECONDS = 0.5
_PROGRESS_SECONDS = 2.0
_JOIN_SECONDS = 60
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_in_docker(problem: Problem, *, image: str | None, report: bool) -> WrittenSummary:
    _check(problem, image)
    with closing(_engine()) as engine:
        try:
            fleet = Fleet(engine, find_image(engine, image))
            return _run_and_remove(problem, fleet, report)
        except (DockerException, OSError) as error:
            raise RunError(_engine_failure(error)) from error


def _check(problem: Problem, image: str | None) -> None:
    scenario, (label, policy) = problem.scenario, problem.only_policy()
    own_code = [flag(name) for name in ("pull", "exec") if name in scenario.given]
    if problem.table is None and not own_code:
        raise InputError(
            "run has no rewards for --arm-names. For live choices or data at the sites, use the"
            " commands coordinator and agent"
        )
    if policy.is_custom:
        own_code.append(f"--policy {label}")
    if own_code and image is None:
        raise InputError(
            f"{own_code[0]} runs your code, which the containers do not have: give --image with"
            " an image that holds it, or leave out --docker"
        )
    if len(problem.sites) > _MOST_CONTAINERS:
        raise InputError(f"a Docker network holds at most {_MOST_CONTAINERS:,} containers")
    require_files_to_coordinate(len(problem.sites))
    warn_of_neighbour_table(problem.graph)


def _engine() -> Any:
    try:
        return docker.from_env().api  # It asks the engine for its version.
    except DockerException as error:
        cause: BaseException = error
        while (earlier := cause.__cause__ or cause.__context__) is not None:
            cause = earlier
        place = os.environ.get("DOCKER_HOST") or "its usual socket"
        raise RunError(
            f"no Docker engine answers at {place} ({getattr(cause, 'strerror', None) or cause});"
            " start one, or leave out --docker"
        ) from None


def _engine_failure(error: Exception) -> str:
    return f"Docker failed: {getattr(error, 'explanation', None) or error}"


def _run_and_remove(problem: Problem, fleet: Fleet, report: bool) -> WrittenSummary:
    earlier = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        for number, handler in earlier.items():
            if handler != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, signal.default_int_handler)
        # This also waits for a call in another thread, so nothing is created after the removal.
        return asyncio.run(_run(problem, fleet, report))
    finally:
        for number in _SIGNALS:  # An impatient second Ctrl-C must not leave containers behind.
            signal.signal(number, signal.SIG_IGN)
        fleet.remove()
        for number, handler in earlier.items():
            signal.signal(number, handler)


async def _run(problem: Problem, fleet: Fleet, report: bool) -> WrittenSummary:
    token = secrets.token_hex(16)
    bind, name = fleet.connect(reaches_outside=problem.table is None)
    _require_own_address(bind)
    async with Coordinator(problem, token, Endpoint(bind, 0)) as coordinator:
        coordinator.session.ends_when_finished = True
        log.info("the agents' containers are called %s-N", fleet.name)
        with progress_bar() as show:
            supervisor = _ContainerSupervisor(coordinator, fleet, show)
            hub = Endpoint(name, coordinator.address.port)
            task = asyncio.create_task(supervisor.run(hub, token))
            try:
                return await host(coordinator, report=report)
            finally:
                task.cancel()


def _require_own_address(address: str) -> None:
    try:
        socket.create_server((address, 0)).close()
    except OSError:
        raise RunError(
            "containers cannot reach this process, as the engine is remote or rootless; use"
            " docker compose up"
        ) from None


class _ContainerSupervisor:
    """Starts the agents, shows their progress, and restarts or gives up those that die."""

    def __init__(self, coordinator: Coordinator, fleet: Fleet, show: Show) -> None:
        self._coordinator, self._fleet, self._show = coordinator, fleet, show
        self._session = coordinator.session
        self._restarts = Restarts(coordinator)
        self._asked_at = now()
        coordinator.on_tick = self._tick

    async def run(self, hub: Endpoint, token: str) -> None:
        session, fleet = self._session, self._fleet
        try:
            for site in session.members() or range(len(session.record.sites)):
                words, folders = self._setup(site)
                words += [f"--join={hub}", f"--join-timeout={_JOIN_SECONDS}"]
                await asyncio.to_thread(fleet.create, site, words, token, folders)
                await asyncio.to_thread(fleet.start, site)
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                for death in await asyncio.to_thread(fleet.deaths):
                    if self._restarts.should_restart(death):
                        await asyncio.to_thread(fleet.start, death.site)
        except MeshbanditError as error:
            self._coordinator.stop(Outcome("failed", str(error), isinstance(error, InputError)))
        except (DockerException, OSError) as error:
            self._coordinator.stop(Outcome("failed", _engine_failure(error)))

    def _setup(self, site: int) -> tuple[list[str], dict[str, Path]]:
        """An agent's flags, and the folders that it writes to."""
        problem = self._session.problem
        given, mesh = problem.scenario.given, problem.scenario.mesh
        policy = problem.only_policy()[1]
        words, folders = [f"--site={problem.sites[site]}"], {}
        words += [f"{flag(name)}={given[name]}" for name in _MEASURING if name in given]
        if mesh.skip_failing_arms:
            words.append("--skip-failing-arms")
        if policy.is_custom:
            words.append(f"--policy={policy.name}")
        if mesh.durable is not None:
            words.append("--durable" if mesh.durable else "--no-durable")
        words.append("--state=/state" if mesh.state else "--no-state")
        if mesh.state:
            folders["/state"] = Path(mesh.state) / f"agent-{site}"
        if mesh.trace:
            words.append("--out=/trace")
            folders["/trace"] = self._coordinator.folder / "trace"
        return words, folders

    def _tick(self) -> None:
        if show_joining(self._coordinator, self._show):
            return
        session = self._session
        members, (experiment,) = session.members(), session.mesh.experiments.values()
        for site, report in experiment.reports.items():
            self._restarts.note_progress(site, report.slot)
        slot, horizon = self._restarts.slot, session.problem.horizon
        self._show(f"{len(members)} agents are learning", slot, horizon or 2 * slot + 1)
        # Containers have no pipe to this process, so it asks.
        agents = session.agents
        if agents.is_polling or session.is_ending or any(map(agents.is_done, members)):
            self._asked_at = now()
        elif now() - self._asked_at > _PROGRESS_SECONDS:
            agents.poll(now(), POLL_SECONDS)
