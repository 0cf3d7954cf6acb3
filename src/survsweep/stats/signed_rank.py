"""Comparing two models over several cohorts."""

import numpy as np


def compute_signed_rank_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test, for paired scores of shape (cohorts,).

    With n cohorts it is at least 2 / 2^n, so five cannot give 0.05.
    """
    from scipy.stats import wilcoxon

    differences = (first - second)[first != second]
    return float(wilcoxon(differences).pvalue) if len(differences) else 1.0
