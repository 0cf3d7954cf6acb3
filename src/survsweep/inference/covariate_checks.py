"""Aligns new patients' covariates with a model's, and refuses values that the model can't interpret."""

import numpy as np
import pandas as pd

from survsweep.core.cohort import Cohort, CovariateRole
from survsweep.core.errors import InputError
from survsweep.data.clinical.baseline_covariates import ORDERED_ROLES, is_unknown_code
from survsweep.data.formats.number_parsing import is_number, parse_number
from survsweep.data.formats.text_normalization import format_examples
from survsweep.preprocess.covariates import EncodeCovariates
from survsweep.store.bundle import Bundle
from survsweep.store.training_statistics import CovariateStatistics

OTHER_PLATFORM_REMEDY = "If these patients come from another platform, pass --other-platform."
_MAX_LEVELS: dict[CovariateRole | None, float] = {"stage": 4, "t_category": 4, "grade": 5}
_STAGING_SYSTEMS: dict[CovariateRole | None, str] = {
    "stage": "overall stages (0 to IV)",
    "t_category": "T categories (Ta to T4)",
}


def align_covariates(
    cohort: Cohort[np.ndarray], bundle: Bundle, other_platform: bool, notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Match the covariates of `cohort` to the model's, and validate their values.

    Args:
        cohort: The new patients, as read.
        bundle: A risk model.
        other_platform: Treat a covariate without a usable column as missing, instead of raising InputError.
        notes: Messages for the user are appended to it.

    Returns:
        The covariates (patients x the model's columns), and each patient's count of missing used covariates.
    """
    model_statistics, roles = bundle.training_statistics, bundle.record.covariates
    assert model_statistics
    used_names = [name for name, statistics in model_statistics.covariates.items() if statistics.is_used]
    mismatched = [name for name in used_names if name in cohort.roles and cohort.roles[name] != roles[name]]
    for name in mismatched:
        cause = (
            f"'{name}' held {_STAGING_SYSTEMS[roles[name]]} in training, but here holds "
            f"{_STAGING_SYSTEMS[cohort.roles[name]]}, which are not equivalent."
        )
        if not other_platform:
            raise InputError(f"{cause} Recode it, or empty the column if it is unknown. {OTHER_PLATFORM_REMEDY}")
        notes.append(f"{cause} It counts as missing.")
    absent_names = [name for name in used_names if name not in cohort.covariates]
    lacks_all = used_names and len(absent_names) + len(mismatched) == len(used_names)
    if lacks_all and not (other_platform and model_statistics.blocks):
        remedy = f" {OTHER_PLATFORM_REMEDY}" if model_statistics.blocks else ""
        raise InputError(
            f"every covariate of the model is missing ({format_examples(used_names, 8)}). "
            f"Add a clinical table with them.{remedy}"
        )
    if absent_names and not other_platform:
        raise InputError(
            f"no table has a column for {format_examples(absent_names, 8)}, which the model depends on. Add it under "
            "that name. If it is unknown, add it empty: every patient then lacks it, which can change risk_group."
        )
    if absent_names:
        notes.append(
            f"No table has a column for {format_examples(absent_names, 8)}, which the model depends on. It is "
            "missing, so risk groups and survival probabilities are biased if its distribution differs from training."
        )
    table = cohort.covariates.drop(columns=mismatched).reindex(columns=list(model_statistics.covariates))
    for name, statistics in model_statistics.covariates.items():
        if statistics.categories is not None:
            table[name] = table[name].astype(object)
            if statistics.is_used:
                table[name] = _match_categories(table[name], statistics.categories, roles[name])
        elif statistics.is_used:
            _check_numbers(table[name], statistics, roles[name], cohort.samples)
        else:
            table[name] = pd.to_numeric(table[name], errors="coerce")
        if statistics.is_used and (missing_count := table[name].isna().sum()):
            notes.append(f"Patients who lack '{name}', and {_describe_imputation(name, bundle)}: {missing_count}.")
    return table, table[used_names].isna().to_numpy().sum(1)


def _describe_imputation(name: str, bundle: Bundle) -> str:
    for step in bundle.pipeline.steps.values():
        if isinstance(step, EncodeCovariates) and name in step.categories and name not in step.frequencies:
            return f"count as '{step.categories[name][0]}', since this model stores no category frequencies"
    return "get its mean effect"


def _match_categories(column: pd.Series, categories: list[str], role: CovariateRole | None) -> pd.Series:
    """`column` in the spelling of `categories`, with None for codes for unknown. Raises for any other value."""
    matches: dict[str, str | None] = {}
    for text in column.dropna().unique():
        number = parse_number(text)
        equal = [category for category in categories if number is not None and parse_number(category) == number]
        if text in categories or len(equal) == 1:
            matches[text] = text if text in categories else equal[0]
        elif is_unknown_code(text, role):
            matches[text] = None
    if len(unseen := column[column.notna() & ~column.isin(list(matches))]):
        raise InputError(
            f"'{column.name}' holds {format_examples(unseen.unique(), 6)} ({len(unseen)} of {len(column)} "
            f"patients), but the training data had only {format_examples(categories, 8)}. "
            "Recode each such value, or empty its cell if it is unknown."
        )
    return pd.Series([matches.get(text) for text in column], column.index, object)


def _check_numbers(
    column: pd.Series, statistics: CovariateStatistics, role: CovariateRole | None, samples: np.ndarray
) -> None:
    """Raises for text in `column`, and for a value beyond the training range by more than that range's width."""
    if not len(observed := column.dropna()):
        return
    if not pd.api.types.is_numeric_dtype(column):
        texts = [text for text in observed.unique() if not is_number(text)]
        raise InputError(
            f"'{column.name}' was a number in training, "
            f"but here holds {format_examples(texts or observed.unique())}. Recode each "
            "such value, or empty its cell if it is unknown."
        )
    assert statistics.bounds
    low, high = statistics.bounds
    limits = (0.0, max(high, _MAX_LEVELS[role])) if role in ORDERED_ROLES else (2 * low - high, 2 * high - low)
    if role == "age" and low >= 0:  # Otherwise standardised ages would be within the limits.
        limits = max(0, limits[0]), limits[1]
    if (is_outlier := (column.notna() & ~column.between(*limits)).to_numpy()).any():
        raise InputError(
            f"'{column.name}' ran from {low:g} to {high:g} in training, but is {column[is_outlier].iloc[0]:g} for "
            f"'{samples[is_outlier][0]}' ({is_outlier.sum()} of {len(column)} patients are that far outside). Convert "
            "its unit, empty the cell if it is a code for unknown, or remove the patient."
        )
