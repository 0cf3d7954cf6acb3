"""Tests on the rows of a wide matrix. The first columns decide most rows, so few are scanned in full."""

import numpy as np

_LEADING_COLUMN_COUNT = 64


def find_measured_rows(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `values` (patients x features) that have a value other than NaN."""
    is_measured = ~np.isnan(values[:, :_LEADING_COLUMN_COUNT]).all(axis=1)
    for row in np.flatnonzero(~is_measured):
        is_measured[row] = not np.isnan(values[row]).all()
    return is_measured


def find_varying_rows(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `values` (patients x features) that have two distinct values other than NaN."""
    leading = values[:, :_LEADING_COLUMN_COUNT]
    is_varying = np.fmax.reduce(leading, axis=1) > np.fmin.reduce(leading, axis=1)
    for row in np.flatnonzero(~is_varying):
        is_varying[row] = np.fmax.reduce(values[row]) > np.fmin.reduce(values[row])
    return is_varying
