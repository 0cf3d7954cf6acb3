"""Combines the records of statuses, deaths and contacts into each patient's overall survival."""

from collections.abc import Sequence

import pandas as pd

from survsweep.data.clinical.endpoints import DEATH_TIME_NAME, match_pattern
from survsweep.data.clinical.outcome_checks import ConflictChecker
from survsweep.data.clinical.tables import ClinicalTable, aggregate_by_patient, list_columns
from survsweep.data.clinical.visits import has_visit_rows, is_follow_up_table
from survsweep.data.clinical.vital_records import VitalRecords, select_records

_MIN_AGREEMENT_FRACTION = 0.9


def check_duplicate_rows(
    tables: Sequence[ClinicalTable], records: pd.DataFrame, quantity: str, across_tables: bool = False
) -> None:
    """Raise `InputError` if a patient's rows differ in one column of `records`, other than in a table of visits."""
    parts = [
        (table, group.set_index("line")["value"])
        for table in tables
        if not has_visit_rows(table)
        for _, group in records[records["file"] == table.sheet.title].groupby("column")
    ]
    for table_values in [parts] if across_tables and parts else [[part] for part in parts]:
        aggregate_by_patient(table_values, quantity, "patient")


def derive_survival(
    tables: Sequence[ClinicalTable], statuses: pd.DataFrame, records: VitalRecords, checker: ConflictChecker
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one time and one event record per patient, from the time of death or else of the last contact."""
    check_duplicate_rows(tables, records.contacts, "times")
    check_duplicate_rows(tables, statuses, "events")
    contacts, events = select_records(records.contacts, largest=True), select_records(statuses, largest=True)
    alive = events.index[events["value"] == 0]
    # Some registries write 0 or a negative code as the time of death of the living.
    deaths = records.deaths[(records.deaths["value"] > 0) | ~records.deaths["patient"].isin(alive)]
    deaths = select_records(deaths, largest=False)
    checker.check_pair(deaths, events, deaths.index.to_series().isin(alive), "a living patient has a time of death")
    if statuses.empty:
        events = contacts.assign(value=0.0)
    events = _override_records(events, deaths.assign(value=1.0))
    times = _override_records(contacts[contacts.index.isin(events.index[events["value"] == 0])], deaths)
    # The follow-up of a dead patient ends at death only if no column of deaths shows otherwise.
    gaps = (deaths["value"] - contacts["value"]).dropna().abs()
    if (gaps <= 1).mean() >= _MIN_AGREEMENT_FRACTION or not match_pattern(list_columns(tables), DEATH_TIME_NAME):
        rows = records.contacts.merge(statuses.loc[statuses["value"] == 1, ["file", "line"]], on=["file", "line"])
        last_contacts = contacts[contacts.index.isin(events.index) & ~contacts["file"].isin(statuses["file"])]
        times = _override_records(_override_records(last_contacts, select_records(rows, largest=False)), times)
    return times, events


def complete_survival(
    tables: Sequence[ClinicalTable], times: pd.DataFrame, events: pd.DataFrame, records: VitalRecords
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fill in missing `times` from `records`, and apply the later records of follow-up tables to the censored."""
    censored, dead = (events.index[events["value"] == value] for value in (0, 1))
    deaths, contacts = select_records(records.deaths, largest=False), select_records(records.contacts, largest=True)
    times = _override_records(
        pd.concat([contacts[contacts.index.isin(censored)], deaths[deaths.index.isin(dead)]]), times
    )
    files = {table.sheet.title for table in tables if is_follow_up_table(table)} - {*events["file"]}
    for updates, is_death in ((contacts, False), (deaths, True)):
        is_later = updates["value"] >= times["value"].reindex(updates.index)
        updates = updates[is_later & updates["file"].isin(files) & updates.index.isin(censored)]
        times = _override_records(times, updates)
        events = _override_records(events, updates.assign(value=1.0)) if is_death else events
    return times, events


def _override_records(records: pd.DataFrame, overrides: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([overrides, records[~records.index.isin(overrides.index)]])
