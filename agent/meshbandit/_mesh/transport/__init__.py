"""Encrypted ZeroMQ sockets, with their addresses and keys."""

from meshbandit._mesh.transport.addresses import DEFAULT_PORT, Endpoint, facing, parse, resolve
from meshbandit._mesh.transport.keys import (
    OPERATOR_TOKEN_VARIABLE,
    TOKEN_VARIABLE,
    Credentials,
    KeyPair,
    find_coordinator_key,
    find_operator_token,
    find_token,
    operator_keys,
    token_keys,
    token_mark,
)
from meshbandit._mesh.transport.peer_sockets import PeerSockets
from meshbandit._mesh.transport.pin import Pin
from meshbandit._mesh.transport.reception import Reception, open_port
from meshbandit._mesh.transport.sockets import Listener, new_context
from meshbandit._mesh.transport.uplink import Uplink

__all__ = [
    "DEFAULT_PORT",
    "OPERATOR_TOKEN_VARIABLE",
    "TOKEN_VARIABLE",
    "Credentials",
    "Endpoint",
    "KeyPair",
    "Listener",
    "PeerSockets",
    "Pin",
    "Reception",
    "Uplink",
    "facing",
    "find_coordinator_key",
    "find_operator_token",
    "find_token",
    "new_context",
    "open_port",
    "operator_keys",
    "parse",
    "resolve",
    "token_keys",
    "token_mark",
]
