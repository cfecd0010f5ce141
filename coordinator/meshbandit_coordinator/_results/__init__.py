"""Summarises the agents' reports, and writes result folders."""

from meshbandit_coordinator._results.experiment_folders import ResultFolders
from meshbandit_coordinator._results.folder import (
    ELIMINATION_COLUMNS,
    FORMAT,
    REGRET_COLUMNS,
    Sheet,
    as_text,
    claimed_folder,
    whole_file,
    write_result,
    write_sheet,
)
from meshbandit_coordinator._results.summary import regret_facts, summarise

__all__ = [
    "ELIMINATION_COLUMNS",
    "FORMAT",
    "REGRET_COLUMNS",
    "ResultFolders",
    "Sheet",
    "as_text",
    "claimed_folder",
    "regret_facts",
    "summarise",
    "whole_file",
    "write_result",
    "write_sheet",
]
