"""The first process of each container in docker-compose.yml, given the name of its service.

It stays small, and leaves the work to a child that it can start again.
"""

import os
import socket
import stat
import sys
from functools import partial
from itertools import count
from pathlib import Path

from meshbandit._base import RunError
from meshbandit._base.system import log, prepare_output
from meshbandit_deploy._compose.handshake import Announcement, ComposeHandshake
from meshbandit_deploy._process import IMAGE_USER, exit_code_of, supervise

_STATE, _RUNS, _SCENARIO = Path("/state"), Path("runs"), Path("/scenario")


def _coordinator() -> int:
    _give_up_root()
    with ComposeHandshake(_STATE).opened() as board:
        board.agents = _count_agents()
        log.info("counted %d agents; --scale agent=N sets their number", board.agents)
        return supervise(partial(_coordinate, board))


def _coordinate(board: ComposeHandshake) -> int:
    from meshbandit_deploy._compose.coordinator import coordinate

    return coordinate(board, _SCENARIO, os.environ.get("MESHBANDIT_SCENARIO", ""), _RUNS)


def _give_up_root() -> None:
    """Become a user whose files the owner of the results' folder can read and delete."""
    if os.getuid() != 0:
        return
    runs, scenario = _RUNS.stat(), _SCENARIO.stat()
    if runs.st_uid == 0 and scenario.st_uid != 0 and not any(_RUNS.iterdir()):
        os.chown(_RUNS, scenario.st_uid, scenario.st_gid)  # It was missing, so Docker made it.
        runs = _RUNS.stat()
    if runs.st_uid == 0:  # As any folder seems to be on a rootless engine. Share it by its group.
        _RUNS.chmod(runs.st_mode | stat.S_IRWXG)
        os.umask(0o002)
    os.setgroups([IMAGE_USER])
    os.setgid(runs.st_gid)
    os.setuid(runs.st_uid or IMAGE_USER)


def _count_agents() -> int:
    """A service's name has one address for each replica that has started."""
    try:
        return len(set(socket.gethostbyname_ex("agent.")[2]))
    except OSError:
        raise RunError("no agent is running; start with docker compose up") from None


def _agent() -> int:
    os.umask(0o007)  # The coordinator, another user of the group, clears up after a run.
    board = ComposeHandshake(_STATE)
    try:
        notice = board.wait_for_notice()
        if not notice.is_over:
            supervise(partial(_serve, board, notice), should_stop=board.is_over)
    finally:
        board.sign_off(socket.gethostname())
    return 0


def _serve(board: ComposeHandshake, notice: Announcement) -> int:
    """Replicas have no index, so each takes the first journal that no other holds."""
    import asyncio

    from meshbandit._api.process import serve_until_signal
    from meshbandit._site.runtime import Agent, AgentOptions
    from meshbandit._storage.disk import JournalBusyError

    async def tell_site(agent: Agent) -> None:
        while not (host := agent.core.first_host):
            await asyncio.sleep(0.05)
        site, address = host.mesh.sites[host.assignment.site], agent.core.record.contact.address
        log.info("serving %s at %s from slot %d", site, address, host.pull_counter.slot)

    for number in count():
        options = AgentOptions(
            join="tcp://coordinator",
            token=board.token(),
            state=Path(notice.state) / f"agent-{number}",
            durable=notice.durable,
            join_timeout=0,
            out=Path(notice.state) / "trace",
        )
        try:
            serve_until_signal(options, [tell_site])
        except JournalBusyError:
            continue
        return 0
    raise AssertionError


def _watcher() -> int:
    """Starts once the coordinator has accepted the scenario, and only stays until the end."""
    board = ComposeHandshake(_STATE)
    try:
        board.wait_for_end()
    finally:
        board.sign_off(socket.gethostname())
    return 0


def main(role: str) -> int:
    prepare_output()
    code = exit_code_of({"agent": _agent, "coordinator": _coordinator, "watcher": _watcher}[role])
    # Any other code would have Docker start an agent again, for a run that has ended.
    return code if role == "coordinator" else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
