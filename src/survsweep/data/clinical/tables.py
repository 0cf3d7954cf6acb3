"""Tables with a row for each patient or sample, and the patient that each row belongs to."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from survsweep.core.errors import InputError, suggest_name
from survsweep.data.clinical.column_names import match_names
from survsweep.data.clinical.id_rewrites import FILE_SUFFIX
from survsweep.data.clinical.sample_index import (
    BARCODE,
    NORMAL_TYPE,
    SampleIndex,
    get_patient_key,
    get_sample_key,
    parse_sample_type,
)
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.tables import assign_column_names
from survsweep.data.formats.text_normalization import (
    SUMMARY_LABEL,
    match_columns,
    normalize_column_name,
    normalize_column_names,
    normalize_text,
)

SAMPLE_NAMES = normalize_column_names(
    "sample sample_id sample_identifier sample_barcode bcr_sample_barcode tumor_sample_barcode sample_name"
    " sample_submitter_id samples barcode geo_accession"
)
PATIENT_NAMES = normalize_column_names(
    "bcr_patient_barcode patient patient_id patient_identifier patient_barcode case_submitter_id submitter_id"
    " case_id case subject_id subject participant_id donor_id target_usi"
)
ID_NAMES = [*SAMPLE_NAMES, *PATIENT_NAMES]
# Studies prefix these with their own name, as in `Kids_First_Participant_ID`.
_PATIENT_SUFFIX = re.compile(
    r"(patient|participant|subject|donor|individual)(id|identifier|barcode)(ch\d)?$|^participant$"
)
_SAMPLE_SUFFIX = re.compile(r"(sample|specimen|aliquot)(id|identifier|barcode)$|^(bio)?specimen$")
_TYPE_NAMES = normalize_column_names(
    "sample_type tissue_type tumor_descriptor tissue specimen_type sample_class tumor_normal tissue_status source_name"
)
_TUMOUR_OR_NORMAL = re.compile(
    r"(primary |adjacent |matched |non-?)?(tumou?r|cancer|normal|adjacent|healthy)( tissue| sample)?", re.IGNORECASE
)


@dataclass(frozen=True)
class ClinicalTable:
    """A table whose rows are linked to patients."""

    sheet: Sheet
    cells: pd.DataFrame
    """The cells as text, indexed by line number, without the ID columns."""
    rows: pd.DataFrame
    """By line number: `id` as written, the `sample` and `patient` keys, and `preference` (NaN if excluded)."""

    def locate_value(self, column: str) -> Callable[[str], str]:
        """Return a function that formats the location of the first cell of `column` with a given text."""
        return lambda text: self.sheet.format_location((self.cells[column] == text).idxmax(), column)


@dataclass(frozen=True)
class IdentifiedTable:
    """A table with its sample `ids` and optional `patients` (both by line number), not yet linked to other tables."""

    sheet: Sheet
    cells: pd.DataFrame
    ids: pd.Series
    patients: pd.Series | None
    aliases: pd.DataFrame
    """The table's other columns of sample IDs, which an omics file may use instead of `ids`."""

    def register_samples(self, sample_index: SampleIndex) -> None:
        """Record each sample's patient and sample type in `sample_index`."""
        descriptions = self.cells[_find_type_columns(self.cells)].fillna("").to_numpy().tolist()
        codes = {row: parse_sample_type(row) for row in set(map(tuple, descriptions))}
        sample_index.register_ids([*self.ids, *(() if self.patients is None else self.patients.dropna())])
        for (line, name), row in zip(self.ids.items(), descriptions, strict=True):
            key = get_sample_key(name)
            if BARCODE.fullmatch(key) or (self.patients is not None and self.patients[line] == name):
                continue
            if code := codes[tuple(row)]:
                sample_index.type_of_sample[key] = code
            if self.patients is not None and self.patients[line]:
                patient = get_patient_key(self.patients[line])
                if sample_index.patient_of_sample.setdefault(key, patient) != patient:
                    raise InputError(
                        f"{self.sheet.format_location(line, str(self.ids.name))}: sample '{name}' is assigned to two "
                        "patients. Correct one of the rows."
                    )

    def register_aliases(self, sample_index: SampleIndex) -> None:
        """Give each ID in `aliases` its row's patient and sample type, unless it is known or has several rows."""
        for _, names in self.aliases.items():
            for line, name in names.dropna().drop_duplicates(keep=False).items():
                key, sample = get_sample_key(name), get_sample_key(self.ids[line])
                if key not in sample_index.patients and key not in sample_index.patient_of_sample:
                    sample_index.patient_of_sample[key] = sample_index.get_patient(sample)
                    sample_index.register_ids([name])
                    if code := sample_index.type_of_sample.get(sample):
                        sample_index.type_of_sample[key] = code

    def build_table(self, sample_index: SampleIndex) -> ClinicalTable:
        """Resolve each row to a patient through `sample_index`."""
        rows = pd.DataFrame({"id": self.ids, "sample": self.ids.map(get_sample_key)})
        rows["patient"] = self.ids.map(sample_index.get_patient)
        rows["preference"] = self.ids.map(sample_index.get_preference).astype(float)
        return ClinicalTable(self.sheet, self.cells, rows)


def _find_type_columns(cells: pd.DataFrame) -> list[str]:
    """Return the columns that are named for the sample type, or whose only values are tumour and normal."""
    columns = match_names(cells, _TYPE_NAMES)
    for column in cells.columns.difference(columns):
        if all(map(_TUMOUR_OR_NORMAL.fullmatch, texts := cells[column].dropna().unique())):
            is_normal = {parse_sample_type([text]) == NORMAL_TYPE for text in texts}
            columns += [column] if len(is_normal) == 2 else []
    return columns


def identify_id_columns(sheet: Sheet, text: pd.DataFrame, id_column: str | None) -> IdentifiedTable:
    """Separate the ID columns of a clinical table from its data.

    Args:
        sheet: The source of `text`.
        text: The text columns, as `Sheet.read` returns them.
        id_column: `dataset.id_column`, which overrides the recognised names.
    """
    cells = assign_column_names(sheet, text)
    for column in match_columns(cells, normalize_column_names("diagnosis_is_primary_disease")):
        cells = cells[cells[column].fillna("").map(normalize_text) != "false"]  # The GDC lists other diagnoses too.
    if not cells.empty:
        cells = cells[~cells.iloc[:, 0].fillna("").str.fullmatch(SUMMARY_LABEL)]
    if cells.empty:
        raise InputError(f"{sheet.name} has no rows below its header. Check that the whole table was saved.")
    if "status" in cells and cells["status"].fillna("").str.startswith("Public on").all():
        cells = cells.drop(columns="status")  # GEO's release date.
    first = cells.columns[0]
    is_row_number = _is_unnamed(first) and cells[first].fillna("").str.isdecimal().all()
    patients = match_columns(cells, PATIENT_NAMES)
    samples = [c for c in patients if normalize_text(c).endswith(".samples")] + match_columns(cells, SAMPLE_NAMES)
    patients = [column for column in patients if column not in samples]
    if _is_unnamed(first) and not is_row_number:
        samples.append(first)
    other_patients, other_samples = (
        sorted((c for c in cells if pattern.search(normalize_column_name(c))), key=lambda c: c != first)
        for pattern in (_PATIENT_SUFFIX, _SAMPLE_SUFFIX)
    )
    if first in other_samples or (not samples and first in (*patients, *other_patients)):
        samples = samples or other_samples[:1]
    if stated_columns := match_columns(cells, [normalize_column_name(id_column or "_")] if id_column else []):
        samples, patients = stated_columns, [column for column in patients if column not in stated_columns]
    elif not samples and not patients:
        follows_row_number = is_row_number and len(sheet.header) > 1 and sheet.contains_text(1)
        samples = match_columns(cells, ["id", "recordid"]) or [cells.columns[1] if follows_row_number else first]
    patients = patients or [column for column in other_patients[:1] if column not in samples]
    ids = cells[(samples or patients)[0]]
    patient_ids = cells[patients[0]] if samples and patients else None
    if patient_ids is not None:
        ids = ids.where(ids.notna(), patient_ids)
    if ids.isna().any():
        raise InputError(
            f"{sheet.format_location(ids.isna().idxmax(), ids.name)}: the ID is missing. Add it, or remove the row."
        )
    check_limit("patients", ids.nunique(), sheet.name)
    id_columns = {*samples, *patients, *([first] if is_row_number else [])}
    aliases = cells[[c for c in other_samples if c != ids.name and patient_ids is not None]]
    return IdentifiedTable(sheet, cells.drop(columns=list(id_columns)), ids, patient_ids, aliases)


def _is_unnamed(column: str) -> bool:
    return normalize_column_name(column) in ("", "unnamed0", "x", "1", "index", "rownames")


def link_tables(identified: Sequence[IdentifiedTable], sample_index: SampleIndex) -> list[ClinicalTable]:
    """Populate `sample_index` from all tables, and return them with each row linked to a patient."""
    identified = list(identified)
    sample_index.known_ids.clear()
    # Tables that link samples to patients come first and define the spelling of both. File names come last.
    ranks = [(table.patients is None, bool(FILE_SUFFIX.search(table.ids.iloc[0]))) for table in identified]
    for index, table in sorted(enumerate(identified), key=lambda item: ranks[item[0]]):
        if table.patients is None and (originals := sample_index.restore_ids(table.ids, table.sheet.name)):
            identified[index] = replace(table, ids=table.ids.map(originals).fillna(table.ids).rename(table.ids.name))
        identified[index].register_samples(sample_index)
    patients = set(sample_index.patient_of_sample.values())
    for sample, patient in sample_index.patient_of_sample.items():
        if sample != patient and sample in patients:
            source = next(table.sheet.name for table in identified if table.patients is not None)
            raise InputError(
                f"{source}: '{sample}' names both a patient and another patient's sample, so the tables "
                "can't be matched safely. Give samples and patients different IDs, such as S1 and P1."
            )
    tables = [table.build_table(sample_index) for table in identified]
    sample_index.patients.update(*(table.rows["patient"] for table in tables))
    for table in identified:
        table.register_aliases(sample_index)
    return tables


def aggregate_by_patient(
    table_values: Iterable[tuple[ClinicalTable, pd.Series]], quantity: str, key_column: str
) -> pd.Series:
    """Return one value per patient key, from the preferred sample that has one.

    Args:
        table_values: Tables, each with values indexed by its line numbers.
        quantity: The name of the values, for the error message.
        key_column: `patient` or `sample`. Rows with equal keys must have equal values.
    """
    frames = [table.rows.assign(value=values, sheet=table.sheet) for table, values in table_values]
    rows = pd.concat([frame.dropna(subset="value") for frame in frames]).rename_axis("line").reset_index()
    distinct = rows.drop_duplicates([key_column, "value"])
    if (is_conflict := distinct.duplicated(key_column)).any():
        second: Any = distinct[is_conflict].iloc[0]
        first: Any = distinct[distinct[key_column] == second[key_column]].iloc[0]
        other_file = "" if first.sheet is second.sheet else f" of {second.sheet.name}"
        raise InputError(
            f"{first.sheet.name}: {first.sheet.row_word} {first.line} and {second.sheet.row_word} "
            f"{second.line}{other_file} are duplicate rows for '{second.id}', with conflicting {quantity} "
            f"({first.value} and {second.value}). Keep the right one."
        )
    return rows.sort_values(["preference", "sample"]).drop_duplicates("patient").set_index("patient")["value"]


def list_columns(tables: Iterable[ClinicalTable]) -> list[str]:
    """Return the distinct column names of `tables`, in order."""
    return list(dict.fromkeys(column for table in tables for column in table.cells))


def find_column(tables: Sequence[ClinicalTable], name: str, setting: str) -> tuple[ClinicalTable, str]:
    """Return the table and column that match `name`, exactly or else after normalisation.

    Raises:
        InputError: If none matches. The message names `setting`.
    """
    for is_exact in (True, False):
        for table in tables:
            for column in table.cells:
                if column == name if is_exact else normalize_column_name(column) == normalize_column_name(name):
                    return table, column
    raise build_missing_column_error(tables, name, setting)


def build_missing_column_error(tables: Sequence[ClinicalTable], name: str, setting: str) -> InputError:
    """Build the error for a `setting` whose column `name` is in none of `tables`."""
    files = ", ".join(table.sheet.name for table in tables)
    return InputError(f"{setting}: there is no column '{name}' in {files}. {suggest_name(name, list_columns(tables))}")
