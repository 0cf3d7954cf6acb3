"""CSV in which users' text stays text when a spreadsheet opens it."""

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with an apostrophe before text that would start a formula. Numbers are unchanged."""
    escaped = table.copy(deep=False)
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(index, table.iloc[:, index].map(_escape_formula))
    return escaped.to_csv(index=False, header=[_escape_formula(name) for name in table.columns], lineterminator="\n")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
