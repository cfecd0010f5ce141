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
Join = Annotated[str, option("--join", "The coordinator's address, tcp://HOST:PORT.", "URL")]
TokenFile = Annotated[
    Path | None,
    option("--token-file", "File with the join token; else MESHBANDIT_TOKEN is used.", "FILE"),
]
Advertise = Annotated[str | None, option("--advertise", "Where others reach this process.", "URL")]
Workers = Annotated[
    int | None, option("--workers", "Local processes to use; by default as many as help.", "N")
]
Scheduler = Annotated[
    str | None, option("--scheduler", "Run the trials on this Dask cluster.", "ADDRESS")
]
Timeout = Annotated[float, option("--timeout", "How long to wait for the coordinator.", "SECONDS")]
