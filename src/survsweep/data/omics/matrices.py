"""Reads an omics table as samples x features, in either orientation or in long format."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from survsweep.core.cohort import Scale
from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import BARCODE, SampleIndex, get_sample_key
from survsweep.data.clinical.tables import ID_NAMES
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import (
    format_examples,
    match_columns,
    normalize_cell,
    normalize_column_name,
    normalize_column_names,
)

FEATURE_NAMES = normalize_column_names(
    "hugo_symbol gene genes gene_symbol symbol gene_id ensembl_id ensembl_gene_id gene_name entrez_gene_id"
    " entrez_id feature feature_id probe probe_id id_ref composite_element_ref entity_stable_id mirna_id"
)
ANNOTATIONS = {*FEATURE_NAMES, *normalize_column_names(
    "name description gene_type gene_biotype cytoband locus_id chr chrom chromosome start end strand length"
    " transcript_id"
)}  # fmt: skip
# Array software writes these quality measures beside each sample's signal. PVALB is a gene.
_QUALITY_COLUMN = re.compile(
    r"(^|[\W_])(detection([\W_]?(p|p[\W_]?val(ue)?|score|call))?|p[\W_]?val(ue)?|abs[\W_]call|(avg_)?nbeads|narrays"
    r"|(bead|array)_st(derr|dev))([\W_]+\d+)?$|^detection[\W_]?p",
    re.IGNORECASE,
)
_ID_SAMPLE_SIZE = 5000
_ID_NAMES = [*ID_NAMES, "id"]
_KEY_NAMES = {*FEATURE_NAMES, *_ID_NAMES}
_LABEL_NAMES = _KEY_NAMES | ANNOTATIONS
_VALUE_NAMES = normalize_column_names("value expression count counts tpm fpkm copy_number")


@dataclass(frozen=True)
class Matrix:
    """An omics table before sample selection. `name` is its path, for errors, and `title` its file name."""

    name: str
    title: str
    samples: Sequence[str | None]
    features: Sequence[str | None]
    values: np.ndarray
    """Samples x features, in either memory order."""
    locations: Sequence[str]
    """Each sample's location in the file, for messages."""
    scale: Scale | None = None
    """The scale, if the source defines it."""
    reference: Mapping[str, float] | None = None
    """For new patients, the `Block.reference` of the model that will score them."""


def is_long_format(sheet: Sheet) -> bool:
    """Return whether `sheet` has one row per gene and sample."""
    return len(sheet.header) < 50 and all(
        match_columns(sheet.header, n) for n in (FEATURE_NAMES, _ID_NAMES, _VALUE_NAMES)
    )


def read_matrix(
    sheet: Sheet, sample_index: SampleIndex, scale: Scale | None, known_features: Collection[str]
) -> Matrix:
    """Read `sheet` as a matrix.

    Args:
        sheet: An omics table.
        sample_index: The known patients, whose IDs determine the orientation.
        scale: The scale, if the source defines it.
        known_features: A fitted model's features, which determine the orientation if no patient is known.
    """
    if is_long_format(sheet):
        return _read_long_format(sheet, scale)
    labels = _find_label_columns(sheet, sample_index)
    if (
        0 in labels
        and sample_index.count_matches(sheet.header[:1])
        and not (sheet.contains_text(0) and sample_index.count_matches(sheet.header[1:]) > 1)
    ):
        raise InputError(
            f"{sheet.name} has no gene names: its first cell, '{sheet.header[0]}', is a patient. Save it again with "
            "the names of the genes or other features, as its first column or its header."
        )
    quality = [i for i, name in enumerate(sheet.header) if i not in labels and _QUALITY_COLUMN.search(name)]
    # Numeric quality columns are parsed and discarded, which takes less memory than reading them as text.
    numeric = np.delete(np.arange(len(sheet.header)), labels + list(filter(sheet.contains_text, quality))).tolist()
    if set(numeric) <= set(quality):
        raise InputError(f"{sheet.name} has no column of numbers. Omics need one for each sample or feature.")
    text, values = sheet.read(numeric)
    if quality:
        is_signal = ~np.isin(numeric, quality)
        text, values, numeric = text[labels], values[:, is_signal], np.compress(is_signal, numeric).tolist()
    column_names = [normalize_cell(sheet.header[column]) for column in numeric]
    if len(labels) > 1 and labels[0] == 0 and _is_row_number_column(sheet, text[0]):
        text = text.drop(columns=0)
    text = text[sorted(text, key=lambda column: normalize_column_name(sheet.header[column]) not in ("", *_KEY_NAMES))]
    id_column = text.columns[0]
    if len(text.columns) > 1:
        id_column = max(text, key=lambda column: sample_index.count_matches(text[column].dropna()[:_ID_SAMPLE_SIZE]))
    row_names = text[id_column].tolist()
    if _has_samples_in_rows(sheet, text.columns[0], row_names, column_names, sample_index, known_features):
        locations = [f"{sheet.row_word} {line}" for line in text.index]
        return Matrix(sheet.name, sheet.title, row_names, column_names, values, locations, scale)
    # A gene without a symbol uses the ID in the next column.
    genes = [next(filter(None, names), None) for names in text.iloc[:, :2].to_numpy()]
    locations = [f"column {column + 1}" for column in numeric]
    return Matrix(sheet.name, sheet.title, column_names, genes, values.T, locations, scale)


def _find_label_columns(sheet: Sheet, sample_index: SampleIndex) -> list[int]:
    """Return the indices of the row labels: columns with a recognised name, and text columns at either end."""
    header = sheet.header
    labels = {
        i for i, name in enumerate(header) if not name[-1:].isdigit() and normalize_column_name(name) in _LABEL_NAMES
    }
    if not header[0] or not any(normalize_column_name(header[i]) in _KEY_NAMES for i in labels):
        labels.add(0)
    for columns in (range(len(header)), reversed(range(len(header)))):
        for column in columns:
            if column not in labels and (
                sample_index.count_matches([header[column]])
                or _QUALITY_COLUMN.search(header[column])
                or not sheet.contains_text(column)
            ):
                break
            labels.add(column)
    return sorted(labels)


def _is_row_number_column(sheet: Sheet, cells: pd.Series) -> bool:
    is_unnamed = normalize_column_name(sheet.header[0]) in ("", "unnamed0", "x", "index")
    return is_unnamed and cells.tolist() in ([str(n + start) for n in range(len(cells))] for start in (0, 1))


def _has_samples_in_rows(
    sheet: Sheet,
    label: int,
    row_names: list[str | None],
    column_names: list[str | None],
    sample_index: SampleIndex,
    features: Collection[str],
) -> bool:
    axes = [list(filter(None, names)) for names in (row_names, column_names)]
    row_matches, column_matches = (sample_index.count_matches(names[:_ID_SAMPLE_SIZE]) for names in axes)
    if not (row_matches or column_matches):
        row_matches, column_matches = (sample_index.count_matches(names) for names in axes)
    label_name = normalize_column_name(sheet.header[label])
    if row_matches and column_matches and min(row_matches, column_matches) * 2 > max(row_matches, column_matches):
        # Patients and genes can both have numeric IDs.
        if label_name in _LABEL_NAMES:
            return label_name in _ID_NAMES
        raise InputError(
            f"{sheet.name}: both its rows and its columns are named like patients. Name its first column "
            "'sample' or 'gene', to say what the rows are."
        )
    if row_matches or column_matches:
        return row_matches > column_matches
    if sample_index.patients:
        raise InputError(
            f"{sheet.name} has no patients in common with the clinical tables. "
            f"Its columns are {format_examples(axes[1])} "
            f"and its rows {format_examples(axes[0])}, "
            f"but the patients are {format_examples(sorted(sample_index.patients))}. "
            "Use the same IDs in both, or choose the tables' ID column with dataset.id_column."
        )
    for evidence in (
        [sum(bool(BARCODE.fullmatch(get_sample_key(name))) for name in names[:100]) for names in axes],
        [sum(name in features for name in names) for names in reversed(axes)],
        [0, label_name in ANNOTATIONS],
    ):
        if evidence[0] != evidence[1]:
            return evidence[0] > evidence[1]
    return len(row_names) < len(column_names)


def _read_long_format(sheet: Sheet, scale: Scale | None) -> Matrix:
    def find_column_indices(names: Collection[str]) -> list[int]:
        return [sheet.header.index(column) for column in match_columns(sheet.header, names)]

    text, values = sheet.read(find_column_indices(_VALUE_NAMES)[:1])
    genes = [next(filter(None, names), None) for names in text[find_column_indices(FEATURE_NAMES)].to_numpy()]
    samples = text[find_column_indices(_ID_NAMES)[0]]
    cells = pd.DataFrame({"sample": samples, "gene": genes, "value": values[:, 0]}).dropna().drop_duplicates()
    if (is_conflict := cells.duplicated(["sample", "gene"])).any():
        sample, gene, _ = cells.loc[line := is_conflict.idxmax()]
        raise InputError(
            f"{sheet.name}, {sheet.row_word} {line}: a duplicate row gives '{gene}' in '{sample}' a "
            "conflicting value. Keep the right one."
        )
    check_limit("values", cells["sample"].nunique() * cells["gene"].nunique(), sheet.name)
    wide = cells.pivot(index="sample", columns="gene", values="value")[cells["gene"].unique()]
    locations = [f"'{sample}'" for sample in wide.index]
    return Matrix(sheet.name, sheet.title, list(wide.index), list(wide.columns), wide.to_numpy(), locations, scale)
