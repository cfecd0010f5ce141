"""A graph file's text, and the limits on its size."""

import re
from collections.abc import Collection, Generator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from meshbandit._base import InputError, limits
from meshbandit._inputs.files import open_bytes, text_chunks, whole_text


@dataclass(frozen=True)
class GraphFile:
    """A graph file, with the settings that say how to read it."""

    path: Path
    encoding: str = "utf-8"
    format: str | None = None
    columns: tuple[str, ...] | None = None  # Of an edge list's two ends, by name or number.
    delimiter: str | None = None
    sites: Collection[str] = ()  # In canonical form. They help to tell a header from an edge.

    @cached_property
    def chunks(self) -> Generator[bytes, None, None]:
        """The text, which can be gone through once."""
        return text_chunks(self.path, self.encoding)

    def text(self) -> str:
        return whole_text(self.path, self.encoding, limits.GRAPH_FILE_BYTES)

    def check_size(self, *, nodes: int = 0, edges: int = 0) -> None:
        if nodes > limits.SIMULATED_AGENTS:
            raise InputError(f"{self.path}: more than {limits.SIMULATED_AGENTS:,} nodes, the limit")
        if edges > limits.EDGES:
            raise InputError(f"{self.path}: more than {limits.EDGES:,} edges, the limit")

    def check_counts(self, **patterns: bytes) -> None:
        """Refuse too large a graph before it is built, by counting its `nodes` and `edges`."""
        counts = dict.fromkeys(patterns, 0)
        if not self.path.is_file():
            return
        with open_bytes(self.path) as file:
            while chunk := file.read(2**20) + file.readline(2**20):
                for what, pattern in patterns.items():
                    counts[what] += len(re.findall(pattern, chunk))
                self.check_size(**counts)
