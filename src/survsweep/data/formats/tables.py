"""Reads small tables as text."""

from pathlib import Path

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.formats.files import open_sheets
from survsweep.data.formats.sheets import Sheet


def read_table(path: Path | str) -> pd.DataFrame:
    """Read a file's first table, with its cells as text and None where missing."""
    return read_cells(open_sheets(Path(path))[0]).reset_index(drop=True)


def read_cells(sheet: Sheet) -> pd.DataFrame:
    """Read `sheet` as text, indexed by line number and with named columns."""
    return assign_column_names(sheet, sheet.read()[0])


def assign_column_names(sheet: Sheet, text: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of `sheet.read`'s `text`, and drop empty rows, repeated columns and empty unnamed ones."""
    indices: dict[str, int] = {}
    for column in text:
        if not sheet.header[column] and text[column].isna().all():
            continue
        name = sheet.header[column] or (f"column {column + 1}" if column else "")
        if not text[column].equals(text[indices.setdefault(name, column)]):
            raise InputError(
                f"{sheet.name}: columns {indices[name] + 1} and {column + 1} are both named '{name}', "
                "but differ. Rename or remove one."
            )
    return text[list(indices.values())].set_axis(list(indices), axis=1).dropna(how="all")
