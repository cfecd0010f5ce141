"""Agents start also where the system cannot schedule them as batch jobs."""

import errno
import os

import pytest

from meshbandit_deploy._process import spawner


@pytest.mark.parametrize("number", [errno.EPERM, errno.ENOSYS, errno.EINVAL])
def test_a_refused_scheduler_is_no_error(number, monkeypatch):
    def refuse(*arguments):
        asked.append(arguments)
        raise OSError(number, os.strerror(number))

    asked = []
    monkeypatch.setattr(os, "sched_setaffinity", lambda *arguments: None)
    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    spawner._share_cores(0, 100_000)
    assert asked
