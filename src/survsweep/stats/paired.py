"""Inference on scores from splits that share patients."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit


class IntervalEstimate(NamedTuple):
    """A mean, its 95% interval and the two-sided p-value against 0. What can't be estimated is NaN."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


def run_corrected_t_test(differences: np.ndarray, test_over_train: float) -> IntervalEstimate:
    """Run the corrected resampled t-test (Nadeau and Bengio 2003).

    The variance of the mean is (1 / J + test / train) s^2, which does not tend to 0 with J.

    Args:
        differences: One paired difference for each of J splits. If all are equal, there is no interval.
        test_over_train: The number of test patients divided by the number of training patients.
    """
    split_count = len(differences)
    if not split_count:
        return IntervalEstimate()
    mean = float(differences.mean())
    if np.ptp(differences) < 1e-12:
        return IntervalEstimate(mean)
    standard_error = math.sqrt((1 / split_count + test_over_train) * differences.var(ddof=1))
    margin = float(stdtrit(split_count - 1, 0.975)) * standard_error
    p_value = 2 * float(stdtr(split_count - 1, -abs(mean) / standard_error))
    return IntervalEstimate(mean, mean - margin, mean + margin, p_value)
