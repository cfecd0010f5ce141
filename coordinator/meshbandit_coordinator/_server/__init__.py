"""The coordinator's event loop."""

from meshbandit_coordinator._server.defaults import Defaults
from meshbandit_coordinator._server.server import Coordinator

__all__ = ["Coordinator", "Defaults"]
