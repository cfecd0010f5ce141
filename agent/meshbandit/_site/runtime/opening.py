"""Opens an agent in the state folder that its flags name, or else in the default one."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from meshbandit._base import InputError, MeshbanditError
from meshbandit._base.system import log
from meshbandit._mesh.transport import Pin
from meshbandit._site.core import BACKUP_PART
from meshbandit._site.runtime.agent import Agent
from meshbandit._site.runtime.asking import ask_for_run
from meshbandit._site.runtime.default_folders import DefaultFolders
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._storage.disk import Journal, JournalBusyError

_BRIEF_SECONDS = 1.5  # The wait for a coordinator, if the agent could resume without one.


@asynccontextmanager
async def open_agent(
    options: AgentOptions, pin: Pin, told_run: str | None = None
) -> AsyncIterator[Agent]:
    """``told_run`` is the coordinator's run, if it has just said so to an earlier agent."""
    may_be_live = options.feed in ("live", "measured")
    folders = DefaultFolders(options) if options.state is None and may_be_live else None
    run = None if folders is None else told_run or await _find_live_run(options, folders, pin)
    async with AsyncExitStack() as stack:
        if folders is None or run is None:
            if options.durable and not options.state:
                raise InputError("--durable needs --state, in a run that is not live")
            yield await stack.enter_async_context(Agent(options, pin))
        else:
            yield await _open_by_default(options, pin, folders, run, stack)


async def _find_live_run(options: AgentOptions, folders: DefaultFolders, pin: Pin) -> str | None:
    """None for a run with a horizon, which has no default folder."""
    if options.feed == "live":
        folders.check()
    if pin.key is None:  # Else a holder of the join token could name a run that has no pin yet.
        for folder in folders.noted():
            pin.read(folder)
    last_run = folders.last_run()
    try:
        seconds = options.join_timeout if last_run is None else _BRIEF_SECONDS
        current = await ask_for_run(options, pin, seconds, _backup_in(folders.noted()))
    except MeshbanditError:
        if last_run is None:
            raise
        return last_run
    return current.run if current.is_live else None


def _backup_in(folders: Iterable[Path]) -> bytes:
    """With it, a coordinator that has lost its journal can go on with this site's run."""
    for folder in folders:
        with suppress(MeshbanditError), closing(Journal(folder, "agent")) as journal:
            return journal.stored.parts.get(BACKUP_PART, b"")
    return b""


async def _open_by_default(
    options: AgentOptions, pin: Pin, folders: DefaultFolders, run: str, stack: AsyncExitStack
) -> Agent:
    for folder in folders.of(run):
        agent = Agent(replace(options, state=folder), pin, only_run=run)
        try:
            await stack.enter_async_context(agent)
            break
        except JournalBusyError:
            continue
    else:
        raise InputError(
            f"site {options.site} already has an agent on this machine, which is using {folder}"
        )
    folders.note(folder, run)
    log.info("keeping state in %s", folder)

    def remove_if_unused() -> None:
        if agent.core.record.mesh is None and agent.core.released is None:
            folders.remove(folder)

    agent.on_forgotten = lambda: folders.remove(folder)
    stack.callback(remove_if_unused)
    return agent
