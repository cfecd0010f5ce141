"""What people read: a result in words, the same everywhere, and the progress of a long job."""

from meshbandit_lab._wording.answers import (
    answer_in_words,
    intervals_in_words,
    losses_in_words,
    measure,
    number,
    policy_title,
    requests_in_words,
    unmeasured,
    unmeasured_in_words,
    weighted,
)
from meshbandit_lab._wording.progress import Show, progress_bar

__all__ = [
    "Show",
    "answer_in_words",
    "intervals_in_words",
    "losses_in_words",
    "measure",
    "number",
    "policy_title",
    "progress_bar",
    "requests_in_words",
    "unmeasured",
    "unmeasured_in_words",
    "weighted",
]
