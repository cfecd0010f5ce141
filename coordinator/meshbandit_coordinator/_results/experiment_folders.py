"""Where each of a mesh's experiments has its result."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from meshbandit._base import RunError
from meshbandit._base.system import now
from meshbandit._mesh.messages import Collected
from meshbandit._results import as_json
from meshbandit._storage.migrations import complete_summary
from meshbandit_coordinator._membership import Mesh, MeshExperiment, Outcome
from meshbandit_coordinator._results.folder import write_result, write_summary
from meshbandit_coordinator._results.summary import summarise
from meshbandit_coordinator._summaries import RunStatus, Summary

_NAME_CHARACTERS = 60


class ResultFolders:
    """The default experiment has the run's own folder, and each other has one inside that."""

    def __init__(self, folder: Path, on_result: Callable[[Path], object]) -> None:
        self._folder, self._on_result = folder.resolve(), on_result

    def _folder_of(self, experiment: MeshExperiment | None) -> Path:
        if experiment is None or experiment.config.number == 0:
            return self._folder
        # A name is the user's text, so only its plain characters go into a path.
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", experiment.config.name)[:_NAME_CHARACTERS]
        return self._folder / "experiments" / f"{experiment.config.number}-{plain}"

    def summarise(self, experiment: MeshExperiment) -> dict[str, Any]:
        return summarise(experiment, None, {}, now())[0]

    def write(
        self,
        mesh: Mesh,
        experiment: MeshExperiment | None,
        outcome: Outcome | None,
        lacking: dict[str, str],
    ) -> Collected:
        folder = self._folder_of(experiment)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RunError(f"cannot make the result folder {folder}: {error.strerror}") from error
        others = {
            name: str(self._folder_of(each).relative_to(self._folder))
            for name, each in mesh.experiments.items()
            if each.config.number
        }
        if experiment is None:
            status: RunStatus = outcome.status if outcome else "running"
            reason = outcome.reason if outcome else None
            summary = as_json(
                Summary(status=status, reason=reason, experiments=others, warnings=[])
            )
            write_summary(folder, summary)
            return Collected(str(folder), summary)
        if lacking and (final := self._better_final_result(experiment, lacking)):
            return final
        summary, sheets = summarise(experiment, outcome, lacking, now())
        if others and folder == self._folder:
            summary["experiments"] = others
        write_result(folder, experiment.problem, summary, sheets)
        self._on_result(folder)
        return Collected(str(folder), summary)

    def _better_final_result(
        self, experiment: MeshExperiment, lacking: dict[str, str]
    ) -> Collected | None:
        """A restored coordinator may not know of an end, after which the sites keep no counts."""
        try:
            written = self.read(experiment)
        except RunError:
            return None
        lacks_more = lacking.keys() - set(written.summary.get("incomplete_sites", ()))
        return written if written.summary.get("status") == "complete" and lacks_more else None

    def amend(self, collected: Collected) -> None:
        write_summary(Path(collected.folder), collected.summary)
        self._on_result(Path(collected.folder))

    def read(self, experiment: MeshExperiment) -> Collected:
        folder = self._folder_of(experiment)
        try:
            summary = json.loads((folder / "summary.json").read_bytes())
            completed = complete_summary(summary)  # It may be from an earlier release.
            return Collected(str(folder), summary if completed == summary else completed)
        except (OSError, ValueError, TypeError) as error:
            raise RunError(
                f"experiment {experiment.config.name} has ended, and its result in {folder} can no"
                f" longer be read: {error}"
            ) from error
