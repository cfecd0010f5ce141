"""Reproduces the paper's figures."""

from meshbandit_lab._paper.figures import reproduce

__all__ = ["reproduce"]
