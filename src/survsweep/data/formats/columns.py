"""Reads selected columns of a table with millions of rows, such as a MAF or a long-format matrix."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from isal import isal_zlib
from pyarrow import csv

from survsweep.data.formats.lines import TextLines
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import match_columns, normalize_cell, normalize_column_names
from survsweep.data.formats.text_sheet import TextSheet


def find_column_index(header: list[str], names: str) -> int | None:
    """Return the index in `header` of the first of the whitespace-separated `names` that it has, or None."""
    return next((header.index(column) for column in match_columns(header, normalize_column_names(names))), None)


def read_columns(sheet: Sheet, text_columns: Mapping[str, int | None], value_column: int | None = None) -> pd.DataFrame:
    """Read only some columns of `sheet`.

    Args:
        sheet: The table.
        text_columns: Column indices by output name. An index of None gives a column of None.
        value_column: The index of a numeric column, which is returned as the float32 column `value`.
    """
    indices = sorted({index for index in text_columns.values() if index is not None})
    columns = None
    if isinstance(sheet, TextSheet) and isinstance(sheet.lines, TextLines):
        # `Sheet.read` accepts irregular rows and number formats, and reports the line of an error.
        with suppress(pa.ArrowInvalid, OSError, EOFError, UnicodeError, isal_zlib.error):  # type: ignore[arg-type]
            columns = _read_with_arrow(sheet, sheet.lines, indices, value_column)
    if columns is None:
        text, values = sheet.read([] if value_column is None else [value_column])
        columns = {index: text[index].to_numpy() for index in indices}
        if value_column is not None:
            columns[value_column] = values[:, 0]
    selected = {**text_columns} | ({} if value_column is None else {"value": value_column})
    return pd.DataFrame({name: None if index is None else columns[index] for name, index in selected.items()})


def _read_with_arrow(
    sheet: TextSheet, lines: TextLines, indices: list[int], value_column: int | None
) -> dict[int, np.ndarray] | None:
    types = dict.fromkeys(map(str, indices), pa.dictionary(pa.int32(), pa.string()))
    if value_column is not None:
        types[str(value_column)] = pa.float32()
    names = list(map(str, range(len(sheet.header))))
    with lines.open_bytes() as stream:
        table = csv.read_csv(
            stream,
            csv.ReadOptions(
                column_names=names, skip_rows=sheet.layout.header_line, encoding=lines.encoding, use_threads=False
            ),
            csv.ParseOptions(delimiter=sheet.layout.delimiter),
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    columns = {}
    for index in indices:
        categories = table[str(index)].to_pandas().cat
        # A concatenation of files repeats the header.
        labels = [None if label == sheet.header[index] else normalize_cell(label) for label in categories.categories]
        columns[index] = np.array(labels, dtype=object)[categories.codes]
    if value_column is not None:
        columns[value_column] = table[str(value_column)].to_numpy()
        if np.isinf(columns[value_column]).any():
            return None
    return columns
