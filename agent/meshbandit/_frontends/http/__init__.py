"""The HTTP sidecar, for applications in any language."""

from meshbandit._frontends.http.sidecar import Sidecar

__all__ = ["Sidecar"]
