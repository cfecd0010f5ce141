"""What people read: stored results in words, and the progress of a long job."""

from meshbandit_lab._wording.progress import Show, progress_bar
from meshbandit_lab._wording.results import (
    briefing_for,
    certificates_note,
    policy_title,
    wording_of,
)

__all__ = [
    "Show",
    "briefing_for",
    "certificates_note",
    "policy_title",
    "progress_bar",
    "wording_of",
]
