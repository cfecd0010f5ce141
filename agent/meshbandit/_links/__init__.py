"""Reliable, ordered delivery between neighbours, over connections that lose messages."""

from meshbandit._links.link import Link

__all__ = ["Link"]
