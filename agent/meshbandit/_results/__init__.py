"""What a site or a mesh has found, in the user's own names and units."""

from meshbandit._results.alarms import Alarm, alarm_facts, reward_alarms
from meshbandit._results.counts import add_counts, count_facts
from meshbandit._results.findings import (
    equal_request_facts,
    equal_weights_warning,
    findings_facts,
    history_facts,
    request_counts,
    site_means,
)
from meshbandit._results.holds import held
from meshbandit._results.views import answer, combine, question

__all__ = [
    "Alarm",
    "add_counts",
    "alarm_facts",
    "answer",
    "combine",
    "count_facts",
    "equal_request_facts",
    "equal_weights_warning",
    "findings_facts",
    "held",
    "history_facts",
    "question",
    "request_counts",
    "reward_alarms",
    "site_means",
]
