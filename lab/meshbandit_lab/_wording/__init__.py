"""What people read: a result in words, the same everywhere, and the progress of a long job."""

from meshbandit_lab._wording.answers import answer_in_words, number, policy_title
from meshbandit_lab._wording.progress import Show, progress_bar

__all__ = ["Show", "answer_in_words", "number", "policy_title", "progress_bar"]
