"""Runs an agent as a process of its own, until its run ends or a signal ends it."""

import asyncio
import signal
from collections.abc import Sequence

from msgspec.structs import replace

from meshbandit._api.process.measuring import Measurer
from meshbandit._base.system import log
from meshbandit._config import SiteSettings
from meshbandit._site.runtime import AgentOptions, Companion, serve


def serve_site(options: AgentOptions) -> None:
    """Serve with the measurer or the sidecar that the options ask for."""
    companions = measurers(options)
    if options.http is not None:
        from meshbandit._api.http import Sidecar, put_choices_first  # aiohttp is slow to load.

        put_choices_first()
        companions.append(Sidecar(options.http, options.http_token_file))
    is_complete = serve_until_signal(options, companions)
    log.info("the run is complete" if is_complete else "stopped by SIGTERM")


def measurers(settings: SiteSettings) -> list[Companion]:
    if settings.pull is None and settings.exec is None:
        return []
    return [
        Measurer(
            settings.pull,
            settings.exec,
            settings.pull_timeout,
            settings.pull_retries,
            settings.skip_failing_arms,
        )
    ]


def serve_until_signal(options: AgentOptions, companions: Sequence[Companion]) -> bool:
    """Whether the run is complete. At SIGINT or SIGTERM the agent leaves in good order.

    A live agent is a service, and SIGTERM is the usual way to end one. Any other signal or agent is
    an interruption, and raises KeyboardInterrupt.
    """
    received: list[int] = []

    async def main() -> None:
        task = asyncio.current_task()
        assert task is not None

        def leave(number: int) -> None:
            received.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, leave, number)
        try:
            await serve(replace(options, owns_loop=True), companions)
        finally:
            signal.set_wakeup_fd(-1)  # asyncio closes it first, and a signal then prints an error.

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        if options.feed != "live" or received[:1] != [signal.SIGTERM]:
            raise KeyboardInterrupt from None
        return False
    return True
