"""Reads the lines of a plain or gzipped text file, or the rows of a workbook's sheets."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import chardet
import numpy as np
from isal import igzip, isal_zlib

from survsweep.core.errors import InputError
from survsweep.data.formats.limits import check_limit

CHUNK_SIZE = 1 << 21
ENCODING_SAMPLE_BYTES = 1 << 22
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class TextLines:
    """A re-iterable over a text file's lines, without line terminators."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.bytes_read: Callable[[], int] = lambda: self.size

    def get_fraction_read(self, conservative: bool) -> float:
        """Return the fraction of the file consumed. If `conservative`, return 1 until it can be extrapolated."""
        byte_count = self.bytes_read()
        return 1.0 if conservative and byte_count < min(20_000_000, self.size / 10) else byte_count / self.size

    @contextmanager
    def open_bytes(self) -> Iterator[Any]:
        """Yield the file's decompressed bytes as a stream."""
        with self.path.open("rb") as raw:
            self.bytes_read = lambda: self.size if raw.closed else raw.tell()
            yield igzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw

    @cached_property
    def encoding(self) -> str:
        """The name of the codec, detected from the first ENCODING_SAMPLE_BYTES."""
        with self.open_bytes() as stream:
            sample = stream.read(ENCODING_SAMPLE_BYTES)
        encoding = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise UnicodeError
        return encoding.replace("ascii", "utf-8")  # UTF-8 is a superset, and the sample may be only a prefix.

    def __iter__(self) -> Iterator[str]:
        line_count, partial_line = 0, ""
        try:
            with self.open_bytes() as stream:
                text = io.TextIOWrapper(stream, encoding=self.encoding)
                while chunk := text.read(max(CHUNK_SIZE, len(partial_line))):
                    if "\0" in chunk:
                        raise UnicodeError
                    lines = chunk.split("\n")
                    lines[0] = partial_line + lines[0]
                    partial_line = lines.pop()
                    check_limit("characters in a line", len(partial_line), self.path)
                    line_count += len(lines)
                    yield from lines
                yield partial_line.rstrip("\x1a")
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not text in one encoding (UTF-8, UTF-16 or Windows-1252). "
                "Save it again as UTF-8 ('CSV UTF-8' in Excel)."
            ) from error
        except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
            location = f"after line {line_count:,}" if line_count else f"within its {self.size:,} bytes"
            cause = "can't be opened" if getattr(error, "errno", None) else f"is truncated or damaged {location}"
            raise InputError(f"{self.path} {cause} ({error}). Download or copy it again.") from error


@dataclass(frozen=True)
class MaskedLines:
    """A re-iterable over `mask(lines)`, which yields "" for each line to skip, so that line numbers are unchanged."""

    lines: Iterable[str]
    mask: Callable[[Iterable[str]], Iterator[str]]

    def __iter__(self) -> Iterator[str]:
        return self.mask(self.lines)


def read_workbook_lines(path: Path) -> dict[str, list[str]]:
    """Return the tab-separated lines of each visible sheet, by sheet title."""
    from openpyxl import load_workbook

    check_limit("bytes of Excel", path.stat().st_size, path)
    sheets, cell_count = {}, 0
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state != "visible":
                    continue
                sheet.reset_dimensions()
                rows = []
                for row in sheet.iter_rows(values_only=True):
                    rows.append((len(row), "\t".join(_quote_cell(format_cell(cell)) for cell in row)))
                    check_limit("cells of text", cell_count := cell_count + len(row), path)
                width = max((length for length, _ in rows), default=0)
                sheets[sheet.title] = [line + "\t" * (width - length) for length, line in rows]
    except (BadZipFile, ParseError, KeyError, OSError, ValueError) as error:
        raise InputError(f"{path} can't be read as a workbook ({error}). Save it again as .xlsx.") from error
    return sheets


def format_cell(value: object) -> str:
    """Format a typed value as a table cell: None is empty, and 1.0 is `1`."""
    if value is None:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _quote_cell(cell: str) -> str:
    cell = " ".join(cell.split())
    return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell
