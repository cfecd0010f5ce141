"""Carries packets around links that are down, and between sites that are not neighbours.

A site that needs a route floods an advert, and so does the site that it seeks. Every site keeps the
neighbour from which it had each site's newest advert over the fewest hops. That is distance-vector
routing with sequence numbers, which has no loops (Perkins and Bhagwat 1994). It runs only on
demand, so a mesh whose links are all up sends nothing for it.
"""

from meshbandit._mesh.routes.router import Packet, Router

__all__ = ["Packet", "Router"]
