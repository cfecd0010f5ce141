"""A result in words, the same on the terminal and in the report."""

from meshbandit_lab._wording.answers import answer_in_words, number, policy_title

__all__ = ["answer_in_words", "number", "policy_title"]
