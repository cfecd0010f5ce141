"""Follows the manual's walk-through in network namespaces that have no route to anywhere else."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from support import DEADLINE_SECONDS, ROOT, summary_of
from system.containers import SYSTEM, output_of, require_root_and

pytestmark = SYSTEM
MANUAL = (ROOT / "docs" / "deployment.md").read_text()
# Each host is number 2 on its network, and the router number 1. Only Berlin's is public.
NETWORKS = {
    4: {"berlin": "192.0.2.", "oslo": "10.0.1.", "lima": "10.0.2."},
    6: {"berlin": "2001:db8:1::", "oslo": "fd00:1::", "lima": "fd00:2::"},
}
ROUTER = """
table {family} router {{
    chain inbound {{
        type nat hook prerouting priority -100
        tcp dport 17401 dnat to {oslo}:7401
    }}
    chain outbound {{
        type nat hook postrouting priority 100
        iifname != berlin masquerade
    }}
    chain crossing {{
        type filter hook forward priority 0
        oifname != berlin ct state new ct status & dnat == 0 drop
    }}
}}
"""
REWARDS = {
    "berlin": re.search(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[1],
    "oslo": "site,arm,reward\noslo,acme,1\noslo,globex,1\noslo,globex,0\noslo,initech,0\n",
    "lima": "site,arm,reward\nlima,acme,0\nlima,globex,0.9\nlima,initech,1\n",
}
REWARDS = {host: text + text.partition("\n")[2] * 99 for host, text in REWARDS.items()}


@contextmanager
def hosts(version):
    """Gives, for each host, the words that run a command on it."""
    prefix, networks = f"meshbandit-{secrets.token_hex(4)}", NETWORKS[version]
    router = f"{prefix}-router"
    size, options = ("/24", []) if version == 4 else ("/64", ["nodad"])
    names = f"{networks['berlin']}2 berlin.example\n{networks['berlin']}1 oslo.example\n"
    with ExitStack() as stack:
        for host in ("router", *networks):
            output_of("ip", "netns", "add", f"{prefix}-{host}")
            stack.callback(output_of, "ip", "netns", "delete", f"{prefix}-{host}")
            output_of("ip", "-n", f"{prefix}-{host}", "link", "set", "lo", "up")
        for host, network in networks.items():
            space = f"{prefix}-{host}"
            peer = "peer", "name", "eth0", "netns", space
            output_of("ip", "-n", router, "link", "add", host, "type", "veth", *peer)
            for where, device, number in ((router, host, 1), (space, "eth0", 2)):
                address = f"{network}{number}{size}"
                output_of("ip", "-n", where, "address", "add", address, "dev", device, *options)
                output_of("ip", "-n", where, "link", "set", device, "up")
            output_of("ip", "-n", space, "route", "add", "default", "via", f"{network}1")
            settings = Path("/etc/netns") / space  # `ip netns exec` lays it over /etc.
            settings.mkdir(parents=True)
            stack.callback(shutil.rmtree, settings)
            (settings / "hosts").write_text(names)
            (settings / "nsswitch.conf").write_text("hosts: files\n")
        on_router = "ip", "netns", "exec", router
        switch = "ipv4/ip_forward" if version == 4 else "ipv6/conf/all/forwarding"
        output_of(*on_router, "sh", "-c", f"echo 1 > /proc/sys/net/{switch}")
        family, oslo = ("ip", "{}2") if version == 4 else ("ip6", "[{}2]")
        rules = ROUTER.format(family=family, oslo=oslo.format(networks["oslo"]))
        output_of(*on_router, "nft", "-f", "-", input=rules)
        yield {host: ["ip", "netns", "exec", f"{prefix}-{host}", "sh", "-c"] for host in networks}


def follow(on, commands, folder):
    """Start them together, each in its host's folder, and give their codes and output."""
    variables = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    processes = [
        subprocess.Popen(
            [*on[host], command],
            cwd=folder / host,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        for host, command in commands
    ]
    try:
        printed = [each.communicate(timeout=DEADLINE_SECONDS)[0] for each in processes]
    finally:
        for each in processes:
            if each.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(each.pid, 9)
                print(each.communicate()[0])
    return [each.returncode for each in processes], printed


@pytest.fixture
def commands(tmp_path):
    """Lays out the hosts' files as the manual says, and gives its commands with their hosts."""
    require_root_and("ip", "nft", "openssl")
    for host, rows in REWARDS.items():
        (tmp_path / host).mkdir()
        (tmp_path / host / "rewards.csv").write_text(rows)
    (host, first), *others = re.findall(r"```sh\n# on (\w+).*?\n(.*?)```", MANUAL, re.DOTALL)
    output_of("sh", "-c", first, cwd=tmp_path / host)
    for other in REWARDS.keys() - {host}:
        shutil.copy(tmp_path / host / "token", tmp_path / other)
    return others


def check_against_the_pooled_rows(summary, folder):
    rows = "".join(text.partition("\n")[2] for text in REWARDS.values())
    (folder / "all.csv").write_text("site,arm,reward\n" + rows)
    pooled = summary_of("run", "--rewards", "all.csv", "--policy", "split", cwd=folder)
    assert (summary["eliminated"], summary["pulls"]) == (pooled["eliminated"], pooled["pulls"])


@pytest.mark.parametrize("version", [4, 6])
def test_the_walk_through(commands, version, tmp_path):
    if version == 6:
        commands = [(host, text.replace("0.0.0.0", "[::]")) for host, text in commands]
        host, text = commands[-1]
        commands[-1] = host, text.replace("berlin.example", "[2001:db8:1::2]")
    with hosts(version) as on:
        codes, printed = follow(on, commands, tmp_path)
    assert codes == [0, 0, 0, 0], printed
    assert "The best arm is globex" in printed[0]
    summary = json.loads((tmp_path / "berlin" / "result" / "summary.json").read_text())
    assert summary["decided"]
    assert summary["regret"] is None
    assert (summary["policy"], summary["private"]["colluders"]) == ("split", 2)
    check_against_the_pooled_rows(summary, tmp_path)


def test_the_private_variant(commands, tmp_path):
    coordinator = re.search(r"```sh\n# privately, on (\w+)\n(.*?)```", MANUAL, re.DOTALL).groups()
    agents = [(host, f"{text.rstrip()} --private --trace") for host, text in commands[1:]]
    with hosts(4) as on:
        codes, printed = follow(on, [coordinator, *agents], tmp_path)
    assert codes == [0, 0, 0, 0], printed
    assert "The best arm is globex" in printed[0]
    summary = json.loads((tmp_path / "berlin" / "result" / "summary.json").read_text())
    assert summary["private"]["colluders"] == 2

    (trace,) = (tmp_path / "lima").glob("trace-*.jsonl")
    sent = [each for each in map(json.loads, trace.read_text().splitlines()) if each.get("sum")]
    assert sent
    # Without its mask, each would be small or 0, but for a few that hold the bits of a float.
    assert all(number > 2**32 for each in sent for block in each["sum"] for number in block)
    check_against_the_pooled_rows(summary, tmp_path)


def test_two_neighbours_behind_nat_are_refused_by_name(commands, tmp_path):
    *others, (_, on_lima) = commands
    others = [each for each in others if each[0] != "oslo"]
    on_oslo = on_lima.replace("lima", "oslo")
    with hosts(4) as on:
        codes, printed = follow(on, [*others, ("oslo", on_oslo), ("lima", on_lima)], tmp_path)
    assert codes == [2, 2, 2, 2], printed
    assert "--outbound-only, but these are: oslo and lima" in printed[0]
