"""The HTTP sidecar, for applications in any language."""

from meshbandit._api.http.sidecar import Sidecar

__all__ = ["Sidecar"]
