"""The moments of rewards, tests by betting, confidence sequences and seeded randomness."""

from meshbandit._stats import betting, confidence
from meshbandit._stats.arrays import Flags, Floats, Integers
from meshbandit._stats.challengers import challengers
from meshbandit._stats.left_out import LEFT_OUT_COLUMNS, BothScores, LeftOut, LeftOutRows
from meshbandit._stats.moments import Moments, resized
from meshbandit._stats.randomness import Purpose, Streams, generator, streams, uniform
from meshbandit._stats.regression import Fit, Regression
from meshbandit._stats.residuals import KNOTS, Residuals
from meshbandit._stats.shuffling import shuffled
from meshbandit._stats.special import relative_entropy, wright_omega
from meshbandit._stats.strata import LARGEST_EXCESS, SiteLog, stratified_means

__all__ = [
    "KNOTS",
    "LARGEST_EXCESS",
    "LEFT_OUT_COLUMNS",
    "BothScores",
    "Fit",
    "Flags",
    "Floats",
    "Integers",
    "LeftOut",
    "LeftOutRows",
    "Moments",
    "Purpose",
    "Regression",
    "Residuals",
    "SiteLog",
    "Streams",
    "betting",
    "challengers",
    "confidence",
    "generator",
    "relative_entropy",
    "resized",
    "shuffled",
    "stratified_means",
    "streams",
    "uniform",
    "wright_omega",
]
