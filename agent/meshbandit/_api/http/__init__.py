"""The HTTP sidecar, for applications in any language."""

from meshbandit._api.http.aside import put_choices_first
from meshbandit._api.http.sidecar import Sidecar

__all__ = ["Sidecar", "put_choices_first"]
