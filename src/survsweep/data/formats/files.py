"""Opens the tables of a file, by its suffix."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from survsweep.core.errors import InputError
from survsweep.data.formats.layout import NotATableError
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.lines import TextLines, read_workbook_lines
from survsweep.data.formats.sheets import FrameSheet, Sheet
from survsweep.data.formats.text_sheet import TextSheet

PARQUET_SUFFIXES, WORKBOOK_SUFFIXES = (".parquet", ".pq"), (".xlsx", ".xlsm")


def open_sheets(path: Path) -> list[Sheet]:
    """Return a file's tables: one for a text or Parquet file, and one for each sheet of a workbook."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    check_limit("bytes", path.stat().st_size, path)
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return [FrameSheet(_read_parquet(path), str(path), path.name)]
    if suffix in (".xls", ".ods", ".rds", ".rda", ".rdata", ".h5", ".zip", ".tar", ".bz2", ".xz"):
        raise InputError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV, Parquet or .xlsx.")
    if suffix not in WORKBOOK_SUFFIXES:
        return [TextSheet(TextLines(path), str(path), path.name)]
    sheets: list[Sheet] = []
    for title, lines in read_workbook_lines(path).items():
        with suppress(NotATableError):
            sheets.append(TextSheet(lines, f"{path}, sheet '{title}'", f"{path.name} [{title}]"))
    if not sheets:
        raise NotATableError(f"{path} has no sheet with a header and rows.")
    return sheets


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(path)
        check_limit("values", metadata.num_rows * metadata.num_columns, path)
        return parquet.ParquetFile(path).read().to_pandas(self_destruct=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is truncated, or not Parquet ({error}). Save or copy it again.") from error
