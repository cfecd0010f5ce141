"""Runs a coordinator in a terminal: its signals, its progress and its report."""

import asyncio
import signal
from functools import partial
from pathlib import Path
from typing import Any

from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit._mesh.transport import DEFAULT_PORT, parse
from meshbandit_coordinator._membership import Outcome
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._server import Coordinator, Defaults
from meshbandit_deploy._hosting.capacity import require_files_to_coordinate
from meshbandit_lab._wording import Show, progress_bar

WrittenSummary = tuple[dict[str, Any], Path]
"""A summary, and the folder that it was written to."""


def coordinate(
    problem: Problem,
    token: str,
    bind: str,
    advertise: str | None,
    *,
    operator_token: str | None,
    defaults: Defaults,
    report: bool,
) -> WrittenSummary:
    """``meshbandit coordinator``."""
    problem.only_policy()
    require_files_to_coordinate(len(problem.sites))
    endpoint = parse(bind, "--bind", DEFAULT_PORT)
    public = parse(advertise, "--advertise") if advertise else None

    async def serve() -> WrittenSummary:
        async with Coordinator(
            problem, token, endpoint, operator_token=operator_token, defaults=defaults
        ) as coordinator:
            address = coordinator.address
            hint = (
                f"; agents join at {public._replace(port=public.port or address.port)}"
                if public
                else ""
            )
            log.info("listening on %s%s", address, hint)
            log.info("the coordinator's key is %s", coordinator.key.hex())
            with progress_bar() as show:
                coordinator.on_tick = partial(show_session, coordinator, show)
                return await host(coordinator, report=report)

    return asyncio.run(serve())


async def host(
    coordinator: Coordinator, *, report: bool, interrupt_is_final: bool | None = None
) -> WrittenSummary:
    """Serve to the end. SIGINT and SIGTERM end it early, with partial results."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        outcome = Outcome("interrupted", stopped_by(number))
        loop.add_signal_handler(
            number, partial(coordinator.stop, outcome, final=interrupt_is_final)
        )
    if report:
        coordinator.on_result = add_report
    summary = await coordinator.serve()
    session = coordinator.session
    if session.outcome is not None and session.outcome.bad_input:
        raise InputError(session.outcome.reason)
    if session.record.outcome is None:
        log.info("to resume this run, give the same command again")
    return summary, coordinator.folder


def stopped_by(number: signal.Signals) -> str:
    """The reason in the summary of a run that a signal has ended."""
    return f"stopped by {number.name}"


def add_report(folder: Path) -> None:
    """The result is safe by now, so a page that cannot be drawn must not fail the run."""
    from meshbandit_lab._report import write_report

    try:
        write_report(folder)
    except Exception as error:
        log.warning("could not write the report: %s", error)


def show_joining(coordinator: Coordinator, show: Show) -> bool:
    """Show how many agents have joined, and say whether some are still missing."""
    session = coordinator.session
    joined, total = len(session.agents.admissions.agents), len(session.record.sites)
    if not session.record.has_started:
        show(f"{joined} of {total} joined", joined, total)
    return not session.record.has_started


def show_session(coordinator: Coordinator, show: Show) -> None:
    """A coordinator hears nothing while agents learn, so all that it can show is who is done."""
    if show_joining(coordinator, show):
        return
    session = coordinator.session
    members = session.members()
    expected = sum(site.membership != "removed" for site in session.record.sites)
    text = f"{len(members)} of {expected} joined; learning"
    show(text, sum(map(session.agents.is_done, members)), len(members))
