"""Encrypted ZeroMQ sockets, with their addresses and keys."""

from meshbandit._transport.addresses import DEFAULT_PORT, Endpoint, facing, parse, resolve
from meshbandit._transport.keys import TOKEN_VARIABLE, KeyPair, find_token, token_keys
from meshbandit._transport.peer_sockets import PeerSockets
from meshbandit._transport.sockets import Listener, new_context
from meshbandit._transport.uplink import Uplink

__all__ = [
    "DEFAULT_PORT",
    "TOKEN_VARIABLE",
    "Endpoint",
    "KeyPair",
    "Listener",
    "PeerSockets",
    "Uplink",
    "facing",
    "find_token",
    "new_context",
    "parse",
    "resolve",
    "token_keys",
]
