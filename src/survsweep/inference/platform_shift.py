"""Checks whether new values are on the training scale, and maps another platform's values onto it."""

import numpy as np
import torch
from torch import Tensor

from survsweep.store.training_statistics import BlockStatistics

MIN_TO_RESCALE = 20

_MAX_Z_SCORE = 5.0  # standard deviations, so that a few outlying features do not dominate
_MIN_DISTANCE = 0.1
# A cohort always passes with a level within 0.5 standard deviations and a spread within a factor of 2.
_MIN_COHORT_LIMITS = torch.tensor([0.5, np.log(2)], dtype=torch.float32)
# One patient always passes with a level within 1 and a spread within a factor of 3.
_MIN_PATIENT_LIMITS = torch.tensor([1, np.log(3)], dtype=torch.float32)
_ROWS_PER_CHUNK = 64


def compute_level_and_distance(values: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Return patients x 2: the mean z-score (level) and mean absolute z-score (distance), or NaN without values."""
    scale = (1 / deviation).where(deviation > 0, torch.nan)
    parts = []
    for rows in values.split(_ROWS_PER_CHUNK):
        z = (rows - mean).mul_(scale).clamp_(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        observed_count = z.shape[1] - np.isnan(z.numpy()).sum(1, keepdims=True)
        parts.append(torch.stack([z.nan_to_num_().sum(1), z.abs_().sum(1)], 1) / torch.from_numpy(observed_count))
    return torch.cat(parts)


def compute_deviations(summaries: Tensor, median_distance: float) -> Tensor:
    """Return patients x 2: the absolute level, and the absolute log ratio of the distance to `median_distance`."""
    spread = (summaries[:, 1] + _MIN_DISTANCE) / (median_distance + _MIN_DISTANCE)
    return torch.stack([summaries[:, 0], spread.log()], 1).abs()


def compute_deviation_limits(training_deviations: Tensor) -> tuple[list[float], list[float]]:
    """Return the limits for a cohort's median patient, and for one patient, which all training patients meet."""
    deviations = training_deviations.nan_to_num()
    cohort = deviations.quantile(0.95, 0).maximum(_MIN_COHORT_LIMITS)
    return cohort.tolist(), (1.3 * deviations.amax(0)).maximum(_MIN_PATIENT_LIMITS).tolist()


def check_scale(values: Tensor, statistics: BlockStatistics) -> tuple[str | None, np.ndarray]:
    """Compare `values` (patients x used features) with the training scale.

    Returns:
        A description of the cohort's shift, or None if it is within the limits; and a mask of outlying patients.
    """
    summaries = compute_level_and_distance(values, statistics.mean, statistics.deviation)
    deviations = compute_deviations(summaries, statistics.median_absolute_z_score)
    patient_limits, cohort_limits = torch.tensor(statistics.patient_limits), torch.tensor(statistics.cohort_limits)
    patient_count = int((~deviations.isnan().any(1)).sum())
    # A low spread is a scale error in a cohort, but not in a single patient.
    outward = deviations * torch.stack(
        [torch.ones(len(deviations)), summaries[:, 1] > statistics.median_absolute_z_score], 1
    )
    median = (deviations if patient_count >= MIN_TO_RESCALE else outward).nanquantile(0.5, 0)
    # The median of a few patients varies almost as much as a single patient.
    is_shifted = patient_count and (median > cohort_limits + (patient_limits - cohort_limits) / patient_count).any()
    level, distance = summaries.nanquantile(0.5, 0).tolist()
    cause = (
        f"a typical patient's values lie {distance:.2f} standard deviations from the training means "
        f"({statistics.median_absolute_z_score:.2f} in training), with a mean shift of {level:+.2f}"
    )
    return cause if is_shifted else None, (outward > patient_limits).any(1).numpy()


def map_to_training_quantiles(values: Tensor, quantiles: Tensor) -> Tensor:
    """Replace each value by the training quantile at its rank within its feature. Ties share their mid-rank.

    The result is invariant to any increasing transformation of a feature.

    Args:
        values: Patients x features. NaN stays NaN.
        quantiles: Evenly spaced levels x features.
    """
    parts = []
    for part, knots in zip(values.split(1024, 1), quantiles.split(1024, 1), strict=True):
        missing = part.isnan()
        filled = part.masked_fill(missing, torch.inf).T.contiguous()
        ordered = filled.sort().values
        rank = (torch.searchsorted(ordered, filled) + torch.searchsorted(ordered, filled, right=True)).T / 2
        position = (rank / (~missing).sum(0).clamp(min=1) * len(knots) - 0.5).clamp(0, len(knots) - 1)
        mapped = knots.gather(0, position.floor().long()).lerp(knots.gather(0, position.ceil().long()), position.frac())
        parts.append(mapped.masked_fill(missing, torch.nan))
    return torch.cat(parts, 1)
