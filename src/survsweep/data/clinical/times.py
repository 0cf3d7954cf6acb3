"""Reads times of follow-up in days, from durations or from dates, and rejects implausible ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import DAYS_PER_UNIT, get_base_name, match_names, parse_time_unit
from survsweep.data.clinical.dates import is_date_column, parse_dates
from survsweep.data.clinical.endpoints import CONTACT_TIME_NAME, DEATH_TIME_NAME, match_pattern
from survsweep.data.clinical.tables import ClinicalTable, aggregate_by_patient, list_columns
from survsweep.data.formats.number_parsing import parse_number, parse_number_column
from survsweep.data.formats.text_normalization import format_examples

_MAX_YEARS = 120
_MAX_SHORTEST_YEARS = 30  # Dates that are stored as day counts all exceed this.
_MIN_PATIENT_COUNT = 10
_MIN_LONGEST_DAYS = 365
_MIN_MEDIAN_DAYS = 7

_DATE_OF = "(?:date|dt)(?:of|at)?(?:{0})|(?:{0})(?:date|dt)"
_ENTRY = "(?:study|cohort)?(?:entry|enroll?ment|recruitment)"
_DIAGNOSIS_DATE = re.compile(_DATE_OF.format("(?:initial|first|primary)?(?:pathologic)?(?:diagnosis|diag|dx)"))
_OTHER_ORIGIN_DATE = re.compile(
    _DATE_OF.format(f"surgery|operation|resection|randomi[sz]ation|treatmentstart|start|baseline|index|{_ENTRY}")
)
_ENTRY_DATE = re.compile(_DATE_OF.format(_ENTRY))
_SPAN = "(?:time|days?|weeks?|months?|years|yrs)"
_ENTRY_TIME = re.compile(
    rf"{_SPAN}(?:from)?(?:diagnosis|dx)?(?:to|at|of)?{_ENTRY}{_SPAN}?|(?:os|delayed|(?:diagnosis|dx)to)?{_ENTRY}"
    rf"{_SPAN}(?:in)?{_SPAN}?|(?:os|delayed)?entry|tentry|(?:(?:left)?truncation|lefttrunc|tstart){_SPAN}*"
)
_INTERVAL_START = re.compile(rf"start{_SPAN}*|{_SPAN}start")
_INTERVAL_STOP = re.compile(rf"(?:stop|end){_SPAN}*|{_SPAN}(?:stop|end)")


@dataclass
class TimeReader:
    """Converts time columns of `tables` to days. `origin_column` is set once a date has been converted."""

    tables: Sequence[ClinicalTable]
    spec: DatasetSpec
    origin_column: str | None = None
    _dates: dict[int, pd.DataFrame] = field(default_factory=dict)

    def read_days(self, table: ClinicalTable, column: str) -> pd.Series:
        """Return `column`, a duration or a date, as days since the time origin, indexed by line."""
        if not is_date_column(table, column):
            return self.read_durations(table, column)
        origins = self._read_origins(table, column)
        days = self._read_dates(table)[column] - table.rows["patient"].map(origins)
        _check_range(table, column, days, "as a time since the origin")
        return days

    def read_durations(self, table: ClinicalTable, column: str) -> pd.Series:
        """Return the durations in `column` in days, indexed by line."""
        unit = self.resolve_unit(table, column) or "days"
        days = DAYS_PER_UNIT[unit] * parse_number_column(
            table.cells[column], table.locate_value(column), unit == "days"
        )
        _check_range(table, column, days, unit)
        return days

    def resolve_unit(self, table: ClinicalTable, column: str) -> str | None:
        """Return the unit that the name of `column`, its unit column or `dataset.time_unit` gives, if any."""
        units = {parse_time_unit(column), self.spec.time_unit}
        stem = get_base_name(column)
        unit_names = [name + word for name in (stem, stem.removesuffix("time")) for word in ("unit", "units")]
        for unit_column in match_names(table.cells, unit_names):
            units |= {parse_time_unit(text) for text in table.cells[unit_column].dropna().unique()}
        if len(known_units := sorted(filter(None, units))) > 1:
            raise InputError(
                f"{table.sheet.name}: '{column}' is said to be in {' and in '.join(known_units)}. "
                "Make its name, its unit column and dataset.time_unit agree."
            )
        return next(iter(known_units), None)

    def check_unit(self, table: ClinicalTable, column: str, days: pd.Series) -> None:
        """Raise `InputError` if `days`, one time per patient, are too short to have been written in days."""
        days = days[days > 0]
        if len(days) < _MIN_PATIENT_COUNT or self.spec.time_unit or is_date_column(table, column):
            return
        unit = self.resolve_unit(table, column)
        if (not unit and days.max() < _MIN_LONGEST_DAYS) or days.median() < _MIN_MEDIAN_DAYS:
            raise InputError(
                f"{table.sheet.name}: '{column}' {f'is named in {unit}' if unit else 'names no unit'}, and gives a "
                f"median of {days.median():.3g} and a maximum of {days.max():.3g} days, which is implausible. "
                f"{'Correct its name, and set' if unit else 'Set'} dataset.time_unit to days, weeks, months or years."
            )

    def check_entry_times(self, patients: pd.Index) -> None:
        """Raise `InputError` if any of the keys `patients` entered the study after the time origin."""
        for table in self.tables:
            columns = match_pattern(table.cells, _ENTRY_TIME)
            if match_pattern(table.cells, _INTERVAL_STOP):
                columns += match_pattern(table.cells, _INTERVAL_START)
            if match_pattern(list_columns(self.tables), _DIAGNOSIS_DATE):
                columns += match_pattern(table.cells, _ENTRY_DATE)
            for column in columns:
                if _ENTRY_DATE.fullmatch(get_base_name(column)):
                    entry_times = self.read_days(table, column)
                else:
                    entry_times = table.cells[column].map(_parse_entry_time, na_action="ignore").astype(float)
                # With one row per interval, only a patient's first interval starts at entry.
                entry_times = entry_times.groupby(table.rows["patient"]).min().reindex(patients)
                if late_count := (entry_times > 0).sum():
                    raise InputError(
                        f"{table.sheet.name}: '{column}' holds entry times after the time origin for {late_count} "
                        "patients. Delayed entry (left truncation) is not supported, and ignoring it overestimates "
                        "survival. To ignore the column nevertheless, set dataset.ignore_entry_times=true."
                    )

    def _read_origins(self, table: ClinicalTable, column: str) -> pd.Series:
        """Return each patient's origin as a day number: the diagnosis, or else the only other starting date."""
        columns = list_columns(self.tables)
        candidates = match_pattern(columns, _DIAGNOSIS_DATE)[:1] or match_pattern(columns, _OTHER_ORIGIN_DATE)
        if len(candidates) != 1:
            raise InputError(
                f"{table.sheet.name}: '{column}' holds dates, so the time needs one starting date, but the tables "
                f"have {format_examples(candidates) or 'none'}. Name that column date_of_diagnosis."
            )
        self.origin_column = name = candidates[0]
        origins = [(owner, self._read_dates(owner)[name]) for owner in self.tables if name in owner.cells]
        return aggregate_by_patient(origins, f"day numbers of '{name}'", "patient")

    def _read_dates(self, table: ClinicalTable) -> pd.DataFrame:
        if id(table) not in self._dates:
            has_diagnosis = match_pattern(list_columns(self.tables), _DIAGNOSIS_DATE)
            origins = (_DIAGNOSIS_DATE, _ENTRY_DATE) if has_diagnosis else (_OTHER_ORIGIN_DATE,)
            columns = [
                column
                for pattern in (*origins, DEATH_TIME_NAME, CONTACT_TIME_NAME)
                for column in match_pattern(table.cells, pattern)
                if is_date_column(table, column)
            ]
            self._dates[id(table)] = parse_dates(table, columns, self.spec.date_order)
        return self._dates[id(table)]


def _parse_entry_time(text: str) -> float | None:
    return parse_number(text.replace(",", "."))


def _check_range(table: ClinicalTable, column: str, days: pd.Series, unit: str) -> None:
    """Raise `InputError` if `days` (by line) can't be durations of follow-up. `unit` is that of `column`."""
    years = days[days >= 0] / DAYS_PER_UNIT["years"]
    if years.max() > _MAX_YEARS:
        line, cause = (years > _MAX_YEARS).idxmax(), f"is more than {_MAX_YEARS} years"
    elif unit == "days" and len(years) > 1 and years.min() > _MAX_SHORTEST_YEARS:
        line, cause = years.idxmin(), f"is the shortest time, yet more than {_MAX_SHORTEST_YEARS} years"
    else:
        return
    raise InputError(
        f"{table.sheet.format_location(line, column)}: '{table.cells[column][line]}' {unit} {cause}, which is "
        "implausible. Give the duration of follow-up, not a date or timestamp, and check dataset.time_unit. "
        "If the time is unknown, leave it empty."
    )
