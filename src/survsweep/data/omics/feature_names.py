"""Decides which names in a matrix are measured features."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from survsweep.core.errors import InputError
from survsweep.data.clinical.baseline_covariates import ROLE_COLUMN_NAMES
from survsweep.data.clinical.endpoints import OUTCOME_NAMES
from survsweep.data.formats.text_normalization import SUMMARY_LABEL, format_examples, make_slug, normalize_column_name
from survsweep.data.omics.matrices import Matrix

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]+\d+)\.\d+(?=$|_PAR_Y)", re.IGNORECASE)
# The counting tools' summary rows, and the empty copies of genes that X and Y share.
NOT_A_GENE = re.compile(r"__[a-z_A-Z]+|N_(unmapped|multimapping|noFeature|ambiguous)|ENSGR\d+|ENS\w+_PAR_Y")

_NON_FEATURE_NAMES = {*OUTCOME_NAMES, *(name for names in ROLE_COLUMN_NAMES.values() for name in names)}
_NON_FEATURE_NAMES |= {"batch", "tumorsize", "tumoursize", "tumorpurity", "dmfs", "drfs"}
_ENDPOINT = "(os|dss|pfi|pfs|dfs|dfi|rfs|efs|dmfs|drfs|mfs|ttp|ttr|fu|death|relapse|recurrence|progression)"
_MEASURE = "(t|e|time|event|status|cens|censor|ind|days?|weeks?|months?|mo|years?|yrs?)"
# Whole names only, and with a separator: gene sets have words such as `death`, and TTR and EFS are genes.
_OTHER_OUTCOME = re.compile(rf"({_MEASURE}_(to_)?)+{_ENDPOINT}|{_ENDPOINT}(_{_MEASURE})+")

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"x?\d\d?[-. ]{_MONTH}([-. ]\d+)?|{_MONTH}[-. ]\d\d?|\d{{4}}-\d\d-\d\d([ t].*)?|\d\d?[/.]\d\d?[/.]\d+",
    re.IGNORECASE,
)
_DATE_SERIAL = re.compile(r"[34]\d{4}")


def strip_ensembl_version(name: str) -> str:
    """Return `name` without the version of an Ensembl ID: `ENSG001.5` -> `ENSG001`."""
    match = _ENSEMBL_VERSION.match(name)
    return match[1].upper() + name[match.end() :] if match else name


def find_feature_columns(
    matrix: Matrix, block: str, outcome_columns: Collection[str], model_features: Collection[str], notes: list[str]
) -> dict[str, list[int]]:
    """Map each feature name to its column indices in `matrix`.

    Args:
        matrix: Samples x features.
        block: The block's name, for messages.
        outcome_columns: The columns from which the outcome was read, which are excluded.
        model_features: For new patients, the model's features, which are read as they were in training.
        notes: Receives the names that were excluded or kept apart.
    """
    columns: dict[str, list[int]] = defaultdict(list)
    excluded, unnamed_count = [], 0
    for column, name in enumerate(matrix.features):
        if name is None:
            unnamed_count += not np.isnan(matrix.values[:, column]).all()
        elif (name in outcome_columns or _is_clinical_name(name)) and name not in model_features:
            excluded.append(name)
        elif not (NOT_A_GENE.fullmatch(feature := strip_ensembl_version(name)) or SUMMARY_LABEL.fullmatch(name)):
            columns[feature].append(column)
    if excluded:
        notes.append(f"Left out of {block}, since they hold outcomes or clinical data: {format_examples(excluded, 6)}.")
    if unnamed_count:
        notes.append(f"Features without a name were left out of {block}: {unnamed_count}.")
    if not columns or (_are_positions(list(columns)) and not model_features):
        raise InputError(
            f"{matrix.name} has no named features{f', only {format_examples(columns)}' if columns else ''}. "
            "Give each gene its name or ID."
        )
    return _separate_dates(columns, block, model_features, notes)


def _is_clinical_name(name: str) -> bool:
    return not name[-1].isdigit() and (
        normalize_column_name(name) in _NON_FEATURE_NAMES or bool(_OTHER_OUTCOME.fullmatch(make_slug(name)))
    )


def _are_positions(names: list[str]) -> bool:
    """Return whether `names` are the row or column numbers that pandas and R write in place of missing names."""
    return len(names) > 2 and any(
        all(name == f"{prefix}{number}" for number, name in enumerate(names, start))
        for prefix, start in (("", 0), ("", 1), ("V", 1), ("V", 2))
    )


def _separate_dates(
    columns: dict[str, list[int]], block: str, model_features: Collection[str], notes: list[str]
) -> dict[str, list[int]]:
    """Number repeated names that a spreadsheet turned into dates: MARC1 and MARCH1 both become `1-Mar`."""
    repeated = [name for name, group in columns.items() if len(group) > 1 and name not in model_features]
    has_symbols = bool(repeated) and sum(map(str.isdecimal, columns)) < len(columns) / 2
    dates = [name for name in repeated if _DATE.fullmatch(name) or (has_symbols and _DATE_SERIAL.fullmatch(name))]
    if dates:
        notes.append(
            f"Gene names in {block} that a spreadsheet turned into the same date were numbered and kept apart: "
            f"{format_examples(dates, 6)}. Restore the symbols to match these genes with other data."
        )
    for name in dates:
        columns |= {f"{name}#{number}": [column] for number, column in enumerate(columns.pop(name), 1)}
    return columns
