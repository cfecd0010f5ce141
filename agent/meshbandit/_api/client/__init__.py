"""A sidecar's client for Python, which goes on answering while the sidecar is away."""

from meshbandit._api.client.client import Client, is_local

__all__ = ["Client", "is_local"]
