"""Finds what would let a model score well without any biological signal: missingness and technical batches."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from survsweep.core.cohort import Cohort
from survsweep.data.formats.text_normalization import format_examples
from survsweep.data.omics.row_scans import find_measured_rows
from survsweep.stats.gehan import GehanScores, compute_gehan_scores, score_indicators

MISSINGNESS_P_VALUE, MIN_C_INDEX_GAIN = 0.001, 0.05
BATCH_P_VALUE = 0.01
_VALUES_PER_CHUNK = 2**22


def find_confounders(cohort: Cohort[np.ndarray], candidates: Sequence[pd.Series]) -> list[str]:
    """Return a message, with cause and remedy, for each confounder in `cohort`.

    Args:
        cohort: Patients with outcomes.
        candidates: For each column named like a batch, one label per patient.
    """
    gehan = compute_gehan_scores(cohort.outcome)
    problems = [*_check_covariates(cohort, gehan), *_check_blocks(cohort, gehan)]
    return problems + [problem for labels in candidates for problem in _check_batches(cohort, labels, gehan)]


def _find_revealing(indicators: np.ndarray, gehan: GehanScores, test_count: int) -> np.ndarray:
    """For each column of `indicators`, its C-index (folded to above 0.5) if it reveals the outcome, else 0."""
    c_indices, p_values = score_indicators(indicators, gehan)
    gains = np.abs(c_indices - 0.5)
    return np.where((gains >= MIN_C_INDEX_GAIN) & (p_values * test_count < MISSINGNESS_P_VALUE), 0.5 + gains, 0)


def _check_covariates(cohort: Cohort[np.ndarray], gehan: GehanScores) -> Iterator[str]:
    names, is_missing = cohort.covariates.columns, cohort.covariates.isna().to_numpy(bool)
    c_indices = _find_revealing(is_missing, gehan, 1)
    # Missing values that are spread over several covariates can reveal together what none does alone.
    others = is_missing[:, c_indices == 0].any(1, keepdims=True)
    c_indices[(c_indices == 0) & is_missing.any(0)] = _find_revealing(others, gehan, 1)[0]
    if (is_revealing := c_indices > 0).any():
        yield (
            f"Missing values in {format_examples(names[is_revealing], 10)} reveal the outcome: "
            f"{is_missing[:, is_revealing].any(1).sum()} patients have one, and that alone gives a C-index of "
            f"{c_indices.max():.2f}. Fill in the true values, or exclude these covariates with "
            f"dataset.clinical=[{','.join(names[~is_revealing])}]."
        )


def _check_blocks(cohort: Cohort[np.ndarray], gehan: GehanScores) -> Iterator[str]:
    lacks_any = np.zeros(len(cohort), bool)
    has_problem = False
    for name, block in cohort.omics.items():
        feature_count = len(block.features)
        is_absent = ~find_measured_rows(block.values)
        lacks_any |= is_absent
        remedy = f"exclude the block with dataset.blocks=[{','.join(other for other in cohort.omics if other != name)}]"
        if c_index := _find_revealing(is_absent[:, None], gehan, 1)[0]:
            has_problem = True
            yield (
                f"The missing block '{name}' reveals the outcome: {is_absent.sum()} patients lack it, and that alone "
                f"gives a C-index of {c_index:.2f}. Drop those patients with dataset.missing_blocks=drop, or {remedy}."
            )
        rows = np.flatnonzero(~is_absent)
        if not any(np.isnan(block.values[row].max()) for row in rows):  # Most blocks have no missing cell.
            continue
        present_gehan = compute_gehan_scores(cohort.outcome.take(rows))
        c_indices, missing_counts = np.zeros(feature_count), np.zeros(len(rows), int)
        chunk_size = max(1, _VALUES_PER_CHUNK // len(cohort))
        for start in range(0, feature_count, chunk_size):
            is_missing = np.isnan(block.values[:, start : start + chunk_size])[rows]
            columns = np.flatnonzero(is_missing.any(0))
            c_indices[start + columns] = _find_revealing(is_missing[:, columns], present_gehan, feature_count)
            missing_counts += is_missing[:, columns].sum(1)
        thresholds = np.unique(np.quantile(missing_counts, [0, 0.1, 0.25, 0.5, 0.75, 0.9]))
        if c_indices.any():
            yield (
                f"Missing values in {np.count_nonzero(c_indices)} features of '{name}' "
                f"({format_examples(block.features[c_indices > 0])}) reveal the outcome: "
                f"one feature's alone give a C-index of {c_indices.max():.2f}. "
                f"Remove the features that have missing values from the block, or {remedy}."
            )
        elif c_index := _find_revealing(missing_counts[:, None] > thresholds, present_gehan, len(thresholds)).max():
            yield (
                f"The number of missing values in '{name}' reveals the outcome: it alone gives a C-index of "
                f"{c_index:.2f}. Remove the features that have missing values from the block, or {remedy}."
            )
    if not has_problem and (c_index := _find_revealing(lacks_any[:, None], gehan, 1)[0]):
        yield (
            f"Missing blocks reveal the outcome: {lacks_any.sum()} patients lack one, and that alone gives a C-index "
            f"of {c_index:.2f}. Drop those patients with dataset.missing_blocks=drop."
        )


def _check_batches(cohort: Cohort[np.ndarray], labels: pd.Series, gehan: GehanScores) -> Iterator[str]:
    # Imported only here, since it needs SciPy, which adds to the start-up time of `inspect`.
    from survsweep.stats.association import compare_features, compare_outcomes

    groups = labels.factorize(use_na_sentinel=False)[0]
    if (p_value := compare_outcomes(groups, gehan)) >= BATCH_P_VALUE:
        return
    shifted = [k for k, b in cohort.omics.items() if compare_features(groups, gehan.strata, b.values) < BATCH_P_VALUE]
    if not shifted:
        return
    cause = (
        f"The column '{labels.name}' predicts both the outcome (p = {p_value:.1g}) and {format_examples(shifted, 10)}"
    )
    if cohort.batches is None:
        yield (
            f"{cause}, so a model would score well by recognising the batch. Set dataset.batch_column={labels.name} "
            "to adjust the blocks for it and compare patients only within a batch."
        )
    else:
        yield (
            f"{cause}, even within each '{cohort.batches.name}'. Set dataset.batch_column={labels.name} if it "
            "subdivides those batches, or else to a new column that combines the two."
        )
