"""Summarises the agents' reports, writes result folders, and declares what they hold."""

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
from meshbandit_coordinator._results.schema import (
    EpochFacts,
    Estimate,
    Gap,
    Instance,
    Result,
    Summary,
    results_of,
)
from meshbandit_coordinator._results.summary import regret_facts, summarise

__all__ = [
    "ELIMINATION_COLUMNS",
    "FORMAT",
    "REGRET_COLUMNS",
    "EpochFacts",
    "Estimate",
    "Gap",
    "Instance",
    "Result",
    "ResultFolders",
    "Sheet",
    "Summary",
    "as_text",
    "claimed_folder",
    "regret_facts",
    "results_of",
    "summarise",
    "whole_file",
    "write_result",
    "write_sheet",
]
