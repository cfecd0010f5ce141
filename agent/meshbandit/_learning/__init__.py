"""Hosts a policy's learner for one experiment at one site, and puts its findings into words."""

from meshbandit._learning.alarms import Alarm, alarm_facts, reward_alarms
from meshbandit._learning.counts import add_counts, count_facts
from meshbandit._learning.findings import (
    History,
    equal_request_facts,
    equal_weights_warning,
    findings_facts,
    history_facts,
    request_counts,
    site_means,
)
from meshbandit._learning.holds import held
from meshbandit._learning.host import LearnerHost, Observations, refusal
from meshbandit._learning.learner import Host, Learner, Snapshot
from meshbandit._learning.views import (
    answer,
    combine,
    question,
)

__all__ = [
    "Alarm",
    "History",
    "Host",
    "Learner",
    "LearnerHost",
    "Observations",
    "Snapshot",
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
    "refusal",
    "request_counts",
    "reward_alarms",
    "site_means",
]
