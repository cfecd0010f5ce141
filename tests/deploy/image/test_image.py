"""What a failed build of the agents' image says."""

from types import SimpleNamespace

import pytest

from meshbandit import RunError
from meshbandit_deploy._docker import image


def test_a_failed_build_gives_its_cause_and_its_last_output():
    events = [
        {"stream": "no such library\n"},
        {"errorDetail": {"code": 1, "message": "pip failed"}},
    ]
    engine = SimpleNamespace(build=lambda **arguments: events)
    with pytest.raises(RunError, match="cannot build the image: pip failed\nno such library"):
        image._build(engine, "name", {})
