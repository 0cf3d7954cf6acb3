"""Streams a delimited text table into float32 arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from survsweep.core.errors import InputError
from survsweep.data.formats.layout import BLANK, HEAD_LINES, find_layout, split_row
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.lines import CHUNK_SIZE, MaskedLines, TextLines
from survsweep.data.formats.number_parsing import (
    build_number_error,
    detect_decimal_mark,
    parse_number,
    parse_number_rows,
)
from survsweep.data.formats.sheets import Sheet, normalize_cells
from survsweep.data.formats.threads import map_in_threads

FLOAT32_MAX = float(np.finfo(np.float32).max)


class TextSheet(Sheet):
    """A delimited text table. `lines` must be re-iterable."""

    def __init__(self, lines: Iterable[str], name: str, title: str) -> None:
        self.lines, self.name, self.title = lines, name, title
        self.layout = find_layout(lines, name)
        self.header, self.head = self.layout.header, self.layout.head
        check_limit("columns", len(self.header), name)

    def read(self, numeric: Sequence[int] = ()) -> tuple[pd.DataFrame, np.ndarray]:
        text_columns = self._list_text_columns(numeric)
        mark = detect_decimal_mark({row[i] for row in self.head for i in numeric[:100]}, self._locate_head_cell)
        texts: dict[int, list[str]] = {}
        batches = self._iterate_batches(text_columns, numeric, texts)
        parsed = map_in_threads(lambda batch: self._parse_numbers(batch, numeric, mark), batches)
        values = _stack_batches(parsed, len(numeric), lambda: len(texts) / max(self._get_fraction_read(False), 1 / 64))
        pa.default_memory_pool().release_unused()  # The peak is reached later, when the block is built.
        text = pd.DataFrame(list(texts.values()), index=list(texts), columns=text_columns, dtype=object)
        return normalize_cells(text), values

    def _locate_head_cell(self, text: str) -> str:
        column = next(i for row in self.head for i, cell in enumerate(row) if cell.strip() == text)
        return f"{self.name}, column '{self.header[column]}'"

    def _iterate_batches(
        self, text_columns: list[int], numeric: Sequence[int], texts: dict[int, list[str]]
    ) -> Iterator[dict[int, str | list[str]]]:
        """Yield batches of unparsed numeric cells by line number, and store the text cells in `texts`."""
        delimiter, label_count = self.layout.delimiter, len(text_columns)
        starts_with_labels = bool(numeric) and text_columns == list(range(label_count)) and delimiter != " "
        lines = enumerate(self.lines, 1)
        batch: dict[int, str | list[str]] = {}
        size = 0
        for line, text in islice(lines, self.layout.header_line, None):
            if BLANK.fullmatch(text) or (text[0] == "#" and delimiter not in text):
                continue
            # Most rows are label cells followed by unquoted numbers, which need no splitting here.
            parts = text.split(delimiter, label_count) if starts_with_labels else []
            if len(parts) > label_count and '"' not in parts[-1] and not any(p.count('"') % 2 for p in parts[:-1]):
                texts[line], batch[line] = [part.strip(' "') for part in parts[:-1]], parts[-1]
            else:
                cells = split_row(text, lines, delimiter, f"{self.name}, line {line}")
                if not numeric:  # Editors drop the empty cells at the end of a row.
                    cells += [""] * (len(self.header) - len(cells))
                cells = self._check_row_width(cells, len(self.header), line)
                if cells[0].strip() == self.header[0] and [cell.strip() for cell in cells] == self.header:
                    continue
                texts[line], batch[line] = [cells[i] for i in text_columns], [cells[i] for i in numeric]
            if (size := size + len(text)) > CHUNK_SIZE:
                self._check_size(len(texts), label_count)
                yield from [batch] if numeric else []
                batch, size = {}, 0
        self._check_size(len(texts), label_count)
        yield from [batch] if numeric and batch else []

    def _check_size(self, row_count: int, label_count: int) -> None:
        check_limit("rows", row_count, self.name)
        check_limit("cells of text", row_count * label_count, self.name)
        check_limit("values", value_count := row_count * len(self.header), self.name)
        # Extrapolate, to reject an oversized file early.
        check_limit("values", value_count / self._get_fraction_read(True) / 1.5, self.name)

    def _get_fraction_read(self, conservative: bool) -> float:
        lines = self.lines.lines if isinstance(self.lines, MaskedLines) else self.lines
        return lines.get_fraction_read(conservative) if isinstance(lines, TextLines) else 1.0

    def _check_row_width(self, cells: list[str], width: int, line: int) -> list[str]:
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{self.name}, line {line}: {len(cells) + len(self.header) - width} cells, where the header "
                f"has {len(self.header)}. Check for a truncated file, a note, or a separator within a cell."
            )
        return cells[:width]

    def _parse_numbers(self, batch: dict[int, str | list[str]], numeric: Sequence[int], mark: str | None) -> np.ndarray:
        delimiter = self.layout.delimiter
        rows = cast(list[str], list(batch.values()))
        if not all(isinstance(row, str) for row in rows):  # A cell that was quoted may contain the delimiter.
            rows = [row.replace(delimiter, "\n") if isinstance(row, str) else "\n".join(row) for row in batch.values()]
            delimiter = "\n"
        if mark is None and delimiter != ",":  # The first rows had only integers.
            cells = delimiter.join([row for row in rows if "," in row][:HEAD_LINES]).split(delimiter)
            mark = detect_decimal_mark(cells, lambda _: f"{self.name}, from line {next(iter(batch))}")
        mark = mark or "."
        values = parse_number_rows(rows, len(numeric), mark, delimiter)
        if values is None:
            cells_by_line = zip(batch, (row.split(delimiter) for row in rows), strict=True)
            values = np.stack([self._parse_row(line, cells, numeric, mark) for line, cells in cells_by_line])
        return values

    def _parse_row(self, line: int, cells: list[str], numeric: Sequence[int], mark: str) -> np.ndarray:
        cells = self._check_row_width(cells, len(numeric), line)
        if (values := parse_number_rows(["\n".join(cells)], len(numeric), mark, "\n")) is not None:
            return values[0]
        parsed = []
        for column, cell in zip(numeric, cells, strict=True):
            value = parse_number(cell, mark)
            if value is None or abs(value) > FLOAT32_MAX:
                raise build_number_error(self.format_location(line, self.header[column]), cell)
            parsed.append(value)
        return np.array(parsed, np.float32)


def _stack_batches(parts: Iterable[np.ndarray], width: int, estimate_row_count: Callable[[], float]) -> np.ndarray:
    """Fill one array, since concatenation would double the memory. Untouched spare rows are never resident."""
    values, row_count = np.empty((0, width), np.float32), 0
    for part in parts:
        if row_count + len(part) > len(values):
            filled, values = values[:row_count], np.empty((int(1.3 * estimate_row_count()), width), np.float32)
            values[:row_count] = filled
            del filled
        values[row_count : (row_count := row_count + len(part))] = part
    return values[:row_count]
