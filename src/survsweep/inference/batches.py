"""Applies a model's batch adjustment to new patients, once, so that risks and attributions use the same values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from survsweep.core.cohort import Cohort
from survsweep.core.pipeline import Pipeline
from survsweep.inference.input_validation import NewPatients
from survsweep.preprocess.batches import AdjustBatches


def get_batch_columns(pipeline: Pipeline) -> list[str]:
    """Return the batch column that `pipeline` was trained with, as a list of zero or one names."""
    return [step.column] if (step := _find_step(pipeline)) else []


def add_batch_setting(pipeline: Pipeline, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the dataset `settings`, with the pipeline's `batch_column` as the default."""
    return {"batch_column": next(iter(get_batch_columns(pipeline)), None), **(settings or {})}


def adjust_new_patients(
    patients: NewPatients, source: Cohort[np.ndarray], pipeline: Pipeline, other_platform: bool
) -> NewPatients:
    """Subtract the training offsets from patients whose label in `source`, the cohort as read, was in training.

    With `other_platform`, no label denotes a training batch, so nobody is adjusted.
    """
    step = _find_step(pipeline)
    if step is None or other_platform or not patients.cohort.blocks:
        return patients
    cohort, notes = patients.cohort, list(patients.notes)
    batches = pd.Series([None] * len(source), dtype=object) if source.batches is None else source.batches
    batches = batches.iloc[pd.Index(source.samples).get_indexer(pd.Index(cohort.samples))]
    for name, block in cohort.blocks.items():
        offsets = step.get_offsets(name, batches, patients.training_statistics.blocks[name].columns)
        cohort = cohort.with_blocks({name: replace(block, values=block.values - offsets)})
    if unadjusted_count := int((~batches.isin(step.labels)).sum()):
        notes.append(
            f"Patients whose '{step.column}' is missing or has no training offset, and whose omics are not "
            f"adjusted: {unadjusted_count}. Compare their risks only within one batch."
        )
    return replace(patients, cohort=cohort, notes=notes)


def _find_step(pipeline: Pipeline) -> AdjustBatches | None:
    return next((step for step in pipeline.steps.values() if isinstance(step, AdjustBatches)), None)
