"""Column statistics of a wide patients x features matrix."""

import numpy as np
import torch
from torch import Tensor

VALUES_PER_CHUNK = 2**18

_WINDOW = torch.linspace(-1, 1, 8)
_MAX_DISCRETE_RANGE = 4  # copy number calls from -2 to 2


def has_missing_values(values: Tensor) -> bool:
    """Return whether `values` contains NaN, without allocating a mask."""
    return bool(values.sum().isnan())


def compute_column_moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return each column's mean and population standard deviation, which is 1 for a constant column."""
    mean = values.mean(0)
    # torch.std reduces column by column, which is many times slower on a wide matrix.
    chunks = zip(values.split(2048, 1), mean.split(2048), strict=True)
    deviation = torch.cat([(chunk - centre).square_().mean(0) for chunk, centre in chunks]).sqrt_()
    return mean, deviation.where(deviation > 1e-6 * mean.abs(), 1)


def split_columns(values: Tensor) -> tuple[Tensor, ...]:
    """Return views of consecutive columns, so that temporaries stay small for a wide block."""
    return values.split(max(64, VALUES_PER_CHUNK // len(values)), 1)


def compute_smooth_quantiles(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return windows x columns: the mean of each column's quantiles between the levels `low` and `high`, ignoring NaN.

    A single quantile is one patient's value, and thousands of them would identify every patient. A column of
    a few integers, such as calls, identifies nobody, and gets its quantile at the window's centre.
    """
    ordered = torch.from_numpy(np.sort(values.T.contiguous().numpy())).T  # NaN sorts last
    last = (len(values) - 1 - values.isnan().sum(0)).clamp(min=0)
    middle = (low + high)[:, None] / 2
    centre = ordered.gather(0, (middle * last).round().long())
    # Summing differences from the centre keeps a window of tied values exact.
    difference = torch.zeros_like(centre)
    for offset in _WINDOW:
        position = (middle + offset * (high - low)[:, None] / 2) * last
        below, above = (ordered.gather(0, index.long()) for index in (position.floor(), position.ceil()))
        difference += below.lerp(above, position.frac()) - centre
    is_narrow = ordered.gather(0, last[None])[0] - ordered[0] <= _MAX_DISCRETE_RANGE
    is_discrete = is_narrow & ~(values.frac().abs_() > 0).any(0)
    return centre.where(is_discrete, centre + difference / len(_WINDOW)).nan_to_num().cummax(0).values


def center_columns(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return a centred copy of `values` with 0 for NaN, and the column means."""
    if not has_missing_values(mean := values.mean(0)):
        return values - mean, mean
    mean = values.nanmean(0).nan_to_num_()
    return (values - mean).nan_to_num_(), mean
