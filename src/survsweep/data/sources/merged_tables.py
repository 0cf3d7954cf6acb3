"""Selects the feature columns of a merged table, which also has the outcome and the covariates."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.data.clinical.baseline_covariates import get_column_role
from survsweep.data.clinical.endpoints import (
    OUTCOME_NAMES,
    find_outcome_columns,
    is_follow_up,
    is_outcome_proxy,
    list_endpoints,
)
from survsweep.data.clinical.tables import ID_NAMES, PATIENT_NAMES, SAMPLE_NAMES
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import make_slug, match_columns, normalize_cell, normalize_column_name
from survsweep.data.omics.matrices import ANNOTATIONS, is_long_format

# An unclassified table with fewer columns is clinical, so its columns are used only on request.
MIN_OMICS_COLUMNS = 20
_PREFIX = re.compile(r"(gene|cnv)[_. ](.+)", re.IGNORECASE)
_MUTATION_COLUMN = re.compile(r"(.+)[_. ](?:mut|mutation|mutated)|mut[_. ](.+)", re.IGNORECASE)
_WILD_TYPE_VALUES = ("0", "0_0", "wt", "wild_type", "wildtype", "none", "no", "false", "negative")
# None of these is a gene symbol.
_CLINICAL_WORD = re.compile(
    r"(^|_)(size|nodes?|lymph|npi|bmi|weight|height|purity|ploidy|cellularity|batch|cohort|smok\w+|ecog|karnofsky"
    r"|kps|tmb|status|time|date|days?|weeks?|months?|years?|yrs?|metastasis|subtype)(_|$)"
)
_MIN_SHARE = 0.9

FeatureColumns = dict[str, dict[int, str]]
"""Feature names by block and column index."""


def find_prefixed_features(sheet: Sheet) -> FeatureColumns:
    """Return the columns whose names start with `gene_` or `cnv_`."""
    features: FeatureColumns = {"expression": {}, "cnv": {}}
    for column, name in enumerate(sheet.header):
        if prefix := _PREFIX.fullmatch(name):
            features["cnv" if prefix[1].lower() == "cnv" else "expression"][column] = prefix[2]
    for columns in features.values():
        are_few = len(columns) < MIN_OMICS_COLUMNS
        for column in list(columns)[:MIN_OMICS_COLUMNS]:
            if normalize_column_name(sheet.header[column]) in ANNOTATIONS or (are_few and sheet.contains_text(column)):
                del columns[column]
    # A single such name, as in `cnv_burden`, is a clinical column.
    are_several = sum(map(len, features.values())) > 1
    return {block: columns for block, columns in features.items() if columns and are_several}


def is_merged(sheet: Sheet, spec: DatasetSpec) -> bool:
    """Return whether a table that is named as a block is merged. A single prefix is part of its features' names."""
    prefixes = {name.partition("_")[0].lower() for name in sheet.header[1:]} & {"cli", "cnv", "gene"}
    return contains_outcome(sheet, spec) or (len(prefixes) > 1 and bool(find_prefixed_features(sheet)))


def find_unprefixed_features(sheet: Sheet, spec: DatasetSpec, known_features: Collection[str]) -> dict[int, str]:
    """Return the numeric columns that are not clinical. A fitted model's `known_features` always are features."""
    configured = (spec.id_column, spec.time_column, spec.event_column, spec.batch_column, *(spec.clinical or ()))
    reserved = {"id", *ID_NAMES, *(normalize_column_name(name) for name in (*configured, *spec.where) if name)}
    genes = () if find_outcome_columns(_get_edge_columns(sheet), "EFS") else ("efs",)  # The gene, not the endpoint.
    features = {
        column: name
        for column, name in enumerate(sheet.header)
        if column and name and normalize_column_name(name) not in reserved and not sheet.contains_text(column)
        if not (_has_clinical_name(name) or _MUTATION_COLUMN.fullmatch(name)) or normalize_column_name(name) in genes
    }
    _drop_atypical_columns(sheet, features)
    known = {column: name for column, name in enumerate(sheet.header) if column and name in known_features}
    return dict(sorted((features | known).items()))


def find_mutation_columns(sheet: Sheet) -> dict[int, str]:
    """Return the genes of the columns named like `tp53_mut`. A single such column is a covariate."""
    matches = {column: _MUTATION_COLUMN.fullmatch(name) for column, name in enumerate(sheet.header)}
    genes = {column: match[1] or match[2] for column, match in matches.items() if match}
    return genes if len(genes) > 1 else {}


def encode_mutations(cells: pd.DataFrame) -> np.ndarray:
    """Return float32 of the same shape: 0 for wild type, NaN where missing, and 1 for any variant, such as R175H."""
    codes, texts = pd.factorize(cells.to_numpy().ravel())
    values = [*(make_slug(text) not in _WILD_TYPE_VALUES for text in texts), np.nan]
    return np.array(values, np.float32)[codes].reshape(cells.shape)


def _has_clinical_name(name: str) -> bool:
    return bool(
        get_column_role(name) or is_outcome_proxy(name) or is_follow_up(name) or _CLINICAL_WORD.search(make_slug(name))
    )


def _drop_atypical_columns(sheet: Sheet, features: dict[int, str]) -> None:
    """Remove the columns that are near a clinical column and lack a property of nearly all features.

    No list of names is complete, so this finds columns such as `er` or `prognostic_index` before the genes.
    """
    if len(features) < MIN_OMICS_COLUMNS:
        return

    def is_continuous(column: int) -> bool:
        cells = {cell.strip() for row in sheet.head if normalize_cell(cell := row[column])}
        return len(cells) <= 1 or any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)

    properties: list[Callable[[int], bool]] = [
        is_continuous,
        lambda column: not re.search("[_ ]", sheet.header[column]),
        lambda column: not re.search("[a-z]", sheet.header[column].replace("orf", "")),
    ]
    columns = list(features)
    runs = [run.tolist() for run in np.split(np.array(columns), np.flatnonzero(np.diff(columns) > 1) + 1)]
    longest = max(runs, key=len)
    sample = longest[len(longest) // 4 : -len(longest) // 4 : 1 + len(longest) // 400] or longest
    shared = [has for has in properties if np.mean([has(column) for column in sample]) >= _MIN_SHARE]
    for run in runs:
        for direction in (run, run[::-1]):
            for column in direction:
                if not all(has(column) for has in shared):
                    features.pop(column, None)
                elif len(run) >= MIN_OMICS_COLUMNS:
                    break


def contains_outcome(sheet: Sheet, spec: DatasetSpec) -> bool:
    """Return whether the header has the configured outcome columns, or those of any endpoint."""
    configured = [normalize_column_name(name) for name in (spec.time_column, spec.event_column) if name]
    return bool(match_columns(_get_edge_columns(sheet), configured) or list_endpoints(_get_edge_columns(sheet)))


def is_clinical(sheet: Sheet, spec: DatasetSpec) -> bool:
    """Return whether the header shows that this is a clinical or a merged table."""
    names = _get_edge_columns(sheet)
    if is_long_format(sheet):
        return False
    if match_columns(names, SAMPLE_NAMES) and match_columns(names, PATIENT_NAMES) and len(names) < MIN_OMICS_COLUMNS:
        return True
    has_outcome_part = match_columns(names, ID_NAMES) and match_columns(names, OUTCOME_NAMES)
    return bool(
        has_outcome_part
        or any(map(get_column_role, names))
        or contains_outcome(sheet, spec)
        or find_prefixed_features(sheet)
    )


def _get_edge_columns(sheet: Sheet) -> list[str]:
    """Return the first and last columns, since clinical columns precede or follow the omics."""
    return sheet.header if len(sheet.header) < 600 else sheet.header[:300] + sheet.header[-300:]
