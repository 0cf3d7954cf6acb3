"""Folds for steps that compute out-of-fold risks."""

import numpy as np

from survsweep.core.cohort import Outcome


def assign_folds(outcome: Outcome, fold_count: int, seed: int) -> np.ndarray:
    """Return each patient's random fold index, from 0 to `fold_count` - 1, stratified by event."""
    shuffled = np.random.default_rng(seed).permutation(len(outcome))
    stratified = shuffled[np.argsort(outcome.event[shuffled], kind="stable")]
    return np.argsort(stratified) % fold_count
