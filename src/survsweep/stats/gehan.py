"""Gehan's test for many 0/1 indicators at once, within the outcome's strata."""

import math
from typing import NamedTuple

import numpy as np

from survsweep.core.cohort import Outcome


class GehanScores(NamedTuple):
    """Per-patient Gehan scores (higher for an earlier event), computed within strata."""

    scores: np.ndarray
    """For each patient, the number who outlived their event, minus the number of events that they outlived."""
    pair_count: int
    """The number of comparable pairs."""
    strata: np.ndarray
    """Codes from 0."""


def compute_gehan_scores(outcome: Outcome) -> GehanScores:
    """Compute the scores of `outcome`.

    Pairs are those of Harrell's C-index, so a 0/1 indicator x has C = 0.5 + x @ scores / (2 pair_count).
    """
    scores, pair_count, strata = np.zeros(len(outcome)), 0, np.zeros(len(outcome), int)
    for code, rows in enumerate(outcome.split_strata()):
        event = outcome.event[rows]
        rank = 2 * np.unique(outcome.time[rows], return_inverse=True)[1] + ~event
        later_counts = event * (len(rows) - np.searchsorted(np.sort(rank), rank, "right"))
        scores[rows], strata[rows] = later_counts - np.searchsorted(np.sort(rank[event]), rank), code
        pair_count += int(later_counts.sum())
    return GehanScores(scores, pair_count, strata)


def score_indicators(indicators: np.ndarray, gehan: GehanScores) -> tuple[np.ndarray, np.ndarray]:
    """The C-index and two-sided p-value of each column of `indicators`, patients x columns of bool.

    The variance is that of permuting the patients within strata. A constant column has 0.5 and 1.
    """
    order, sizes = np.argsort(gehan.strata, kind="stable"), np.bincount(gehan.strata)[:, None]
    counts = np.add.reduceat(indicators[order], np.cumsum(sizes) - sizes[:, 0], dtype=np.int64)
    sums, square_sums = gehan.scores @ indicators.astype(np.float64), np.bincount(gehan.strata, gehan.scores**2)
    variances = square_sums @ (counts * (sizes - counts) / (sizes * np.maximum(sizes - 1, 1)))
    statistics = np.divide(sums**2, variances, out=np.zeros_like(sums), where=variances > 0)
    p_values = np.array([math.erfc(value) for value in np.sqrt(statistics / 2)])
    return 0.5 + sums / max(2 * gehan.pair_count, 1), p_values
