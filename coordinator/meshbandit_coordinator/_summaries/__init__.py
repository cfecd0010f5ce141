"""Declares what a result folder holds. It loads no numpy, so that ``collect`` starts fast."""

from meshbandit_coordinator._summaries.schema import (
    FORMAT,
    EpochSummary,
    GraphMeasures,
    Instance,
    MeshRun,
    Number,
    OverTrials,
    Privacy,
    Regrets,
    Result,
    RunStatus,
    Summary,
    Trials,
)

__all__ = [
    "FORMAT",
    "EpochSummary",
    "GraphMeasures",
    "Instance",
    "MeshRun",
    "Number",
    "OverTrials",
    "Privacy",
    "Regrets",
    "Result",
    "RunStatus",
    "Summary",
    "Trials",
]
