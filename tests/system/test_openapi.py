"""schemathesis tries a real sidecar with requests made from its own description, good and bad."""

import subprocess
import sys

import pytest
from live_support import call
from support import free_port, until

pytestmark = pytest.mark.system

SECRET = "a-bearer-token"
BEARER = {"Authorization": f"Bearer {SECRET}"}

# Every check is on. These assume what is untrue by design, and said in the description.
SETTINGS = """
# A request of the right form may still name an arm that does not exist, or be too long.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "304", "404", "413", "422"]

# A wrong request may be refused for its length before it is read.
[checks.negative_data_rejection]
expected-statuses = ["400", "401", "404", "405", "413", "422"]

# The protocol has 400 for most of those.
[[operations]]
include-path-regex = "^/ofrep/"
checks.positive_data_acceptance.expected-statuses = ["2xx", "304", "400", "404"]
"""


def test_schemathesis_finds_no_fault(tmp_path, start):
    url, port = f"tcp://127.0.0.1:{free_port()}", free_port()
    mesh = "--live", "--policy", "split", "--sites", "north", "--arm-names", "a,b"
    start("coordinator", "--bind", url, *mesh)
    flags = "--site", "north", "--http", port, "--state", "state", "--decision-log", "decisions"
    agent = start("agent", "--join", url, *flags, MESHBANDIT_HTTP_TOKEN=SECRET)
    until(lambda: call(port, "GET", "/healthz"))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    done = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run"),
            f"http://127.0.0.1:{port}/openapi.json",
            *("--header", f"Authorization: Bearer {SECRET}"),
            *("--seed", "1", "--max-examples", "30", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert call(port, "GET", "/status", headers=BEARER)["choices"] > 10
    assert "Traceback" not in agent.stderr and len(agent.stderr) < 20_000
