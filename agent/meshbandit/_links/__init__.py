"""Reliable, ordered delivery between neighbours, over connections that lose messages."""

from meshbandit._links.channel import Channel

__all__ = ["Channel"]
