"""A table of any format behind one interface: a header, and columns read as text or as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from survsweep.data.formats.layout import HEAD_LINES, NotATableError
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.lines import format_cell
from survsweep.data.formats.number_parsing import (
    build_number_error,
    is_number,
    parse_number_column,
)
from survsweep.data.formats.text_normalization import normalize_cell


class Sheet(ABC):
    """A table whose header and first rows are in memory, and whose body is read on request."""

    name: str
    """The path, for messages."""
    title: str
    """The file or sheet name without its directory, for the dataset summary."""
    header: list[str]
    head: list[list[str]]
    """The first rows, as text."""
    row_word = "line"

    @abstractmethod
    def read(self, numeric: Sequence[int] = ()) -> tuple[pd.DataFrame, np.ndarray]:
        """Read all rows.

        Args:
            numeric: Ascending indices of the columns to parse as numbers.

        Returns:
            The other columns as text (None where missing), labelled by line number and column index, and the
            `numeric` columns as a float32 array of shape (rows, len(numeric)).
        """

    def format_location(self, line: int, column: str) -> str:
        """Return a cell's location for an error message."""
        return f"{self.name}, {self.row_word} {line}, column '{column}'"

    def contains_text(self, column: int) -> bool:
        """Return whether most non-missing cells of this column in `head` are non-numeric."""
        cells = [row[column] for row in self.head if normalize_cell(row[column])]
        return 2 * sum(map(is_number, cells)) < len(cells)

    def _list_text_columns(self, numeric: Sequence[int]) -> list[int]:
        return np.delete(np.arange(len(self.header)), np.asarray(numeric, dtype=int)).tolist()


class FrameSheet(Sheet):
    """A data frame. An index other than the default one is its first column."""

    row_word = "row"

    def __init__(self, frame: pd.DataFrame, name: str, title: str) -> None:
        self.frame, self.name, self.title = frame, name, title
        self.has_index = frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
        self.header = [format_cell(c).strip() for c in chain([frame.index.name][: self.has_index], frame.columns)]
        if frame.index.nlevels > 1 or frame.columns.nlevels > 1 or not len(frame) or not self.header:
            raise NotATableError(f"{name} must have rows, and one level of row and column labels.")
        check_limit("columns", len(self.header), name)
        check_limit("values", frame.size, name)

    @cached_property
    def head(self) -> list[list[str]]:  # type: ignore[override]
        row_count = max(3, min(HEAD_LINES, 100_000 // len(self.header)))
        return self._read_text(range(len(self.header)), row_count)

    def read(self, numeric: Sequence[int] = ()) -> tuple[pd.DataFrame, np.ndarray]:
        text_columns, row_count = self._list_text_columns(numeric), len(self.frame)
        check_limit("cells of text", row_count * len(text_columns), self.name)
        text = pd.DataFrame(
            self._read_text(text_columns, row_count), index=range(1, row_count + 1), columns=text_columns, dtype=object
        )
        part = self.frame.iloc[:, np.asarray(numeric, dtype=int) - self.has_index]
        typed = np.array([kind.kind in "biuf" for kind in part.dtypes], dtype=bool)
        values = np.empty(part.shape, np.float32, order="F")
        with np.errstate(over="ignore"):
            values[:, typed] = part.loc[:, typed].to_numpy(np.float32, na_value=np.nan)
        for column in np.flatnonzero(~typed).tolist():
            values[:, column] = self._parse_column(numeric[column])
        for row, column in np.argwhere(np.isinf(values))[:1]:
            raise build_number_error(
                self.format_location(row + 1, self.header[numeric[column]]), str(part.iat[row, column])
            )
        return normalize_cells(text), values

    def _parse_column(self, column: int) -> pd.Series:
        cells = [row[0] for row in self._read_text([column], len(self.frame))]
        return parse_number_column(
            pd.Series(cells), lambda t: self.format_location(cells.index(t) + 1, self.header[column])
        )

    def _read_text(self, columns: Iterable[int], row_count: int) -> list[list[str]]:
        positions = [column - self.has_index for column in columns]
        cells = self.frame.iloc[:row_count, [p for p in positions if p >= 0]].astype(object).to_numpy()
        if -1 in positions:
            cells = np.column_stack([self.frame.index[:row_count].astype(object), cells])
        return [list(map(format_cell, row)) for row in np.where(pd.isna(cells), "", cells)]


class DerivedSheet(FrameSheet):
    """Text cells that were derived from the rows of `origin`, indexed by its line numbers, which errors cite."""

    def __init__(self, cells: pd.DataFrame, origin: Sheet) -> None:
        super().__init__(cells.reset_index(drop=True), origin.name, origin.title)
        self.row_word, self.line_numbers = origin.row_word, cells.index

    def read(self, numeric: Sequence[int] = ()) -> tuple[pd.DataFrame, np.ndarray]:
        text, values = super().read(numeric)
        return text.set_axis(self.line_numbers), values


def normalize_cells(text: pd.DataFrame) -> pd.DataFrame:
    """Strip the cells, and replace missing-value tokens with None."""
    codes, cells = pd.factorize(text.to_numpy().ravel())
    normalized = np.array([normalize_cell(cell) for cell in cells], dtype=object)[codes].reshape(text.shape)
    return pd.DataFrame(normalized, index=text.index, columns=text.columns, dtype=object)
