"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(name: str, text: str, value: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=value)


ScenarioFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[SCENARIO.toml]",
        help="Settings under the flags' names; flags win.",
        show_default=False,
    ),
]
Json = Annotated[bool, option("--json", "Print the summary as JSON, and nothing else.")]
NoReport = Annotated[bool, option("--no-report", "Do not write report.html or figures.")]
TokenFile = Annotated[
    Path | None,
    option("--token-file", "File with the join token; else MESHBANDIT_TOKEN is used.", "FILE"),
]
OperatorTokenFile = Annotated[
    Path | None,
    option(
        "--operator-token-file",
        "File with the token that commands need; else MESHBANDIT_OPERATOR_TOKEN, or else the one"
        " that a coordinator makes under XDG_STATE_HOME.",
        "FILE",
    ),
]
Advertise = Annotated[str | None, option("--advertise", "Where others reach this process.", "URL")]
Workers = Annotated[
    int | None, option("--workers", "Local processes to use; by default as many as help.", "N")
]
Scheduler = Annotated[
    str | None, option("--scheduler", "Run the trials on this Dask cluster.", "ADDRESS")
]
