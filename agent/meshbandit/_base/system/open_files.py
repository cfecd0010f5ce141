"""The limit on the files and sockets that this process may have open."""

import resource

_ENOUGH = 10_240  # macOS refuses a higher soft limit, whatever the hard one is.


def raise_open_files_limit() -> int:
    """Raise the soft limit as far as is useful and allowed, and return how many that gives.

    Soft limits of 256 or 1,024 are common, for the sake of old programs that use ``select``.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
