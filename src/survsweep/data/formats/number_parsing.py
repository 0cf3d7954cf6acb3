"""Parses numbers with either decimal mark, and rejects a mark that could be a thousands separator."""

import re
from collections.abc import Callable, Iterable, Sequence
from math import isinf, nan

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from survsweep.core.errors import InputError
from survsweep.data.formats.text_normalization import MISSING_TOKENS, normalize_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ",."}
_NULLS = sorted({convert(token) for token in MISSING_TOKENS for convert in (str, str.upper, str.title)} | {"NaN"})
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def parse_number(cell: str, mark: str = ".") -> float | None:
    """Parse `cell` with the decimal `mark`. Return NaN for a missing value, and None for non-numeric text."""
    text = normalize_text(cell).replace("\N{MINUS SIGN}", "-")
    if text in MISSING_TOKENS:
        return nan
    grouping = ",' " if mark == "." else ".' "
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{mark}]\d*)?", text):
        text = re.sub(f"[{grouping}]", "", text)
    if mark == "," and "." in text:
        return None
    text = text.replace(mark, ".")
    return float(text) if _NUMBER.fullmatch(text) and not isinf(float(text)) else None


def is_number(cell: str) -> bool:
    """Return whether `cell` is a finite number with either decimal mark."""
    return normalize_text(cell) not in MISSING_TOKENS and (
        parse_number(cell) is not None or parse_number(cell, ",") is not None
    )


def normalize_category(cell: str) -> str:
    """Return the case-folded cell, with an integer's zero fraction removed, so that `1.0` and `1` are one category."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", normalize_text(cell))


def detect_decimal_mark(
    cells: Iterable[str], locate: Callable[[str], str], expect_integers: bool = False
) -> str | None:
    """Return the decimal mark of `cells`, or None if they have none. Raise InputError if it is ambiguous.

    Args:
        cells: The text of the cells.
        locate: Returns a cell's location for the error message, given its text.
        expect_integers: Whether the values are likely to be integers, so that `1,336` is ambiguous.
    """
    texts = [cell.strip() for cell in cells]
    marked = {mark: [text for text in texts if mark in text and is_number(text)] for mark in ",."}
    for mark, other in (",.", ".,"):
        if any(not _GROUPED[mark].fullmatch(text) and parse_number(text, other) is None for text in marked[mark]):
            return mark
    for mark, other in (",.", ".,"):
        if not marked[mark]:
            continue
        if any(text.count(mark) > 1 for text in marked[mark]):
            return other
        # Every mark has three digits after it. Beside larger numbers that have none, it may group thousands.
        small_integers = [int(text) for text in texts if text.isdecimal() and len(text) <= 3]
        largest = max(parse_number(text, mark) or 0 for text in marked[mark])
        if (expect_integers and mark == ",") or max(small_integers, default=0) > max(largest, 99):
            text = marked[mark][0]
            raise InputError(
                f"{locate(text)}: '{text}' could mean {text.replace(mark, '')} or a fraction. "
                "Save the numbers without thousands separators."
            )
        return mark
    return None


def parse_number_column(cells: pd.Series, locate: Callable[[str], str], expect_integers: bool = False) -> pd.Series:
    """Convert a text column to floats, NaN where missing. The other arguments are `detect_decimal_mark`'s."""
    texts = cells.dropna().unique()
    mark = detect_decimal_mark(texts, locate, expect_integers) or "."
    values = {text: parse_number(text, mark) for text in texts}
    for text, value in values.items():
        if value is None:
            raise build_number_error(locate(text), text)
    return cells.map(values).astype(float)


def build_number_error(location: str, cell: str) -> InputError:
    """Return the error for a non-numeric `cell` at `location`."""
    return InputError(f"{location}: '{cell.strip()[:40]}' is not a finite number. Correct it, or leave it empty.")


def parse_number_rows(rows: Sequence[str], width: int, mark: str, delimiter: str) -> np.ndarray | None:
    """Parse rows of unquoted numbers to float32 of shape (len(rows), width), or return None if any is irregular.

    Arrow casts all cells as one array. That is faster than its CSV reader, and equally fast for any shape.
    """
    text = delimiter.join([*rows, ""]).encode()
    characters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(characters == ord(delimiter)).astype(np.int32)
    row_ends = np.cumsum([len(row.encode()) + 1 for row in rows]) - 1
    if len(ends) != len(rows) * width or not np.array_equal(ends[width - 1 :: width], row_ends):
        return None
    offsets = np.zeros(len(ends) + 1, np.int32)
    np.subtract(ends, np.arange(len(ends), dtype=np.int32), out=offsets[1:])
    data = text.translate(_SWAP_MARKS if mark == "," else None, delimiter.encode())
    cells = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
    if b" " in data:
        cells = pc.ascii_trim(cells, " ")
    # Only a cell that does not end in a digit can be missing, and looking up all cells would be slow.
    is_missing = characters.take(ends - 1) - np.uint8(ord("0")) > 9
    if is_missing.any():
        is_missing[is_missing] = pc.is_in(cells.filter(is_missing), pa.array(_NULLS)).to_numpy(zero_copy_only=False)
        validity = pa.py_buffer(np.packbits(~is_missing, bitorder="little"))
        cells = pa.Array.from_buffers(pa.string(), len(cells), [validity, *cells.buffers()[1:]])
    try:
        values = cells.cast(pa.float32()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else values.reshape(len(rows), width)
