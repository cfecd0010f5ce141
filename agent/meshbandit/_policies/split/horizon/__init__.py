"""Split over sockets when the run has a horizon: one period at a time, with no clock."""

from meshbandit._policies.split.horizon.filler import PeriodFiller
from meshbandit._policies.split.horizon.learner import HorizonLearner, SlotPlan, SlotTotals

__all__ = ["HorizonLearner", "PeriodFiller", "SlotPlan", "SlotTotals"]
