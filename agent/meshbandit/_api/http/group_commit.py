"""Stores the choices and rewards of requests that arrive together in one transaction."""

import asyncio
from collections.abc import Callable

from meshbandit._api.http.messages import Response
from meshbandit._api.python import LiveAgent


class _Job:
    """One request's work, and then what came of it."""

    __slots__ = ("outcome", "work")

    def __init__(self, work: Callable[[], Response]) -> None:
        self.work = work
        self.outcome: Response | Exception | None = None


class GroupCommit:
    """One transaction costs much the same for one choice as for many."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []

    async def run(self, live: LiveAgent, work: Callable[[], Response]) -> Response:
        """Give the work's answer, or raise its error, once all that it changed is stored."""
        job = _Job(work)
        self._jobs.append(job)
        await asyncio.sleep(0)  # The other requests of this turn of the loop join in.
        if job.outcome is None:
            self._run_all(live)
        if isinstance(job.outcome, Exception):
            raise job.outcome
        assert job.outcome is not None
        return job.outcome

    def _run_all(self, live: LiveAgent) -> None:
        jobs, self._jobs = self._jobs, []
        try:
            with live.batch():
                for job in jobs:
                    try:
                        job.outcome = job.work()
                    except Exception as error:
                        job.outcome = error
        except Exception as error:  # Nothing was stored, so nothing may be acknowledged.
            for job in jobs:
                job.outcome = error
