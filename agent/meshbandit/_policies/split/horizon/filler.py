"""Where split's measurements come from in a run with a horizon."""

from meshbandit._serving import PlanFiller


class PeriodFiller(PlanFiller):
    """Each period compares all candidates anew, so a trend in the rewards favours none."""

    assumes_no_drift = False
