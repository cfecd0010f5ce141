"""Split's test: from each period's totals to dropped arms, a winner and the next shares."""

from meshbandit._policies.split.evidence.bets import EXACT_ARMS, is_amount
from meshbandit._policies.split.evidence.comparison import PairGap
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.evidence.exits import Exit
from meshbandit._policies.split.evidence.pairs import PairTotals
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
from meshbandit._policies.split.evidence.rules import Rules

__all__ = [
    "EXACT_ARMS",
    "PRIOR_SAMPLES",
    "Allocation",
    "Evidence",
    "Exit",
    "PairGap",
    "PairTotals",
    "PeriodTime",
    "PeriodTotals",
    "Rules",
    "draw_arms",
    "guess",
    "is_amount",
    "period_layouts",
    "site_totals",
]
