"""Aligns new patients with a model's features, and rejects inputs that would give unreliable risks."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from survsweep.core.cohort import Block, Cohort
from survsweep.core.errors import InputError
from survsweep.core.step import Patients
from survsweep.data.formats.text_normalization import format_examples
from survsweep.inference.covariate_checks import OTHER_PLATFORM_REMEDY, align_covariates
from survsweep.inference.platform_shift import MIN_TO_RESCALE, check_scale, map_to_training_quantiles
from survsweep.inference.risk_function import BlockValues
from survsweep.inference.training_overlap import TrainingOverlap, find_training_overlap
from survsweep.inference.training_statistics import compute_missing_fractions
from survsweep.store.bundle import Bundle
from survsweep.store.training_statistics import BlockStatistics, TrainingStatistics

_MAX_BLOCK_MISSING = 0.2  # of a block, in the median patient
_MAX_PATIENT_MISSING = 0.5  # of all omics, in one patient
_MAX_OTHER_PLATFORM_MISSING = 0.95  # replaces both limits with other_platform


@dataclass(frozen=True)
class NewPatients:
    """Validated patients, aligned with the features of the model that read them."""

    cohort: Patients
    """Its blocks hold the features that the model depends on, on the training scale."""
    missing: np.ndarray
    """Each patient's count of missing values among those features and the used covariates."""
    training_overlap: TrainingOverlap | None
    """None if the model has no record of its training patients."""
    unscored: dict[str, str]
    """The reason, by ID, for each patient who is left out."""
    notes: list[str]
    training_statistics: TrainingStatistics
    """Identifies the model that validated the patients."""

    def __repr__(self) -> str:
        return f"<{len(self.cohort):,} patients ready to be scored, {len(self.unscored):,} left out>"

    @property
    def values(self) -> BlockValues:
        """By block, patients x used features."""
        return {name: block.values for name, block in self.cohort.blocks.items()}


def validate_inputs(
    raw: Cohort[np.ndarray], bundle: Bundle, features: dict[str, np.ndarray], other_platform: bool
) -> NewPatients:
    """Align new patients with the model, and check their missing values and scales.

    Args:
        raw: The new patients, as read.
        bundle: A risk model.
        features: By block, the names of the features that the risk depends on.
        other_platform: Map each feature to the training quantiles, and allow more missing features.

    Raises:
        InputError: If the cohort fails a check. A single patient who fails one is listed in `unscored`.
    """
    statistics, notes = bundle.training_statistics, list[str]()
    assert statistics
    blocks = {
        name: Block(_align_features(raw.blocks.get(name), names, len(raw)), names, bundle.record.blocks[name].kind)
        for name, names in features.items()
    }
    fractions = {name: _compute_excess_missingness(blocks[name].values, statistics.blocks[name]) for name in blocks}
    for name, block in blocks.items():
        if name in raw.blocks:
            _check_features(name, block, raw.blocks[name], fractions[name], other_platform, notes)
        elif other_platform or statistics.blocks[name].is_optional:
            notes.append(f"The whole block '{name}' is missing: every patient counts as average in it.")
        else:
            raise InputError(
                f"the whole block '{name}' is missing, and the model depends on it. Add it. {OTHER_PLATFORM_REMEDY}"
            )
    covariates, missing = align_covariates(raw, bundle, other_platform, notes)
    cohort = Cohort(raw.samples, blocks, covariates, raw.known_outcome, raw.roles)
    overlap = find_training_overlap(bundle.training_patients, cohort) if bundle.training_patients else None

    max_fraction = _MAX_OTHER_PLATFORM_MISSING if other_platform else _MAX_PATIENT_MISSING
    # A model that was trained on patients without a block accepts such patients if they have another block.
    for name, fraction in fractions.items():
        if statistics.blocks[name].is_optional:
            has_other_block = np.min(list(fractions.values()), 0) <= max_fraction
            fractions[name] = np.where((fraction > 0.999) & has_other_block, 0, fraction)
    weights = [float(statistics.blocks[name].feature_importance.sum()) + 1e-9 for name in fractions]
    overall_fraction = np.average(list(fractions.values()), 0, weights) if fractions else np.zeros(len(cohort))
    reasons = {"they lack most of the omics that the model depends on": overall_fraction > max_fraction}
    for name, block in blocks.items():
        if name in raw.blocks:
            scales = bundle.record.blocks[name].scale, raw.blocks[name].scale
            values, is_outlier = _match_training_scale(
                name, block.values, statistics.blocks[name], *scales, other_platform, notes
            )
            cohort = cohort.with_blocks({name: replace(block, values=values)})
            reasons[f"their {name} values are on another scale than the others'"] = is_outlier
        missing = missing + np.isnan(block.values.numpy()).sum(1)

    unscored: dict[str, str] = {}
    for reason, applies in reasons.items():
        if ids := [name for name in raw.samples[applies].tolist() if name not in unscored]:
            unscored |= dict.fromkeys(ids, reason)
            notes.append(f"Patients who are not scored, since {reason}: {len(ids)} ({format_examples(ids)}).")
    rows = np.flatnonzero(~np.any(list(reasons.values()), 0))
    if not len(rows):
        raise InputError(f"no patient can be scored. {' '.join(notes)} Check the files and their IDs.")
    overlap = overlap and TrainingOverlap(*(mask[rows] for mask in overlap))
    return NewPatients(cohort.take(rows) if unscored else cohort, missing[rows], overlap, unscored, notes, statistics)


def _align_features(block: Block[np.ndarray] | None, names: np.ndarray, patient_count: int) -> Tensor:
    """Match features by exact name, or else case-insensitively. Unmatched features are NaN."""
    if block is None:
        return torch.full((patient_count, len(names)), torch.nan)
    indices = pd.Index(block.features).get_indexer(names)
    if (unmatched := indices < 0).any():
        unused_columns = np.setdiff1d(np.arange(len(block.features)), indices).tolist()
        index_by_lowercase = {block.features[column].casefold(): column for column in unused_columns}
        indices[unmatched] = [index_by_lowercase.get(name.casefold(), -1) for name in names[unmatched].tolist()]
    values = block.values.take(indices, axis=1)
    values[:, indices < 0] = np.nan
    return torch.from_numpy(values)


def _compute_excess_missingness(values: Tensor, statistics: BlockStatistics) -> np.ndarray:
    """Return each patient's missing fraction of the block, in excess of the fraction expected from training."""
    fractions = compute_missing_fractions(values, statistics.feature_importance).numpy()
    return ((fractions - statistics.expected_missing_fraction) / (1 - statistics.expected_missing_fraction)).clip(0, 1)


def _check_features(
    name: str,
    block: Block[Tensor],
    raw: Block[np.ndarray],
    fractions: np.ndarray,
    other_platform: bool,
    notes: list[str],
) -> None:
    is_missing = np.isnan(block.values.numpy())
    absent, has_block = is_missing.all(0), ~is_missing.all(1)
    fraction = float(np.median(fractions[has_block])) if has_block.any() else 1.0
    summary = f"{absent.sum()} of the {len(absent)} {name} features that the model depends on are missing"
    summary += f" ({format_examples(block.features[absent])})" if absent.any() else ""
    if fraction > _MAX_OTHER_PLATFORM_MISSING:
        raise InputError(f"{summary}. The data has {format_examples(raw.features)}: name its features as in training.")
    if fraction > _MAX_BLOCK_MISSING and not other_platform:
        raise InputError(
            f"{summary}, and a typical patient lacks {fraction:.0%} of the block, by count or by the model's "
            f"reliance. At most {_MAX_BLOCK_MISSING:.0%} may be missing. {OTHER_PLATFORM_REMEDY}"
        )
    if absent.any():
        notes.append(f"{summary}.")
    if empty_count := is_missing.sum() - absent.sum() * has_block.sum() - len(absent) * (~has_block).sum():
        notes.append(f"Empty cells among the {name} features that the model depends on: {empty_count}.")


def _match_training_scale(
    name: str,
    values: Tensor,
    statistics: BlockStatistics,
    trained_scale: str,
    new_scale: str,
    other_platform: bool,
    notes: list[str],
) -> tuple[Tensor, np.ndarray]:
    """Return the values to score, and a mask of the patients who are off the training scale."""
    no_outliers = np.zeros(len(values), bool)
    if trained_scale == new_scale == "calls":  # calls are comparable across platforms
        return values, no_outliers
    cause: str | None
    if trained_scale == "calls":
        cause, is_outlier = "the model was trained on calls from -2 to 2", no_outliers
    elif (
        trained_scale == new_scale == "log_ratio"
        and _contains_only_calls(values)
        and not _contains_only_calls(statistics.quantiles)
    ):
        cause, is_outlier = "these are calls, and the model was trained on log ratios", no_outliers
    else:
        cause, is_outlier = check_scale(values, statistics)
    patient_count = int((~np.isnan(values.numpy()).all(1)).sum())
    if other_platform and patient_count >= MIN_TO_RESCALE:
        notes.append(f"Each {name} feature was rescaled by its ranks among these {patient_count} patients.")
        mapped = map_to_training_quantiles(values, statistics.quantiles)
        return mapped.round() if trained_scale == "calls" else mapped, no_outliers
    if cause:
        too_few = f"--other-platform needs {MIN_TO_RESCALE} patients to rescale by, and there are {patient_count}."
        remedy = OTHER_PLATFORM_REMEDY if patient_count >= MIN_TO_RESCALE else too_few
        raise InputError(
            f"{name} is on another scale than in training: {cause}. Process it as the training data was. {remedy}"
        )
    if other_platform:
        notes.append(f"{name} is scored as it is: it fits the training scale, and the patients are too few to rescale.")
    return values, is_outlier


def _contains_only_calls(values: Tensor) -> bool:
    return not any((row.frac().abs() > 0).any() for row in values) and bool((values.abs() > 0).any())
