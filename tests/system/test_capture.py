"""What someone who listens on a Compose project's own network gets to see."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest
from system.containers import SYSTEM, docker, inspect, output_of, require_root_and

from meshbandit._mesh.messages import Contact, Heartbeat, encode, round_type

pytestmark = [*SYSTEM, pytest.mark.usefixtures("image")]


@contextmanager
def capture(network, path):
    bridge = f"br-{inspect(network)['Id'][:12]}"
    words = ["tcpdump", "-i", bridge, "-n", "-B", "65536", "-w", "-", "ip and not multicast"]
    with path.open("wb") as file:
        tcpdump = subprocess.Popen(words, stdout=file, stderr=subprocess.PIPE, text=True)
    try:
        assert "listening on" in tcpdump.stderr.readline()
        yield
    finally:
        tcpdump.terminate()
        _, counts = tcpdump.communicate()
    assert "\n0 packets dropped by kernel" in counts


def test_only_neighbours_talk_and_nothing_is_readable(project, image, tmp_path):
    require_root_and("tcpdump")
    project.use_scenario("horizon = 2_000")
    project.compose("up", "--no-start")
    path = tmp_path / "run.pcap"
    with capture(project.network, path):
        summary = project.run("docker compose up --scale agent=8")
    assert summary["status"] == "complete"

    sites = project.sites
    packets = re.findall(r"IP ([\d.]+)\.\d+ > ([\d.]+)\.\d+", output_of("tcpdump", "-nqr", path))
    talking = {frozenset((sites[a], sites[b])) for a, b in packets if a in sites and b in sites}
    edges = json.loads((project.result / "instance.json").read_text())["edges"]
    assert talking == set(map(frozenset, edges))
    assert len(talking) == 16 < 8 * 7 / 2
    others = {address for pair in packets for address in pair} - sites.keys()
    assert len(others) == 1, "only the coordinator is no agent"

    captured = path.read_bytes()
    # CURVE's frames start with this word, so every message of the run is in the capture.
    assert captured.count(b"\x07MESSAGE") >= summary["communication"]["messages"] > 0
    body = round_type({"estimates": (0, 1)})
    unencrypted = encode(body([0.5])) + encode(Heartbeat(False, Contact(bytes(32), None, 0), {}))
    for words in (b"\xa4type\xa5round", b"\xa4type\xa9heartbeat", b"incarnation"):
        assert words in unencrypted
        assert words not in captured
    volume = f"{project.folder.name}_state:/state"
    token = docker("run", "--rm", "--volume", volume, "--entrypoint", "cat", image, "/state/token")
    for text in (token, *summary["pulls"], *summary["estimates"]):
        assert text.encode() not in captured
