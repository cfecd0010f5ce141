"""Runs one agent in a process of its own, set up from the settings of a command line."""

import asyncio
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from meshbandit._base import InputError
from meshbandit._frontends import Measurer
from meshbandit._protocol import Feed
from meshbandit._runtime import AgentOptions, Companion, serve
from meshbandit._system import log
from meshbandit_coordinator._settings import Scenario, flag, require_companions

_FEEDS: dict[str, Feed] = {
    "rewards": "file",
    "pull": "measured",
    "exec": "measured",
    "http": "live",
}
_ONLY_WITH = {
    "columns": ("rewards",),
    "encoding": ("rewards",),
    "pull_timeout": ("pull", "exec"),
    "pull_retries": ("pull", "exec"),
    "http_token_file": ("http",),
    "clip": tuple(_FEEDS),
}


def serve_site(
    settings: Scenario, http: str | None, http_token_file: Path | None, **options: Any
) -> None:
    """``meshbandit agent``. ``options`` are those of AgentOptions that are no scenario setting."""
    given = settings.given | {
        name for name, value in (("http", http), ("http_token_file", http_token_file)) if value
    }
    sources = [name for name in _FEEDS if name in given]
    if len(sources) > 1:
        raise InputError(f"{' and '.join(map(flag, sources))} each give the rewards; use one")
    require_companions(given, _ONLY_WITH)
    site, arm, reward = settings.columns
    agent_options = AgentOptions(
        feed=_FEEDS[sources[0]] if sources else "coordinator",
        rewards=Path(settings.rewards) if settings.rewards else None,
        columns=(site, arm, reward),
        encoding=settings.encoding,
        range=settings.range if "range" in given else None,
        minimize=settings.minimize,
        clip=settings.clip,
        reward_window=settings.reward_window if "reward_window" in given else None,
        default_reward=settings.default_reward,
        state=Path(settings.state) if settings.state else None,
        durable=settings.durable,
        trace=settings.trace,
        **options,
    )
    companions = measurers(settings)
    if http is not None:
        from meshbandit._frontends.http import Sidecar

        companions.append(Sidecar(http, http_token_file))
    serve_until_signal(agent_options, companions)
    log.info("the run is complete")


def measurers(settings: Scenario) -> list[Companion]:
    if settings.pull is None and settings.exec is None:
        return []
    return [Measurer(settings.pull, settings.exec, settings.pull_timeout, settings.pull_retries)]


def serve_until_signal(options: AgentOptions, companions: Sequence[Companion]) -> None:
    """SIGINT and SIGTERM leave in good order, and then raise KeyboardInterrupt."""

    async def main() -> None:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            await serve(replace(options, owns_loop=True), companions)
        finally:
            signal.set_wakeup_fd(-1)  # asyncio closes it first, and a signal then prints an error.

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
