"""What a site or a mesh has found: one typed ``Answer``, how it is built, and how it is worded.

Importing it loads no numpy, so that ``collect`` starts fast.
"""

from meshbandit._base import number
from meshbandit._results.answer import (
    Answer,
    ArmOnMetric,
    Basis,
    Coverage,
    Dates,
    Decision,
    Estimate,
    Gap,
    MetricAnswer,
    Question,
    SiteRequests,
    doc,
)
from meshbandit._results.briefing import (
    Briefing,
    briefing_of,
    briefing_style,
    idle_metrics,
    verdict_of,
)
from meshbandit._results.building import (
    NO_FINDINGS,
    Learned,
    answer_of,
    share_history,
    site_means,
    site_requests,
)
from meshbandit._results.combining import combine
from meshbandit._results.counts import Counts, add_counts, counts_of
from meshbandit._results.flat import Flat, as_json, from_json, json_keys, json_struct
from meshbandit._results.lifts import Bar, LiftTable
from meshbandit._results.setup import Setup
from meshbandit._results.sites import SiteOverview, site_overview
from meshbandit._results.status import ExperimentStatus, LiveStatus, NeighbourStatus, OwnEvidence
from meshbandit._results.wording import TESTS, Wording, count_cells, interval

__all__ = [
    "NO_FINDINGS",
    "TESTS",
    "Answer",
    "ArmOnMetric",
    "Bar",
    "Basis",
    "Briefing",
    "Counts",
    "Coverage",
    "Dates",
    "Decision",
    "Estimate",
    "ExperimentStatus",
    "Flat",
    "Gap",
    "Learned",
    "LiftTable",
    "LiveStatus",
    "MetricAnswer",
    "NeighbourStatus",
    "OwnEvidence",
    "Question",
    "Setup",
    "SiteOverview",
    "SiteRequests",
    "Wording",
    "add_counts",
    "answer_of",
    "as_json",
    "briefing_of",
    "briefing_style",
    "combine",
    "count_cells",
    "counts_of",
    "doc",
    "from_json",
    "idle_metrics",
    "interval",
    "json_keys",
    "json_struct",
    "number",
    "share_history",
    "site_means",
    "site_overview",
    "site_requests",
    "verdict_of",
]
