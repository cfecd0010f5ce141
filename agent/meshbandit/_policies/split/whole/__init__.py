"""Counts a finished log once and whole. Each site makes a part, and the parts' sum is judged.

>>> from meshbandit._stats import Moments
>>> log = Moments.of([[8_000, 8_000]], [[1_600, 1_900]], [[1_600, 1_900]])
>>> parts = [site_part(site, 2, log) for site in range(2)]
>>> verdict = verdict_of(read_total(parts[0] + parts[1], sites=2, arms=2), 0.05, 0.0)
>>> verdict.leader, verdict.is_certified, verdict.means.round(4).tolist()
(1, True, [0.2, 0.2375])
"""

from meshbandit._policies.split.whole.learner import LogAnswer, WholeLearner
from meshbandit._policies.split.whole.parts import MeshLog, part_length, read_total, site_part
from meshbandit._policies.split.whole.simulator import count_whole, predict_whole
from meshbandit._policies.split.whole.verdict import Interval, LogVerdict, ThinCell, verdict_of

__all__ = [
    "Interval",
    "LogAnswer",
    "LogVerdict",
    "MeshLog",
    "ThinCell",
    "WholeLearner",
    "count_whole",
    "part_length",
    "predict_whole",
    "read_total",
    "site_part",
    "verdict_of",
]
