"""``meshbandit run``: a whole mesh as processes on this machine."""

from meshbandit_deploy._local.run import run_locally

__all__ = ["run_locally"]
