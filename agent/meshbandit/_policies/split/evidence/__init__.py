"""Split's test: from each period's totals to dropped arms, a winner and the next shares.

A site's *guess* is what it expects of an arm before a period, and covariates add a *shift* to it.
Both only lower the noise. An arm's *score* is its guess, corrected by the rewards that were seen.
A *comparison* totals scores over the same periods, and the *stage* goes up when a new one begins.
The *field* is the arms that are not ruled out, and an *entrant* joins it late. An arm is *settled*
when it is within the tolerance of the leader. A comparison is *mature*, and may drop arms, once it
has spent the minimum duration. The test allows an *imbalance* for sites whose requests are not
quite in their proportions, and a *slack* for the rounding of masked sums.
"""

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
