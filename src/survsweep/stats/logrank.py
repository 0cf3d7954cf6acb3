"""The log-rank test for many features at once."""

import numpy as np
from scipy.special import chdtrc

from survsweep.core.cohort import Outcome
from survsweep.stats.compilation import compile_kernel

_FEATURES_PER_CHUNK = 256  # so that a chunk's running sums stay in the L1 cache


def compute_logrank_p_values(groups: np.ndarray, outcome: Outcome) -> np.ndarray:
    """Return a p-value for each column of `groups`, a patients x features matrix of group indices from 0.

    As in lifelines, empty groups don't count towards the degrees of freedom, and a single group gives NaN.
    """
    order = np.argsort(-outcome.time, kind="stable")
    time, event = outcome.time[order], outcome.event[order]
    tie_ends = np.flatnonzero(np.append(time[1:] != time[:-1], True))
    deaths = np.zeros(len(time))
    deaths[tie_ends] = np.diff(np.cumsum(event)[tie_ends], prepend=0)
    at_risk = np.arange(1, len(time) + 1)
    variance = deaths * (at_risk - deaths) / np.maximum(at_risk - 1, 1) / at_risk

    def accumulate_reversed(increments: np.ndarray) -> np.ndarray:
        return np.cumsum(increments[::-1])[::-1]

    statistic, group_counts = _compute_chi_square(
        np.ascontiguousarray(groups, np.int8),
        int(groups.max(initial=0)) + 1,
        order,
        event - accumulate_reversed(deaths / at_risk),
        accumulate_reversed(variance),
        variance / at_risk,
    )
    return np.where(group_counts > 1, chdtrc(np.maximum(group_counts - 1, 1), statistic), np.nan)


@compile_kernel(error_model="numpy")
def _compute_chi_square(
    groups: np.ndarray,
    level_count: int,
    order: np.ndarray,
    residual: np.ndarray,
    patient_variance: np.ndarray,
    pair_weight: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's statistic and number of non-empty groups, in one pass by descending time."""
    feature_count = groups.shape[1]
    statistic, group_counts = np.zeros(feature_count), np.zeros(feature_count, np.int64)
    for start in range(0, feature_count, _FEATURES_PER_CHUNK):
        width = min(_FEATURES_PER_CHUNK, feature_count - start)
        at_risk, excess = np.zeros((level_count, width)), np.zeros((level_count, width))
        covariance = np.zeros((level_count, level_count, width))
        for position, patient in enumerate(order):
            row = groups[patient, start : start + width]
            patient_excess, variance, weight = residual[position], patient_variance[position], pair_weight[position]
            for g in range(level_count):
                for j in range(width):
                    member = 1.0 if row[j] == g else 0.0
                    at_risk[g, j] += member
                    excess[g, j] += member * patient_excess
                    covariance[g, g, j] += member * variance
            if weight > 0:
                for g in range(level_count):
                    for h in range(g + 1):
                        for j in range(width):
                            covariance[g, h, j] -= weight * at_risk[g, j] * at_risk[h, j]
        # Gaussian elimination that skips zero pivots applies the generalised inverse of the covariance.
        for j in range(width):
            for g in range(level_count):
                group_counts[start + j] += at_risk[g, j] > 0
                pivot = covariance[g, g, j]
                if pivot > 1e-9:
                    statistic[start + j] += excess[g, j] ** 2 / pivot
                    for h in range(g + 1, level_count):
                        factor = covariance[h, g, j] / pivot
                        excess[h, j] -= factor * excess[g, j]
                        for k in range(h, level_count):
                            covariance[k, h, j] -= factor * covariance[k, g, j]
    return statistic, group_counts
