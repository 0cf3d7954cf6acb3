"""Parses calendar dates. The order of day and month is never guessed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import get_base_name
from survsweep.data.clinical.tables import ClinicalTable

_DATE_NAME = re.compile(r"date|^dt|dt$|^dod$")
_TIME_OF_DAY = re.compile(r"[T ]\d\d?:\d\d.*$")
_NUMERIC_DATE = re.compile(r"\d\d?([-/.] ?)\d\d?\1(\d\d){1,2}|\d{4}([-/.])\d\d?\3\d\d?")
_SPREADSHEET_SERIAL = re.compile(r"[1-6]\d{4}(\.\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal()
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y")
_FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}


def is_date_column(table: ClinicalTable, column: str) -> bool:
    """Return whether `column` is named like a date, or starts with a cell that is written like one."""
    texts = table.cells[column].dropna()[:1]
    return bool(_DATE_NAME.search(get_base_name(column))) or any(map(_NUMERIC_DATE.match, texts))


def parse_dates(table: ClinicalTable, columns: Sequence[str], date_order: str | None) -> pd.DataFrame:
    """Return the dates in `columns` as day numbers (float, NaN where missing), indexed by line.

    Args:
        table: The table that has `columns`.
        columns: Date columns, which are assumed to share one order of day and month.
        date_order: `dmy` or `mdy`. If None, the order must be the only one in which every cell is a valid date.

    Raises:
        InputError: If a cell is not a date, or if its order is ambiguous.
    """
    column_of_text = {text: column for column in columns for text in table.cells[column].dropna().unique()}
    days = {text: _parse_unambiguous_date(text) for text in column_of_text}
    pending = [text for text, day in days.items() if day is None]
    # With two-digit years, the year may also be first, so the cells can't determine the order.
    orders = {date_order: _FORMATS_BY_ORDER[date_order]} if date_order else _FORMATS_BY_ORDER
    readings = [
        {text: _parse_date(text, formats if date_order else formats[:1]) for text in pending}
        for formats in orders.values()
    ]
    valid = [reading for reading in readings if None not in reading.values()]
    if valid and valid[0] == valid[-1]:
        days |= valid[0]
        return pd.DataFrame({column: table.cells[column].map(days) for column in columns}, dtype=float)
    if valid:
        text = next(text for text in pending if valid[0][text] != valid[1][text])
    else:
        closest = min(readings, key=lambda reading: list(reading.values()).count(None))
        text = next(text for text in pending if closest[text] is None)
    location = table.locate_value(column_of_text[text])(text)
    if valid or (not date_order and re.fullmatch(r"\d\d?\D\d\d?\D\d\d", _TIME_OF_DAY.sub("", text))):
        raise InputError(
            f"{location}: the date '{text}' is ambiguous. Set dataset.date_order=dmy if the day is first or mdy if "
            "the month is, or write dates as YYYY-MM-DD."
        )
    raise InputError(
        f"{location}: '{text}' is not a date, or its day and month are in a different order from the other dates. "
        "Write it as YYYY-MM-DD, or leave it empty."
    )


def _parse_unambiguous_date(text: str) -> int | None:
    if _SPREADSHEET_SERIAL.fullmatch(text):
        return _SPREADSHEET_EPOCH + int(float(text))
    with suppress(ValueError):
        return datetime.fromisoformat(text).toordinal()
    return _parse_date(text, _UNAMBIGUOUS_FORMATS)


def _parse_date(text: str, formats: Sequence[str]) -> int | None:
    fields = " ".join(re.split(r"[-/., ]+", _TIME_OF_DAY.sub("", text)))
    for date_format in formats:
        with suppress(ValueError):
            return date.strptime(fields, date_format).toordinal()
    return None
