"""The coordinator's event loop, and the client that sends it commands."""

from meshbandit_coordinator._server.client import send_command
from meshbandit_coordinator._server.defaults import Defaults, kept_operator_token
from meshbandit_coordinator._server.server import Coordinator

__all__ = ["Coordinator", "Defaults", "kept_operator_token", "send_command"]
