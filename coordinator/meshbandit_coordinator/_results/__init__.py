"""Summarises the agents' reports, writes result folders, and declares what they hold."""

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
from meshbandit_coordinator._results.schema import (
    FORMAT,
    EpochSummary,
    GraphMeasures,
    Instance,
    Number,
    OverTrials,
    Regrets,
    Result,
    RunStatus,
    Summary,
    Trials,
    read_instance,
    read_summary,
)
from meshbandit_coordinator._results.summary import regrets_of, setup_of, summarise

__all__ = [
    "ELIMINATION_COLUMNS",
    "FORMAT",
    "REGRET_COLUMNS",
    "CsvFile",
    "EpochSummary",
    "GraphMeasures",
    "Instance",
    "Number",
    "OverTrials",
    "Regrets",
    "Result",
    "ResultFolders",
    "RunStatus",
    "Summary",
    "Trials",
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
