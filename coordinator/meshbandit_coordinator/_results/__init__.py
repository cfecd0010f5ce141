"""Summarises the agents' reports, and writes and reads result folders."""

from meshbandit_coordinator._results.experiment_folders import ResultFolders
from meshbandit_coordinator._results.folder import (
    ELIMINATION_COLUMNS,
    REGRET_COLUMNS,
    CsvFile,
    as_text,
    claimed_folder,
    result_file,
    write_csv,
    write_result,
)
from meshbandit_coordinator._results.logs import basis_of
from meshbandit_coordinator._results.reading import read_instance, read_summary
from meshbandit_coordinator._results.summary import regrets_of, setup_of, summarise

__all__ = [
    "ELIMINATION_COLUMNS",
    "REGRET_COLUMNS",
    "CsvFile",
    "ResultFolders",
    "as_text",
    "basis_of",
    "claimed_folder",
    "read_instance",
    "read_summary",
    "regrets_of",
    "result_file",
    "setup_of",
    "summarise",
    "write_csv",
    "write_result",
]
