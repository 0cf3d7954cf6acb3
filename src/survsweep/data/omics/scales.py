"""Determines the scale of a block's values, and transforms them to the scale that models expect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survsweep.core.cohort import BlockKind, Scale
from survsweep.core.errors import InputError
from survsweep.data.omics.matrices import Matrix
from survsweep.data.omics.stray_values import ABOVE_ANY_LOG, PARTIAL_DELETION, find_strays

# Unlogged expression always has many values above this.
_MAX_TYPICAL_LOG = 30
_MIN_VALUE_COUNT = 200
MIN_COPY_RATIO = 0.25
PSEUDOCOUNT = 64
"""In reads. The mean of a logged low count depends on library size even after division by it, and that of an
unlogged one does not, so the transform is nearly linear below this. Saved models depend on the value."""
_COPY_NUMBER_SCALES = ("calls", "log_ratio", "absolute")


@dataclass(frozen=True)
class ValueStatistics:
    """Summary statistics of a block, ignoring NaN. `count`, `median` and the fractions are of a sample of cells."""

    count: int
    low: float
    high: float
    median: float
    is_integer: bool
    """Whether every value is an integer, or cBioPortal's call -1.5."""
    large_fraction: float
    """The fraction of the positive values that exceed `_MAX_TYPICAL_LOG`."""
    negative_fraction: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> ValueStatistics:
        """Summarise `values`, patients x features."""
        # A step that is coprime with the column count samples both axes evenly.
        step = max(1, values.size // 500_000)
        while np.gcd(step, values.shape[1]) > 1:
            step += 1
        sample = values.reshape(-1)[::step]
        sample = sample[~np.isnan(sample)]
        if not len(sample):
            return cls(0, 0, 0, 0, True, 0, 0)
        low, high = float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
        is_integer = not any(((abs(row - np.trunc(row)) > 0) & (row != PARTIAL_DELETION)).any() for row in values)
        large = int((sample > _MAX_TYPICAL_LOG).sum()) / max(1, int((sample > 0).sum()))
        return cls(len(sample), low, high, float(np.median(sample)), is_integer, large, float((sample < 0).mean()))

    def excludes_scale(self, scale: Scale, is_strict: bool) -> bool:
        """Return whether the values are impossible on `scale` or, with `is_strict`, implausible for a whole block."""
        impossible, unlikely = {
            "log": (max(self.high, -self.low) > ABOVE_ANY_LOG, False),
            "zscore": (False, self.low >= 0 or abs(self.median) > 2),
            "linear": (self.low <= -1, self.high <= _MAX_TYPICAL_LOG),
            "counts": (self.low < 0, self.high <= _MAX_TYPICAL_LOG and not self.is_integer),
            "calls": (not self.is_integer or self.low < -2 or self.high > 2, self.low >= 0 and self.median == 2),
            "log_ratio": (max(self.high, -self.low) > ABOVE_ANY_LOG, self.low >= 0 and self.median > 1.2),
            "absolute": (self.low < 0, self.median < 1),
            "as_is": (False, False),
        }[scale]
        return impossible or (is_strict and unlikely)

    def __str__(self) -> str:
        return f"its values run from {self.low:.4g} to {self.high:.4g}, with a median of {self.median:.4g}"


def resolve_scale(
    values: np.ndarray,
    block: str,
    kind: BlockKind,
    matrix: Matrix,
    stated_scale: Scale | None,
    trained_scale: Scale | None,
    describe_cells: Callable[[np.ndarray], str],
    notes: list[str],
) -> Scale:
    """Return the scale of `values` (patients x features).

    The order of precedence is `stated_scale`, `matrix.scale`, a model's `trained_scale`, and inference from the
    values. The second and third are skipped if the values contradict them.

    Raises:
        InputError: If the values contradict `stated_scale`, or if stray cells make the scale ambiguous.
            `describe_cells` formats their location from a mask.
    """
    statistics = ValueStatistics.from_values(values)

    def reject_strays() -> None:
        if strays := find_strays(values, kind):
            raise InputError(
                f"{matrix.name}: can't tell {'its scale' if kind == 'cnv' else 'whether it is logged'}, since nearly "
                f"all values are {strays.majority}, apart from {describe_cells(strays.mask)}. Correct or empty those "
                f"cells. If they are measurements, set dataset.scales.{block}={strays.scale}."
            )

    if stated_scale:
        for_other_kind = (
            stated_scale != "as_is" and kind != "other" and (kind == "cnv") != (stated_scale in _COPY_NUMBER_SCALES)
        )
        if for_other_kind or statistics.excludes_scale(stated_scale, is_strict=kind != "other"):
            strays = find_strays(values, kind)
            location = f" It has stray values in {describe_cells(strays.mask)}." if strays else ""
            raise InputError(
                f"{matrix.name} contradicts dataset.scales.{block}={stated_scale}: it holds {block}, and "
                f"{statistics}.{location} Correct or remove the setting, or state as_is to use the values unchanged."
            )
        return stated_scale
    for scale in (matrix.scale, trained_scale):
        if scale and not statistics.excludes_scale(scale, is_strict=statistics.count >= _MIN_VALUE_COUNT):
            # Users log a portal's file under its old name, and one large cell would then have it logged twice.
            if scale == "linear" != trained_scale and statistics.large_fraction < 0.1:
                reject_strays()
            return scale
    if statistics.high > ABOVE_ANY_LOG or statistics.low < -ABOVE_ANY_LOG or kind == "cnv":
        reject_strays()
    scale = _infer_scale(statistics, block, kind, matrix.name)
    if scale in ("linear", "counts"):
        notes.append(f"{block} was logged, as log2(1 + x): {statistics}, far beyond any log scale.")
    elif scale == "absolute":
        notes.append(f"{block} was read as absolute copies and turned into log2 ratios: {statistics}.")
    return scale


def _infer_scale(statistics: ValueStatistics, block: str, kind: BlockKind, file: str) -> Scale:
    if kind == "cnv":
        if not statistics.excludes_scale("calls", is_strict=True):
            return "calls"
        return "absolute" if statistics.low >= 0 and (statistics.median > 1.2 or statistics.is_integer) else "log_ratio"
    if statistics.high > ABOVE_ANY_LOG and statistics.low > -1 and statistics.large_fraction >= 0.002:
        return "counts" if statistics.is_integer else "linear"
    if kind == "other":
        return "as_is"
    if statistics.negative_fraction > 0.05 and abs(statistics.median) < 0.5 and statistics.large_fraction < 0.01:
        return "zscore"
    if statistics.high <= ABOVE_ANY_LOG:
        return "log"
    raise InputError(
        f"{file}: can't tell whether it is logged, since {statistics}. Correct any stray value, or set "
        f"dataset.scales.{block} to linear, zscore or as_is."
    )


def rescale_values(values: np.ndarray, scale: Scale, size_factors: np.ndarray | None = None) -> None:
    """In place: unlogged values become log2(1 + x), and absolute copies log2(copies / 2).

    With `size_factors`, one for each row, counts (logged or not) become log2(1 + count / factor / PSEUDOCOUNT),
    and absolute copies log2(copies / factor).
    """
    divisors = None if size_factors is None else size_factors[:, None].astype(values.dtype)
    if scale == "absolute":
        values /= 2 if divisors is None else divisors
        np.maximum(values, MIN_COPY_RATIO, out=values)
        np.log2(values, out=values)
    elif scale == "calls":
        values[values == PARTIAL_DELETION] = -2
    elif scale in ("linear", "counts") or divisors is not None:
        if scale == "log":
            np.exp2(values, out=values)
            values -= 1
        np.maximum(values, 0, out=values)  # Batch correction leaves values just below 0.
        if divisors is not None:
            values /= divisors * PSEUDOCOUNT
        values += 1
        np.log2(values, out=values)
