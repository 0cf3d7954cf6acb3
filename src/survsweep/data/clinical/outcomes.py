"""Determines each patient's follow-up in days, and whether it ended in the event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import get_base_name, match_names
from survsweep.data.clinical.dates import is_date_column
from survsweep.data.clinical.endpoints import (
    CONTACT_TIME_NAME,
    DEATH_TIME_NAME,
    VITAL_STATUS_NAMES,
    OutcomeColumns,
    find_outcome_columns,
    list_endpoints,
    list_outcome_names,
    match_pattern,
)
from survsweep.data.clinical.events import parse_events, parse_name_coding, parse_vital_phrases
from survsweep.data.clinical.outcome_checks import ConflictChecker, check_event_direction, check_selective_loss
from survsweep.data.clinical.overall_survival import check_duplicate_rows, complete_survival, derive_survival
from survsweep.data.clinical.tables import ClinicalTable, aggregate_by_patient, find_column, list_columns
from survsweep.data.clinical.times import TimeReader
from survsweep.data.clinical.visits import has_visit_rows
from survsweep.data.clinical.vital_records import (
    TOLERANCE_DAYS,
    VitalRecords,
    build_records,
    collect_vital_records,
    concat_records,
    is_vital_status,
    select_records,
)
from survsweep.data.formats.text_normalization import format_examples, make_slug, normalize_text

_Candidates = list[tuple[ClinicalTable, OutcomeColumns]]


class MissingOutcomeError(InputError):
    """The tables have no columns for the endpoint."""


@dataclass(frozen=True)
class Outcomes:
    """The outcome of every patient in the clinical tables. `table` and `columns` are its main source."""

    values: pd.DataFrame
    """`time` in days and `event` (1.0 or 0.0) by patient key, NaN where missing."""
    table: ClinicalTable
    columns: OutcomeColumns
    used_columns: list[str]
    description: str


def read_outcomes(tables: Sequence[ClinicalTable], spec: DatasetSpec, notes: list[str]) -> Outcomes:
    """Read the outcome of `spec.endpoint`, and cross-check it with the other evidence in `tables`.

    Raises:
        MissingOutcomeError: If no columns hold the endpoint.
        InputError: If the evidence is ambiguous, conflicting or implausible, or if patients have entry times.
    """
    candidates, reader = _locate_outcome_columns(tables, spec), TimeReader(tables, spec)
    table, columns = candidates[0]
    is_overall = spec.endpoint == "OS" and bool(
        not spec.event_column or match_names([columns.event], list_outcome_names("OS")[0][1] + VITAL_STATUS_NAMES)
    )
    is_derived = is_overall and not spec.time_column and _is_vital_time(columns.time)
    records = collect_vital_records(tables, reader, is_derived)
    events = _read_events(candidates, tables if is_derived else (), spec, notes)
    checker = ConflictChecker(len({patient for owner, _ in candidates for patient in owner.rows["patient"]}), notes)
    if spec.event_value is None:
        _check_event_coding(table, columns.event, select_records(events, largest=True), records)
    if is_derived:
        times, events = derive_survival(tables, events, records, checker)
    else:
        times, events = _read_endpoint(candidates, events, reader, is_overall)
        if is_overall:
            times, events = complete_survival(tables, times, events, records)
    if is_overall and not (spec.time_column and spec.event_column):
        if spec.event_value is None:
            checker.check_events(events, records)
        checker.check_death_times(times[times.index.isin(events.index[events["value"] == 1])], records)

    values = pd.DataFrame({"time": times["value"], "event": events["value"]})
    time_columns = list(dict.fromkeys([columns.time, *times["column"]]))
    check_selective_loss(values, time_columns)
    reader.check_unit(table, columns.time, values["time"])
    if not spec.ignore_entry_times:
        reader.check_entry_times(values.dropna().index)
    description, used_columns = " or ".join(time_columns), [*time_columns, columns.event]
    if is_date_column(table, columns.time) and reader.origin_column:
        description += f" (days since {reader.origin_column})"
        used_columns.append(reader.origin_column)
    elif (unit := f"({reader.resolve_unit(table, columns.time) or 'days'})") not in normalize_text(description):
        description += f" {unit}"
    description += "" if columns.event == columns.time else f" and {columns.event}"
    files = " and ".join(dict.fromkeys([table.sheet.title, *times["file"]]))
    outcomes = Outcomes(values, table, columns, used_columns, f"{description} in {files}")
    check_times_vary(outcomes, values.index)
    return outcomes


def check_times_vary(outcomes: Outcomes, patients: pd.Index) -> None:
    """Raise `InputError` if two or more of the patient keys in `patients` have an outcome, all at one time."""
    times = outcomes.values.reindex(patients).dropna()["time"].loc[lambda time: time >= 0]
    if len(times) > 1 and times.nunique() == 1:
        line = outcomes.table.rows["patient"].isin(times.index).idxmax()
        raise InputError(
            f"{outcomes.table.sheet.format_location(line, outcomes.columns.time)}: all {len(times)} times are equal "
            f"({times.iloc[0]:g} days), so they can't rank patients. Give each patient's time to the event or to "
            "censoring, or choose another column with dataset.time_column."
        )


def _is_vital_time(column: str) -> bool:
    return any(match_pattern([column], pattern) for pattern in (DEATH_TIME_NAME, CONTACT_TIME_NAME))


def _locate_outcome_columns(tables: Sequence[ClinicalTable], spec: DatasetSpec) -> _Candidates:
    """Return the tables with the most specific columns for the endpoint. A survival table precedes the others."""
    stated = {
        part: find_column(tables, name, f"dataset.{part}_column")
        for part, name in (("time", spec.time_column), ("event", spec.event_column))
        if name
    }
    candidates = []
    for table in tables:
        if all(table is owner for owner, _ in stated.values()):
            columns = find_outcome_columns(table.cells, spec.endpoint, **{k: name for k, (_, name) in stated.items()})
            is_survival = table.sheet.name == spec.files.get("survival") or "surv" in make_slug(table.sheet.title)
            if columns:
                candidates.append(((not is_survival, columns.rank), table, columns))
    if candidates:
        best = min(rank for rank, _, _ in candidates)
        return [(table, columns) for rank, table, columns in candidates if rank == best]
    if spec.endpoint == "OS" and not stated and (columns := find_outcome_columns(list_columns(tables), "OS")):
        owner = next(table for table in tables if columns.time in table.cells)
        if _is_vital_time(columns.time) and (columns.event == columns.time or is_vital_status(columns.event)):
            return [(owner, replace(columns, event=columns.time))]  # The evidence is spread over several tables.
    files = ", ".join(table.sheet.name for table in tables)
    others = sorted({endpoint for table in tables for endpoint in list_endpoints(table.cells)})
    examples = format_examples(list_columns(tables), 12)
    remedy = (
        f"It has {' and '.join(others)}: set dataset.endpoint={others[0]}."
        if others and not stated
        else f"Name two columns of one table with dataset.time_column and dataset.event_column ({examples})."
    )
    raise MissingOutcomeError(f"Found no time and event for the endpoint {spec.endpoint} in {files}. {remedy}")


def _read_events(
    candidates: _Candidates, other_tables: Sequence[ClinicalTable], spec: DatasetSpec, notes: list[str]
) -> pd.DataFrame:
    """Return the records of the event columns of `candidates`, and of the vital statuses in `other_tables`."""
    parts = [
        build_records(table, columns.event, parse_events(table, columns.event, spec.event_value, notes))
        if spec.event_value is not None or (phrases := _parse_overall_status(table, columns.event, spec)) is None
        else build_records(table, columns.event, phrases)
        for table, columns in candidates
        if columns.event != columns.time
    ]
    for table in other_tables:
        if not any(table is owner for owner, _ in candidates):
            for column in filter(is_vital_status, table.cells):
                statuses = _parse_overall_status(table, column, spec)
                if statuses is None:
                    statuses = parse_events(table, column, None if parts else spec.event_value, notes)
                parts.append(build_records(table, column, statuses))
    return concat_records(parts)


def _parse_overall_status(table: ClinicalTable, column: str, spec: DatasetSpec) -> pd.Series | None:
    """Parse a vital status of phrases such as `Died of other causes`, which are events only for overall survival."""
    statuses = parse_vital_phrases(table.cells[column]) if spec.endpoint == "OS" and is_vital_status(column) else None
    return statuses if statuses is not None and statuses.count() == table.cells[column].count() else None


def _check_event_coding(table: ClinicalTable, column: str, events: pd.DataFrame, records: VitalRecords) -> None:
    check_event_direction(events, records.statuses)
    is_numeric = table.cells[column].dropna().str.fullmatch(r"[01]([.,]0*)?").all()
    is_unconfirmed = records.statuses.empty and records.deaths.empty and not parse_name_coding(column)
    if get_base_name(column) == "overallsurvival" and is_numeric and is_unconfirmed and len(events):
        raise InputError(
            f"{table.sheet.name}: it is ambiguous whether 1 in '{column}' means dead or surviving, and no other "
            "column gives the vital status. Set dataset.event_value to the value that means death."
        )


def _read_endpoint(
    candidates: _Candidates, events: pd.DataFrame, reader: TimeReader, is_overall: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one time and one event record per patient. Of visits, the first event or else the last one is used."""
    days = [(table, reader.read_durations(table, columns.time)) for table, columns in candidates]
    times = concat_records([build_records(t, c.time, d) for (t, c), (_, d) in zip(candidates, days, strict=True)])
    if not any(has_visit_rows(table) for table, _ in candidates):
        aggregate_by_patient(days, "times", "patient")
        check_duplicate_rows([table for table, _ in candidates], events, "events", across_tables=True)
        return select_records(times, largest=True), select_records(events, largest=True)
    visits = times.merge(events[["file", "line", "value"]].rename(columns={"value": "event"}), on=["file", "line"])
    first_events, last_visits = select_records(visits[visits["event"] == 1], False), select_records(visits, True)
    if is_overall:
        is_later = last_visits["value"] - first_events["value"] > TOLERANCE_DAYS
        ConflictChecker(len(last_visits), []).check_pair(first_events, last_visits, is_later, "a visit follows death")
    events = select_records(events, largest=True)
    censored = last_visits[last_visits.index.isin(events.index[events["value"] == 0])]
    return pd.concat([first_events, censored]), events
