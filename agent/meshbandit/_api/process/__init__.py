"""An agent as a process of its own, with the measurer or the sidecar that feeds it."""

from meshbandit._api.process.measuring import Measurer
from meshbandit._api.process.running import measurers, serve_site, serve_until_signal

__all__ = ["Measurer", "measurers", "serve_site", "serve_until_signal"]
