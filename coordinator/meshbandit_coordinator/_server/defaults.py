"""What ``meshbandit coordinator`` keeps under the user's state folder, unless told otherwise."""

import hashlib
import os
import secrets
from pathlib import Path

import msgspec

from meshbandit._base import InputError
from meshbandit._base.system import log, make_state_folder, write_private
from meshbandit._mesh.transport import Endpoint
from meshbandit_coordinator._client import kept_operator_token, operator_token_path
from meshbandit_coordinator._scenario import Problem

_OTHERWISE = "give --operator-token-file"


class Defaults:
    """A folder for each live mesh, and one operator's token for all of this user's meshes."""

    def __init__(self, token_mark: str) -> None:
        self._token_mark = token_mark

    def state_folder(self, problem: Problem, address: Endpoint) -> Path:
        """Other settings are not in its name: a restart that changes one must find the journal."""
        facts = str(address), list(problem.sites), list(problem.arms), os.fsencode(self._token_mark)
        digest = hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()[:16]
        return make_state_folder("coordinators", f"{address.port}-{digest}")

    def operator_token(self) -> str:
        """It is made at the first start. Of two coordinators that start at once, one makes it."""
        path = operator_token_path()
        while (token := kept_operator_token()) is None:
            make_state_folder(otherwise=_OTHERWISE)
            try:
                write_private(path, secrets.token_hex(16) + "\n", replaces=False)
            except OSError as error:
                raise InputError(f"cannot write {path} ({error.strerror}); {_OTHERWISE}") from error
        log.info("the operator's token is in %s", path)
        return token
