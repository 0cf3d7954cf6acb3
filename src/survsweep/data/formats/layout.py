"""Detects the delimiter and the header row of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from survsweep.core.errors import InputError
from survsweep.data.formats.number_parsing import is_number

HEAD_LINES = 60
HEAD_CHARACTERS = 500_000
BLANK = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r'"[^"]*"|\S+')

NumberedLines = Iterator[tuple[int, str]]


class NotATableError(InputError):
    """The input has no header with rows below it."""


@dataclass(frozen=True)
class Layout:
    """A text table's delimiter, column names and 1-based header line number."""

    delimiter: str
    header: list[str]
    header_line: int
    head: list[list[str]]
    """The first rows below the header."""


def find_layout(lines: Iterable[str], name: str) -> Layout:
    """Detect the layout from the first lines. `name` identifies the input in a NotATableError."""
    sample = _read_first_lines(lines)
    delimiter = _detect_delimiter([line for _, line in sample if not _is_comment(line)])
    if delimiter is None:
        raise NotATableError(f"{name} holds no table: it needs a header and rows, in two or more columns.")
    rows, remaining = [], iter(sample)
    for number, line in remaining:
        try:
            rows.append((number, split_row(line, remaining, delimiter, f"{name}, line {number}")))
        except InputError:
            break  # The sample may end inside a quoted cell; the full read reports a real error.
    cells = [row for _, row in rows]
    max_filled_count = max((_count_filled_cells(row) for row in cells if not _is_comment(row[0])), default=0)
    for index, (row, next_row) in enumerate(pairwise(cells)):
        header = _parse_header(row, next_row, max_filled_count)
        if header is not None:
            head = [(row + [""] * len(header))[: len(header)] for row in cells[index + 1 :]]
            return Layout(delimiter, [cell.strip() for cell in header], rows[index][0], head)
    raise NotATableError(f"{name} has no rows below its header. Check that the complete table was saved.")


def split_row(line: str, following: NumberedLines, delimiter: str, location: str) -> list[str]:
    """Split `line` into cells. A quoted cell may continue in `following`; `location` prefixes error messages."""
    if delimiter == " ":
        return [cell.strip('"') for cell in _WORD.findall(line)]
    if '"' not in line:
        return line.split(delimiter)
    lines = chain([line + " "], (text + " " for _, text in following)) if line.count('"') % 2 else [line]
    try:
        # A line break within a cell is read as a space, which strict parsing rejects after a closing quote.
        trimmed = (re.sub(r'" +$', '"', text) for text in lines)
        strict = line.count('"') % 2 == 1
        return next(csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=strict))
    except csv.Error as error:
        raise InputError(f"{location}: a quotation mark is not closed. Close or remove it.") from error


def _read_first_lines(lines: Iterable[str]) -> list[tuple[int, str]]:
    sample, size, max_length, line_count = [], 0, 0, 0
    for number, line in enumerate(lines, 1):
        if not BLANK.fullmatch(line):
            sample.append((number, line))
            size, max_length, line_count = size + len(line), max(max_length, len(line)), line_count + (line[0] != "#")
        if line_count >= HEAD_LINES or size > max(HEAD_CHARACTERS, 2 * max_length) or number > 10_000:
            break
    return sample


def _is_comment(line: str) -> bool:
    return line.lstrip('" ').startswith("#")


def _detect_delimiter(lines: list[str]) -> str | None:
    """Return the delimiter that splits the largest number of lines into equally many cells."""
    unquoted = _QUOTED.sub("_", "\n".join(lines)).split("\n")
    modes = {}
    for delimiter in "\t;,|":
        if counts := Counter(count for line in unquoted if (count := line.count(delimiter))):
            modes[delimiter] = max((row_count, count) for count, row_count in counts.items())
    if 2 * sum("\t" in line for line in unquoted) > len(unquoted):
        return "\t"
    width, spaced_count = Counter(len(line.split()) for line in unquoted).most_common(1)[0]
    max_row_count = max((row_count for row_count, _ in modes.values()), default=0)
    if width > 1 and spaced_count >= len(unquoted) - 1 and 2 * max_row_count < spaced_count:
        return " "
    # Decimal commas never split a row into more cells than its semicolons do.
    return max((d for d in modes if modes[d][0] >= 0.8 * max_row_count), key=lambda d: modes[d][1], default=None)


def _count_filled_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row[1:])


def _parse_header(row: list[str], next_row: list[str], max_filled_count: int) -> list[str] | None:
    """Return the column names if `row` is the header, or None for a title or note, whose cells are mostly empty."""
    precedes_numbers = any(map(is_number, next_row[:50]))
    if _is_comment(row[0]):
        if _is_comment(next_row[0]) or len(row) != len(next_row) or any(map(is_number, row[:50])):
            return None
        if not (precedes_numbers and all(row[1:])):
            return None
        row = [row[0].lstrip("# "), *row[1:]]
    if len(row) == len(next_row) - 1 and all(row) and next_row[-1].strip() and precedes_numbers:
        return ["", *row]  # R writes no name above its row names.
    is_title = len(row) < len(next_row) and not any(map(is_number, next_row)) and all(next_row)
    return row if _count_filled_cells(row) >= max(1, 0.75 * max_filled_count) and not is_title else None
