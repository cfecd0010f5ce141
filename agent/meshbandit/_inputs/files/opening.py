"""From a path to bytes or text: unpacking, decoding, and the limits on size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.names import cause_of

LINE_BYTES = 4 * 2**20

_SCAN_BYTES = 2**20
_CHUNK_CHARACTERS = 2**20
_SIGNATURES = {
    (b"PK\x03\x04",): "is a workbook or a zip archive; give it the ending .xlsx or .zip",
    (b"\xd0\xcf\x11\xe0",): "is a workbook in Excel's old format; save it as .xlsx or CSV",
    (b"\x1f\x8b", b"BZh91AY&", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): (
        "is compressed; unpack it, or give it the ending .gz, .bz2 or .xz that fits"
    ),
    (b"PAR1\x15",): "is a Parquet file; give it the ending .parquet",
    (b"ARROW1\0",): "is a Feather file; give it the ending .feather",
}


def _only_member(path: Path) -> zipfile.Path:
    members = [
        name
        for name in zipfile.ZipFile(path).namelist()
        if not name.endswith("/") and not name.startswith("__MACOSX/")
    ]
    if len(members) != 1:
        raise InputError(f"{path}: the archive holds {len(members):,} files, and must hold one")
    return zipfile.Path(path, members[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda path: _only_member(path).open("rb"),
}


def ending(path: Path) -> str:
    """The ending that names a file's format, inside any compression.

    >>> ending(Path("log.JSONL.gz"))
    '.jsonl'
    """
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with _as_input_errors(path):
            return Path(_only_member(path).name).suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _UNPACKERS else suffix


@contextmanager
def _as_input_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder, not a file") from None
    # zipfile raises a RuntimeError for a password, and for a method that it does not know.
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        cause = getattr(error, "strerror", None) or cause_of(error)
        raise InputError(f"{path}: cannot be read: {cause}") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a user's file, unpacked. Whatever goes wrong while it is read is an InputError."""
    unpack = _UNPACKERS.get(path.suffix.lower())
    with _as_input_errors(path), unpack(path) if unpack else path.open("rb") as file:
        yield file


def count_lines(chunk: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


def text_chunks(
    path: Path, encoding: str, longest_line: int = LINE_BYTES
) -> Generator[bytes, None, None]:
    """A file's text as UTF-8, in whole lines that end in a line feed, with no byte-order mark."""
    with open_bytes(path) as file:
        start = file.peek(8)  # type: ignore[attr-defined]
        for signatures, cause in _SIGNATURES.items():
            if start.startswith(signatures):
                raise InputError(f"{path}: {cause}")
        try:
            source = io.TextIOWrapper(file, encoding, errors="surrogateescape")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {encoding}: no such text encoding; try cp1252") from None
        line = 1
        try:
            while text := source.read(_CHUNK_CHARACTERS):
                text += source.readline(longest_line + 1)
                # Encoding fails at a byte that was not decoded, and a NUL is made one of those.
                chunk = text.replace("\ufeff", "").replace("\0", "\udc80").encode()
                line += count_lines(chunk)
                if len(text) - 1 - text.rfind("\n", 0, -1) > longest_line:
                    line -= text.endswith("\n")
                    raise InputError(
                        f"{path}, line {line}: longer than {longest_line:,} characters, the limit"
                    )
                yield chunk if chunk.endswith(b"\n") else chunk + b"\n"
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):
                line += error.object.count("\n", 0, error.start)
            raise InputError(
                f"{path}, line {line}: is not {encoding} text; save it as UTF-8, or name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None


def whole_text(path: Path, encoding: str, most_bytes: int) -> str:
    """All the text of a file whose format cannot be read a line at a time."""
    check_unpacked_size(path, most_bytes)
    text = ""
    for chunk in text_chunks(path, encoding, most_bytes):
        text += chunk.decode()
        if len(text) > most_bytes + 1:  # A pipe, whose size could not be known beforehand.
            raise _too_large(path, most_bytes)
    return text


def _too_large(path: Path, most_bytes: int) -> InputError:
    unpacked = " when unpacked" if path.suffix.lower() in _UNPACKERS else ""
    return InputError(f"{path}: larger than {most_bytes // 2**20:,} MiB{unpacked}, the limit")


def check_unpacked_size(
    path: Path, most_bytes: int | None, most_rows: int | None = None, *, other_lines: int = 0
) -> None:
    """Refuse a file past a limit before it is parsed, which takes little time and no memory.

    `other_lines` is how many lines may be headers or comments. With no `most_bytes`, only a
    compressed file has a limit on its bytes.
    """
    if not path.is_file():
        return  # A pipe can be read only once, so its reader counts as it goes.
    if path.suffix.lower() in _UNPACKERS:
        most_bytes = most_bytes or limits.UNPACKED_BYTES
    elif most_bytes and path.stat().st_size > most_bytes:
        raise _too_large(path, most_bytes)
    elif most_rows is None or path.stat().st_size <= most_rows:
        return
    size = filled = breaks = 0
    last = b"\n"
    with open_bytes(path) as file:
        while chunk := file.read(_SCAN_BYTES):
            size += len(chunk)
            if most_bytes and size > most_bytes:
                raise _too_large(path, most_bytes)
            if most_rows is None:
                continue
            text = last + chunk.replace(b"\0", b"")  # UTF-16 pads its line breaks with zeros.
            codes, last = np.frombuffer(text, np.uint8), text[-1:]
            is_break = (codes == ord("\n")) | (codes == ord("\r"))
            filled += int(np.count_nonzero(is_break[:-1] > is_break[1:]))
            breaks += int(np.count_nonzero(is_break[1:]))
            # Some programs end each row with three characters. More than that is empty lines.
            if max(filled, breaks // 4) > most_rows + other_lines:
                raise InputError(f"{path}: more than {most_rows:,} rows, the limit")
