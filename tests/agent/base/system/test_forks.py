"""Which sockets a forked child lets go of."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, socket, stat, sys
from meshbandit._base.system import port_not_inherited

listener, other = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
address = listener.getsockname()
dialled, (accepted, _) = socket.create_connection(address), listener.accept()
datagrams = socket.socket(type=socket.SOCK_DGRAM)
socket.setdefaulttimeout(5)
with port_not_inherited(sys.argv[1], address[1]):
    if os.fork() == 0:
        for each in listener, accepted, dialled, other, datagrams:
            print(stat.S_ISSOCK(os.fstat(each.fileno()).st_mode), end=" ")
        sys.exit()
    os.wait()
print(os.get_blocking(other.fileno()))
"""


@pytest.mark.parametrize(
    ("host", "is_kept"), [("127.0.0.1", False), ("0.0.0.0", False), ("127.0.0.2", True)]
)
def test_only_the_port_and_its_connections_are_released(host, is_kept):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, host], text=True)
    assert output.split() == [str(is_kept)] * 2 + ["True"] * 4
