"""What the readers that use an optional library share: loading it, its errors, and its values."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from importlib import import_module
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.names import cause_of
from meshbandit._inputs.files.opening import check_unpacked_size, open_bytes


def library(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f"{path}: reading it needs {package}; install meshbandit with the extra [{extra}], "
            f"or run `pip install {package}`, or save the table as CSV"
        ) from None


@contextmanager
def blaming_the_file(path: Path, format: str) -> Iterator[None]:
    """Libraries raise errors of every kind for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl's, about styles and the like.
            yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            f"{path}: reading it as {format} needs more memory than there is; it may be damaged"
        ) from None
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {format}: {cause_of(error)}") from None


def guarded(items: Iterator[Any], path: Path, format: str) -> Iterator[Any]:
    """The items of a library's reader, which meets any damage only as it goes."""
    while True:
        with blaming_the_file(path, format):
            item = next(items, None)
        if item is None:
            return
        yield item


def as_text(value: object, mark: str) -> str:
    """A cell of a workbook or of JSON.

    >>> [as_text(value, ",") for value in (None, 7.0, 1.234, True, datetime(2024, 5, 1))]
    ['', '7', '1,234', 'True', '2024-05-01']
    """
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", mark)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    # JSON can spell half of a character, which is no text.
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def seekable(path: Path) -> Path | io.BytesIO:
    """Binary formats are read from their end, which a compressed file cannot be."""
    with open_bytes(path) as file:
        if isinstance(file, io.BufferedReader):
            return path
        check_unpacked_size(path, limits.DOCUMENT_BYTES)
        return io.BytesIO(file.read(limits.DOCUMENT_BYTES))
