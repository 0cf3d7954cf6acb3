"""Summaries of a risk model's training data, for input validation and attribution."""

from dataclasses import dataclass

from torch import Tensor

from survsweep.store.files import Record


@dataclass(frozen=True)
class BlockStatistics:
    """The tensors have one column for each feature that the risk depends on."""

    columns: Tensor
    """The indices of those features in the block."""
    feature_importance: Tensor
    """The mean absolute gradient of the risk, times the feature's standard deviation."""
    mean: Tensor
    deviation: Tensor
    quantiles: Tensor
    """Evenly spaced levels x features."""
    expected_missing_fraction: float
    """The 95th percentile of the missing fraction, among training patients who had the block."""
    median_absolute_z_score: float
    """The median training patient's mean absolute z-score."""
    cohort_limits: list[float]
    patient_limits: list[float]
    """How far in level and in spread a cohort's median patient, and any one patient, may be from training."""
    is_optional: bool
    """Whether some training patients lacked the whole block."""


@dataclass(frozen=True)
class CovariateStatistics:
    """One covariate's training values. `is_used` is whether the risk depends on it."""

    is_used: bool
    reference_value: float | str | None
    """The median, or the most frequent category."""
    categories: list[str] | None
    bounds: list[float] | None
    """The lowest and highest training value of a number, rounded outwards."""


@dataclass(frozen=True)
class TrainingStatistics:
    """The statistics of each used block and of each covariate, by name."""

    blocks: dict[str, BlockStatistics]
    covariates: dict[str, CovariateStatistics]
    reference_risk: float
    """The risk of a patient with every feature's mean and typical covariates."""


class TrainingPatients(Record):
    """Salted hashes. They list no ID, but whoever can guess one can test it."""

    salt: str
    details: dict[str, list[str | None]]
    """By the hash of an ID, a byte each of the hashes of its outcome and of its `covariate`."""
    covariate: str | None
    measurements: list[str]
    """Hashes of each patient's values in `columns` of the used features of `block`."""
    block: str | None
    columns: list[int]
