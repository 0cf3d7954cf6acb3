"""Checks an outcome against the other evidence on survival, and for plausibility."""

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.vital_records import TOLERANCE_DAYS, VitalRecords, is_vital_status, select_records
from survsweep.data.formats.text_normalization import format_examples

_MIN_TOLERANT_COUNT = 100
_MAX_FRACTION_WITHIN_FILE, _MAX_FRACTION_ACROSS_FILES = 0.01, 0.05  # Files are often exported at different times.
_MIN_GROUP_COUNT = 5
_MIN_INVERTED_FRACTION = 0.9


class ConflictChecker:
    """Compares records by patient in a cohort of `patient_count`. Tolerated conflicts are appended to `notes`."""

    def __init__(self, patient_count: int, notes: list[str]) -> None:
        self.patient_count, self.notes = patient_count, notes

    def check_pair(self, used: pd.DataFrame, other: pd.DataFrame, is_conflict: pd.Series, cause: str) -> None:
        """Raise `InputError` if `is_conflict` marks more than the few data-entry errors of a large cohort.

        All three are indexed by patient key. Where a conflict is tolerated, the record in `used` applies.
        """
        patients = is_conflict.index[is_conflict]
        if patients.empty:
            return
        first, second = used.loc[patients[0]], other.loc[patients[0]]
        is_one_file = first["file"] == second["file"]
        limit = self.patient_count * (_MAX_FRACTION_WITHIN_FILE if is_one_file else _MAX_FRACTION_ACROSS_FILES)
        if self.patient_count < _MIN_TOLERANT_COUNT or len(patients) > limit:
            raise InputError(
                f"{first['location']} conflicts with {second['location']}: {cause}, for {len(patients)} of "
                f"{self.patient_count} patients. Correct the cells or remove the wrong column, or choose the outcome "
                "with both dataset.time_column and dataset.event_column."
            )
        self.notes.append(
            f"Patients for whom '{first['column']}' was used although '{second['column']}' conflicts with it "
            f"({cause}): {len(patients)}."
        )

    def check_death_times(self, deaths: pd.DataFrame, records: VitalRecords) -> None:
        """Compare `deaths`, one record per patient, with every other time of death and the last contact."""
        for largest in (False, True):
            other = select_records(records.deaths[records.deaths["value"] > 0], largest)
            is_different = (deaths["value"] - other["value"]).abs() > TOLERANCE_DAYS
            self.check_pair(deaths, other, is_different, "the times of death differ")
        contacts = select_records(records.contacts, largest=True)
        is_later = contacts["value"] - deaths["value"] > TOLERANCE_DAYS
        self.check_pair(deaths, contacts, is_later, "the last contact is after the death")

    def check_events(self, events: pd.DataFrame, records: VitalRecords) -> None:
        """Compare `events`, one record per patient, with the statuses and times of death."""
        is_censored = events["value"] == 0
        for evidence in (records.statuses, records.deaths):
            dead = select_records(evidence[evidence["value"] > 0], largest=True)
            self.check_pair(events, dead, is_censored & events.index.isin(dead.index), "a censored patient has died")
        # `Alive` in another file may be an earlier record, and so is no conflict.
        statuses = records.statuses[records.statuses["file"].isin(events["file"])]
        latest = select_records(statuses[statuses["column"].map(is_vital_status).astype(bool)], largest=True)
        is_alive = events.index.isin(latest.index[latest["value"] == 0])
        self.check_pair(events, latest, ~is_censored & is_alive, "a patient with the event is alive")


def check_event_direction(events: pd.DataFrame, statuses: pd.DataFrame) -> None:
    """Raise `InputError` if `events` (one record per patient) is the inverse of a column of `statuses`."""
    for (file, column), records in statuses.groupby(["file", "column"]):
        is_dead = select_records(records, largest=True)["value"]
        pairs = pd.DataFrame({"event": events["value"], "dead": is_dead}).dropna()
        is_inverted = pairs["event"] != pairs["dead"]
        has_both = len(pairs) >= 2 * _MIN_GROUP_COUNT and pairs["dead"][is_inverted].nunique() == 2
        if has_both and is_inverted.mean() >= _MIN_INVERTED_FRACTION:
            raise InputError(
                f"'{events['column'].iloc[0]}' in {events['file'].iloc[0]} is coded inversely to '{column}' in {file}: "
                f"it would give the event to the living and censor the dead, for {is_inverted.sum()} of {len(pairs)} "
                "patients. Set dataset.event_value to the value that means the event, such as 0."
            )


def check_selective_loss(values: pd.DataFrame, columns: list[str]) -> None:
    """Raise `InputError` if the times in `values` (`time`, `event`) are missing mostly in one event group."""
    is_missing = values["time"].isna().groupby(values["event"])
    fractions = is_missing.mean().reindex([0.0, 1.0], fill_value=0)
    for event, group in ((0.0, "censored patients"), (1.0, "patients with the event")):
        count = is_missing.sum().get(event, 0)
        if count >= _MIN_GROUP_COUNT and fractions[event] - fractions[1 - event] > 0.5:
            raise InputError(
                f"{count} {group} ({fractions[event]:.0%}) have no time in {format_examples(columns, 6)}, so the "
                "remaining cohort would be biased. Add the times of death and of last contact, as days_to_death and "
                "days_to_last_follow_up. The GDC has the latter in follow_up.tsv."
            )
