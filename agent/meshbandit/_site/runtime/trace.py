"""Writes the messages that an agent sends to a file, for ``--trace``."""

import json
from pathlib import Path
from typing import Any, TextIO


class TraceFile:
    """A file of JSON lines, which is made only once there is a line for it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: TextIO | None = None

    def write(self, site: int | None, lines: list[dict[str, Any]]) -> None:
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = (self._folder / f"trace-{site}.jsonl").open("a", encoding="utf-8")
        self._file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        self._file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
