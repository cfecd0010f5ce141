"""Split's test: from each period's totals to dropped arms, a winner and the next shares."""

from meshbandit._policies.split.evidence.comparison import PairGap
from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.evidence.exits import Exit
from meshbandit._policies.split.evidence.period import (
    PRIOR_SAMPLES,
    Allocation,
    PeriodTime,
    PeriodTotals,
    draw_arms,
    guess,
    period_layouts,
    site_totals,
)

__all__ = [
    "PRIOR_SAMPLES",
    "Allocation",
    "Evidence",
    "Exit",
    "PairGap",
    "PeriodTime",
    "PeriodTotals",
    "Rules",
    "draw_arms",
    "guess",
    "period_layouts",
    "site_totals",
]
