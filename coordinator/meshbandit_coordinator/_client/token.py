"""The operator's token that a coordinator keeps for its user, if it is given none."""

import os
from pathlib import Path

from meshbandit._base.system import state_home
from meshbandit._mesh.transport import find_operator_token


def operator_token_path() -> Path:
    return state_home() / "operator-token"


def kept_operator_token() -> str | None:
    """The one that a coordinator has made for this user, if any has."""
    path = operator_token_path()
    return find_operator_token(path) if os.path.lexists(path) else None
