"""The trials that a sweep has finished, kept in its folder so that it can resume."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec

from meshbandit._base import InputError, counted
from meshbandit._base.system import log
from meshbandit_coordinator._results import result_file
from meshbandit_lab._study.fingerprints import Fingerprints
from meshbandit_lab._study.outcomes import TrialRecord

_SUBFOLDER = "finished"


class StoredTrials(msgspec.Struct, forbid_unknown_fields=True):
    """One file: some trials of one policy at one combination. The field names are a format."""

    format: Literal[1, 2]
    fingerprint: str
    title: str  # The policy and the combination, for people.
    records: list[TrialRecord]


class FinishedTrials:
    """Trials by fingerprint and number. With no folder they are only kept in memory."""

    def __init__(self, folder: Path | None, cases: Collection[Fingerprints]) -> None:
        self._folder = None if folder is None else folder / _SUBFOLDER
        self._records: dict[str, dict[int, TrialRecord]] = {each.current: {} for each in cases}
        renamed, inherited = {name: each.current for each in cases for name in each.earlier}, 0
        for path in sorted(self._folder.glob("*.json")) if self._folder else ():
            stored = _read(path)
            if stored.fingerprint in renamed:
                stored.fingerprint = renamed[stored.fingerprint]
                inherited += len(stored.records)
            if stored.fingerprint not in self._records:
                raise InputError(
                    f"--out {folder} holds trials of another sweep ({stored.title}): a setting, a"
                    " file, a policy's code or the release differs, or this sweep leaves them out;"
                    " name another folder"
                )
            self._remember(stored)
        if inherited:
            log.warning(
                "%s holds %s that an earlier release ran, whose policies may have differed. Name"
                " another folder to run them again",
                folder,
                counted(inherited, "trial"),
            )

    def __getitem__(self, fingerprint: str) -> dict[int, TrialRecord]:
        return self._records[fingerprint]

    def add(self, fingerprint: str, title: str, records: list[TrialRecord]) -> None:
        stored = StoredTrials(2, fingerprint, title, records)
        self._remember(stored)
        if self._folder is not None:
            self._folder.mkdir(exist_ok=True)
            with result_file(self._folder / f"{fingerprint}-{records[0].trial}.json") as file:
                file.write(msgspec.json.encode(stored).decode())

    def _remember(self, stored: StoredTrials) -> None:
        self._records[stored.fingerprint] |= {each.trial: each for each in stored.records}


def holds_a_sweep(folder: Path) -> bool:
    return (folder / _SUBFOLDER).is_dir()


def _read(path: Path) -> StoredTrials:
    try:
        return msgspec.json.decode(path.read_bytes(), type=StoredTrials)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is damaged, or from a later release ({error}); delete it to run its"
            " trials again"
        ) from None
