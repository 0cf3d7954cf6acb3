"""Tests of whether groups of patients differ in outcome or in a block, within the outcome's strata."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, fdtrc

from survsweep.stats.gehan import GehanScores

_VALUES_PER_CHUNK = 2**22
_PERMUTATION_COUNT, _PERMUTED_ROWS, _PERMUTED_COLUMNS = 399, 1000, 500


def compare_outcomes(groups: np.ndarray, gehan: GehanScores) -> float:
    """Return the p-value of Gehan's test that the `groups` (codes from 0) have the same survival."""
    statistic, degrees = 0.0, 0
    for stratum in np.unique(gehan.strata):
        is_member = gehan.strata == stratum
        scores, codes = gehan.scores[is_member], np.unique(groups[is_member], return_inverse=True)[1]
        if scores.any():
            statistic += (np.bincount(codes, scores) ** 2 / np.bincount(codes)).sum() / scores.var(ddof=1)
            degrees += int(codes.max())
    return float(chdtrc(degrees, statistic)) if degrees else 1.0


def compare_features(groups: np.ndarray, strata: np.ndarray, values: np.ndarray) -> float:
    """Return a p-value for equal means of `values` (patients x features) in all `groups` of each stratum.

    It is twice the smaller of two: Bonferroni's bound on the best feature's F-test, for a large shift in a few
    features, and a permutation test of the mean explained variance, for a small shift in many.
    """
    cells = np.unique(strata * (groups.max() + 1) + groups, return_inverse=True)[1]
    between_degrees, within_degrees = cells.max() - strata.max(), len(cells) - cells.max() - 1
    if between_degrees < 1 or within_degrees < 1:
        return 1.0
    chunks = np.array_split(values, min(values.shape[1], 1 + values.size // _VALUES_PER_CHUNK), axis=1)
    best = min(max(_explain_variance(cells, _standardize_values(chunk, strata)).max() for chunk in chunks), 1 - 1e-9)
    sparse_p = values.shape[1] * fdtrc(
        between_degrees, within_degrees, best / (1 - best) * within_degrees / between_degrees
    )

    rng = np.random.default_rng(0)
    rows = rng.permutation(len(cells))[:_PERMUTED_ROWS]
    rows = rows[np.argsort(strata[rows], kind="stable")]
    sample = _standardize_values(values[rows, :: 1 + values.shape[1] // _PERMUTED_COLUMNS], strata[rows])
    observed = _explain_variance(cells[rows], sample).sum()
    orders = (np.lexsort((rng.random(len(rows)), strata[rows])) for _ in range(_PERMUTATION_COUNT))
    exceedances = sum(_explain_variance(cells[rows[order]], sample).sum() >= observed for order in orders)
    return float(min(1, 2 * sparse_p, 2 * (1 + exceedances) / (1 + _PERMUTATION_COUNT)))


def _build_membership(codes: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))


def _standardize_values(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Columns with mean 0 in each stratum and norm 1, or all 0 if constant. NaN becomes 0."""
    members, is_known = _build_membership(strata), ~np.isnan(values)
    means = members @ np.where(is_known, values, np.float64(0)) / np.maximum(members @ is_known, 1)
    centered = np.where(is_known, values - means.astype(np.float32)[strata], np.float32(0))
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-12)


def _explain_variance(codes: np.ndarray, standardized: np.ndarray) -> np.ndarray:
    """For each column, the fraction of its variance that lies between the groups of `codes`."""
    return (1 / np.maximum(np.bincount(codes), 1)) @ (_build_membership(codes) @ standardized) ** 2
