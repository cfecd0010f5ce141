"""Array types, seeded randomness and confidence sequences."""

from meshbandit._numerics import betting, confidence
from meshbandit._numerics.arrays import Flags, Floats, Integers
from meshbandit._numerics.randomness import Purpose, Streams, generator, streams, uniform
from meshbandit._numerics.shuffling import shuffled
from meshbandit._numerics.special import relative_entropy, wright_omega
from meshbandit._numerics.summed import Summed

__all__ = [
    "Flags",
    "Floats",
    "Integers",
    "Purpose",
    "Streams",
    "Summed",
    "betting",
    "confidence",
    "generator",
    "relative_entropy",
    "shuffled",
    "streams",
    "uniform",
    "wright_omega",
]
