"""Reads batch labels from the clinical tables."""

import re
from collections.abc import Sequence

import pandas as pd

from survsweep.data.clinical.column_names import split_words
from survsweep.data.clinical.tables import ClinicalTable, list_columns
from survsweep.data.formats.number_parsing import normalize_category

_BATCH_WORD = re.compile(
    r".*batch.*|(seq|sequencing)?(plate|run|flowcell|lane|chip|slide|scanner|sequencer|cent(er|re)|hospital|institution)"
    r"s?(id|no|num|number|name|date|code|barcode)?\d*"
)


def find_batch_columns(tables: Sequence[ClinicalTable]) -> list[str]:
    """Return the columns whose name has a word for a technical grouping, as in `plate_id` or `SequencingRun`."""
    return [column for column in list_columns(tables) if any(map(_BATCH_WORD.fullmatch, split_words(column)))]


def read_batches(tables: Sequence[ClinicalTable], column: str, patients: pd.Index) -> pd.Series:
    """Return the label of each key in `patients`, from the preferred sample that has one; None if missing.

    Labels ignore letter case, and `2.0` equals `2`.
    """
    frames = [table.rows.assign(label=table.cells[column]) for table in tables if column in table.cells]
    rows = pd.concat(frames).dropna(subset="label").sort_values(["preference", "sample"]).drop_duplicates("patient")
    labels = dict(zip(rows["patient"], map(normalize_category, rows["label"]), strict=True))
    return pd.Series([labels.get(patient) for patient in patients], dtype=object, name=column)
