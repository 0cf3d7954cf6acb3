"""Collects the evidence on each patient's survival from all clinical tables: statuses, deaths and contacts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import get_base_name, match_names
from survsweep.data.clinical.dates import is_date_column
from survsweep.data.clinical.endpoints import CONTACT_TIME_NAME, DEATH_TIME_NAME, VITAL_STATUS_NAMES, match_pattern
from survsweep.data.clinical.events import parse_events, parse_vital_phrases
from survsweep.data.clinical.tables import ClinicalTable
from survsweep.data.clinical.times import TimeReader

TOLERANCE_DAYS = 31
"""Two records of one time may differ by this much, since either may be rounded to months."""

_FIELDS = {"patient": object, "file": object, "line": int, "column": object, "location": object, "value": float}
_OTHER_SUBJECT = re.compile(r"relative|family|mother|father|parent|sibling|spouse|donortype")
_DEATH_FLAG_NAMES = ("dead", "death", "died", "deceased", "isdead", "deathevent")


def build_records(table: ClinicalTable, column: str, values: pd.Series) -> pd.DataFrame:
    """Return one record per known value in `values` (by line), with the fields of `_FIELDS`."""
    values = values.dropna()
    fields = {
        "patient": table.rows["patient"][values.index],
        "file": table.sheet.title,
        "line": values.index,
        "column": column,
        "location": [table.sheet.format_location(line, column) for line in values.index],
        "value": values,
    }
    return pd.DataFrame(fields).astype(_FIELDS)


def concat_records(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate results of `build_records`, of which there may be none."""
    return pd.concat([pd.DataFrame(columns=list(_FIELDS)).astype(_FIELDS), *parts], ignore_index=True)


def select_records(records: pd.DataFrame, largest: bool) -> pd.DataFrame:
    """Return each patient's record with the largest or else the smallest value, indexed by patient key."""
    ordered = records.sort_values("value", ascending=not largest, kind="stable")
    return ordered.drop_duplicates("patient").set_index("patient")


@dataclass(frozen=True)
class VitalRecords:
    """Results of `build_records`. A status is 1.0 for dead and 0.0 for alive; times are in days."""

    statuses: pd.DataFrame
    deaths: pd.DataFrame
    contacts: pd.DataFrame


def collect_vital_records(tables: Sequence[ClinicalTable], reader: TimeReader, is_required: bool) -> VitalRecords:
    """Read every status, time of death and time of contact in `tables`.

    Args:
        tables: The clinical tables.
        reader: Converts durations and dates to days.
        is_required: Whether the outcome is derived from these times. If not, they serve only to check it, and a
            column that can't be parsed is skipped.
    """
    statuses = [records for table in tables for records in _read_statuses(table)]
    times = []
    for pattern in (DEATH_TIME_NAME, CONTACT_TIME_NAME):
        columns = [(table, column) for table in tables for column in match_pattern(table.cells, pattern)]
        columns = [(table, column) for table, column in columns if table.cells[column].notna().any()]
        has_durations = not all(is_date_column(table, column) for table, column in columns)
        parts = []
        for table, column in columns:
            try:
                parts.append(build_records(table, column, reader.read_days(table, column)))
            except InputError:
                # Beside durations, dates are redundant, and often have no starting date.
                if is_required and not (has_durations and is_date_column(table, column)):
                    raise
        times.append(concat_records(parts))
    return VitalRecords(concat_records(statuses), *times)


def _read_statuses(table: ClinicalTable) -> list[pd.DataFrame]:
    """Return the records of columns that state survival in words, or that are indicators named like `dead`."""
    parts = []
    flags = match_names(table.cells, _DEATH_FLAG_NAMES)
    for column, cells in table.cells.items():
        if _OTHER_SUBJECT.search(get_base_name(column := str(column))):
            continue
        statuses = parse_vital_phrases(cells)
        if statuses is None and column in flags:
            with suppress(InputError):
                statuses = parse_events(table, column, None, [])
        if statuses is not None:
            parts.append(build_records(table, column, statuses))
    return parts


def is_vital_status(column: str) -> bool:
    """Return whether `column` is named like the status of overall survival."""
    return get_base_name(column) in VITAL_STATUS_NAMES
