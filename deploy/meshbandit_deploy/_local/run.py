"""``meshbandit run``: a coordinator in this process, and an agent process for each site."""

import asyncio
import os
import secrets
import signal
from collections.abc import Callable
from contextlib import closing

import msgspec

from meshbandit._api.process import measurers
from meshbandit._base import InputError
from meshbandit._mesh.transport import Endpoint
from meshbandit_coordinator._membership import Outcome
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_deploy._hosting import (
    Death,
    Restarts,
    Show,
    WrittenSummary,
    host,
    progress_bar,
    require_room_for,
    show_joining,
)
from meshbandit_deploy._local.launch import Spawner
from meshbandit_deploy._process import Event, Launch


def run_locally(load: Callable[[], Problem], *, report: bool) -> WrittenSummary:
    with closing(Spawner(secrets.token_hex(16))) as spawner:
        problem = load()
        _require_runnable(problem)
        return asyncio.run(_run(problem, spawner, report))


def _require_runnable(problem: Problem) -> None:
    problem.only_policy()
    if not measurers(problem.scenario.mesh) and problem.table is None:
        raise InputError(
            "run has no rewards for --arm-names: measure them with --pull or --exec. For live"
            " choices or data at the sites, use the commands coordinator and agent"
        )
    require_room_for(problem.graph)


async def _run(problem: Problem, spawner: Spawner, report: bool) -> WrittenSummary:
    async with Coordinator(problem, spawner.token, Endpoint("127.0.0.1", 0)) as coordinator:
        coordinator.session.ends_when_finished = True
        with progress_bar() as show:
            _ProcessSupervisor(coordinator, spawner, show).launch()
            try:
                return await host(coordinator, report=report)
            finally:
                asyncio.get_running_loop().remove_reader(spawner.events)


class _ProcessSupervisor:
    """Shows the agents' progress, and restarts or gives up those that die."""

    def __init__(self, coordinator: Coordinator, spawner: Spawner, show: Show) -> None:
        self._coordinator, self._spawner, self._show = coordinator, spawner, show
        self._session = coordinator.session
        self._errors: dict[int, Event] = {}
        self._restarts = Restarts(coordinator)
        self._unread = b""

    def launch(self) -> None:
        coordinator, problem = self._coordinator, self._session.problem
        policy = problem.only_policy()[1]
        launch = Launch(
            join=str(coordinator.address),
            token=self._spawner.token,
            sites=list(problem.sites),
            settings=problem.scenario.mesh,
            is_private=problem.is_private,
            policy=policy.name if policy.is_custom else None,
            folder=str(coordinator.folder),
        )
        self._spawner.command(msgspec.json.encode(launch))
        for site in self._session.members() or range(len(problem.sites)):
            self._spawner.command(b"%d" % site)
        asyncio.get_running_loop().add_reader(self._spawner.events, self._read)
        coordinator.on_tick = self._tick

    def _tick(self) -> None:
        if self._spawner.exit_code() is not None:
            self._coordinator.stop(Outcome("failed", "the process that starts the agents has died"))
        if not show_joining(self._coordinator, self._show):
            horizon = self._session.problem.horizon
            slot = self._restarts.slot
            self._show(
                f"{len(self._session.members())} agents are learning", slot, horizon or 2 * slot + 1
            )

    def _read(self) -> None:
        data = os.read(self._spawner.events, 2**16)
        if not data:
            asyncio.get_running_loop().remove_reader(self._spawner.events)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            event = msgspec.json.decode(line, type=Event)
            if event.slot is not None:
                self._restarts.note_progress(event.site, event.slot)
            elif event.error is not None:
                self._errors[event.site] = event
            elif event.exit_code:
                self._on_death(event.site, event.exit_code)

    def _on_death(self, site: int, code: int) -> None:
        if (error := self._errors.pop(site, None)) is not None:
            death = Death(site, error.error or "", is_crash=False, is_bad_input=error.bad_input)
        else:
            end = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            death = Death(site, f"its agent process {end}", is_crash=True)
        if self._restarts.should_restart(death):
            self._spawner.command(b"%d" % site)
