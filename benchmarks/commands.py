"""What each command costs from start to exit, when it has next to nothing to do."""

import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import COMMAND, Figure, interleaved, ratios, timed
from benchmarks.serving import AGENT, OPERATOR_TOKEN, sidecars

_REPEATS = 11
_FLOOR = (
    "import hashlib, msgspec, typer, zmq;"
    " hashlib.scrypt(b'token', salt=b'salt', n=2**14, r=8, p=1, dklen=64)"
)
_SIX_ROWS = """\
site,a,b,c
s1,0.1,0.5,0.3
s2,0.2,0.6,0.3
s3,0.4,0.5,0.2
s4,0.3,0.7,0.3
s5,0.6,0.5,0.3
s6,0.1,0.4,0.5
"""


def measure(folder: Path) -> Iterator[Figure]:
    (folder / "six.csv").write_text(_SIX_ROWS)
    (folder / "token").write_text(OPERATOR_TOKEN)
    numbers = itertools.count()

    def cpu(*words: object) -> Callable[[], float]:
        """Each ``{}`` becomes a new number."""
        return lambda: (
            timed(*(str(word).format(next(numbers)) for word in words), cwd=folder).cpu_seconds
        )

    with sidecars(folder, [AGENT] * 2) as servers:
        flags = "--join", servers[0].join, "--operator-token-file", "token"
        operators = {
            name: cpu(*COMMAND, *name.split(), *arguments, *flags)
            for name, arguments in {
                "experiment list": (),
                "site list": (),
                "arm add": ("new-{}",),
                "experiment start": ("new-{}", "--arm-names", "a,b"),
                "collect": (),
            }.items()
        }
        others = {name: cpu(*COMMAND, name, "--means", "six.csv") for name in ("check", "run")}
        floor = {"floor": cpu(sys.executable, "-c", _FLOOR)}
        seconds = interleaved(_REPEATS, floor | operators | others)
    yield from (Figure(f"{name}, CPU seconds", values) for name, values in seconds.items())
    for name in operators | others:
        target = 1.5 if name in operators else None
        yield Figure(f"{name} / floor", ratios(seconds[name], seconds["floor"]), at_most=target)
