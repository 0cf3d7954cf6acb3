"""Recognises tables that have one row per visit."""

import re

import pandas as pd

from survsweep.data.clinical.column_names import match_names
from survsweep.data.clinical.dates import is_date_column, parse_dates
from survsweep.data.clinical.endpoints import CONTACT_TIME_NAME, list_outcome_names, match_pattern
from survsweep.data.clinical.tables import ClinicalTable
from survsweep.data.formats.number_parsing import parse_number

_VISIT_NAME = re.compile(
    r"(visit|timepoint|encounter|followup(?=no|num|id))(id|no|num|number|name|category)?"
    r"|redcap(eventname|repeatinstance)"
)
_MIN_REPEATED_COUNT, _MIN_REPEATED_FRACTION = 3, 0.2


def is_follow_up_table(table: ClinicalTable) -> bool:
    """Return whether the file or sheet of `table` is named for follow-up or visits."""
    return bool(re.search("follow|visit", table.sheet.title, re.IGNORECASE))


def has_visit_rows(table: ClinicalTable) -> bool:
    """Return whether the repeated IDs of `table` are visits, rather than a few accidental duplicates."""
    if not table.rows["sample"].duplicated().any():
        return False
    if is_follow_up_table(table) or match_pattern(table.cells, _VISIT_NAME):
        return True
    for column in _list_time_columns(table):
        is_repeated = table.cells[column].groupby(table.rows["sample"]).nunique() > 1
        if is_repeated.sum() >= max(_MIN_REPEATED_COUNT, _MIN_REPEATED_FRACTION * len(is_repeated)):
            return True
    return False


def sort_visits(table: ClinicalTable, date_order: str | None) -> pd.Index:
    """Return the lines of `table` from the earliest visit. Rows without a time, as baseline forms are, come first."""
    keys = pd.DataFrame({"line": table.cells.index}, table.cells.index)
    columns = _list_time_columns(table) + match_pattern(table.cells, _VISIT_NAME)
    dates = [column for column in columns if is_date_column(table, column)]
    for column in columns:
        keys[column] = table.cells[column].map(lambda text: parse_number(text.replace(",", ".")), na_action="ignore")
    if dates and not keys[columns].drop(columns=dates).notna().any(axis=None):
        keys[dates] = parse_dates(table, dates, date_order)
    return keys.astype(float).sort_values([*columns, "line"], na_position="first").index


def _list_time_columns(table: ClinicalTable) -> list[str]:
    times = match_pattern(table.cells, CONTACT_TIME_NAME) + match_names(table.cells, list_outcome_names("OS")[-1][0])
    return list(dict.fromkeys(times))
