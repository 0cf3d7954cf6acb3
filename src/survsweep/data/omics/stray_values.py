"""Cells that are not measurements: codes for a missing value, and a few values that are off their block's scale."""

from typing import NamedTuple

import numpy as np

from survsweep.core.cohort import BlockKind

ABOVE_ANY_LOG = 50
"""No log2 expression or log ratio is larger in magnitude."""
PARTIAL_DELETION = -1.5
"""A call that cBioPortal allows, and imports as a deep deletion (-2)."""

_SENTINELS = np.array([-9, *(sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1))], np.float32)
_MAX_STRAY_FRACTION = 0.05


class StrayValues(NamedTuple):
    """`mask` marks the stray cells. `majority` describes the other cells, and `scale` would accept them all."""

    mask: np.ndarray
    majority: str
    scale: str


def find_sentinels(values: np.ndarray) -> list[float]:
    """Return the codes, such as -999 or 9999, that `values` holds and that are not plausible as its measurements."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    counts = {float(code): np.count_nonzero(values == code) for code in _SENTINELS if low <= code <= high}
    if not (codes := [code for code, count in counts.items() if count]):
        return []
    is_measured = ~np.isnan(values)
    for code in codes:
        is_measured &= values != code
    low, high = values.min(where=is_measured, initial=0), values.max(where=is_measured, initial=0)

    def is_sentinel(code: float) -> bool | np.bool:
        if code < 0:
            return code <= -999 or low > code / 3
        if low <= -1:  # Z-scores have a long right tail, but no integers in it.
            return code >= 999 or high < code / 3
        if code == 99:  # Also a plausible count, or copy number of an amplified gene.
            return high <= 2 or (high < code / 3 and (values % 1 > 0).any())
        if high < code / 10 or high <= 2 * ABOVE_ANY_LOG:
            return True
        # Among counts, a code is far more frequent than the integers within 10% of it.
        neighbours = values[(values > 0.9 * code) & (values < 1.1 * code) & is_measured]
        return counts[code] > 4 + 5 * np.count_nonzero(neighbours % 1 == 0) / (0.2 * code)

    return [code for code in codes if is_sentinel(code)]


def find_strays(values: np.ndarray, kind: BlockKind) -> StrayValues | None:
    """Return the cells that alone would change the scale of `values` (patients x features), if there are any."""
    count = values.size - int(np.count_nonzero(np.isnan(values)))
    negative, extreme = values < 0, (values > ABOVE_ANY_LOG) | (values < -ABOVE_ANY_LOG)
    if kind == "cnv":
        return _find_copy_number_strays(values, count, negative, extreme)
    if not extreme.any():
        return None
    below_zero = values <= -1
    if _is_minority(extreme, count):
        # Unlogged values and z-scores have a continuous tail, in many patients and on both sides of the limit.
        large = values > ABOVE_ANY_LOG / 2
        is_isolated = np.count_nonzero(large & ~extreme) <= np.count_nonzero(extreme) / 10
        is_centred = np.count_nonzero(negative) > count / 4
        is_small_count = kind == "other" and not (values % 1 > 0).any() and ((values > 2) & ~extreme).any()
        if (is_isolated or _is_minority(large.any(1), len(values))) and not (is_centred or is_small_count):
            scale = "as_is" if below_zero.any() else "linear"
            return StrayValues(extreme, f"within {ABOVE_ANY_LOG} of 0, as logs are", scale)
    if _is_minority(below_zero, count / 5) and _is_minority(negative, count):
        return StrayValues(below_zero, "not negative, as unlogged values are", "as_is")
    return None


def _find_copy_number_strays(
    values: np.ndarray, count: int, negative: np.ndarray, extreme: np.ndarray
) -> StrayValues | None:
    # Zeros and diploid counts are left out, so that a mostly neutral genome is not taken for calls.
    not_call = ((values % 1 > 0) & (values != PARTIAL_DELETION)) | (values > 2) | (values < -2)
    two_count = np.count_nonzero(values == 2)
    if two_count < count / 2 and _is_minority(not_call, int(np.count_nonzero(abs(values) > 0))):
        return StrayValues(not_call, "calls from -2 to 2", "log_ratio" if negative.any() else "absolute")
    if np.count_nonzero(values > 1.2) > count / 2:
        return StrayValues(negative, "absolute copies", "as_is") if _is_minority(negative, count) else None
    return StrayValues(extreme, "log ratios", "as_is") if _is_minority(extreme, count) else None


def _is_minority(mask: np.ndarray, count: float) -> bool:
    """Whether `mask` marks at least one cell, and only a small fraction of `count` cells."""
    return 0 < int(np.count_nonzero(mask)) <= max(_MAX_STRAY_FRACTION * count, count >= 10)
