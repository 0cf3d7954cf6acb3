"""Checks before the search that the final model can be saved."""

from contextlib import suppress
from dataclasses import fields, is_dataclass
from operator import call
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from survsweep.core.cohort import Cohort
from survsweep.core.errors import InputError
from survsweep.core.model_spec import ModelSpec
from survsweep.core.registry import STEP_CLASSES, get_step_id, load_plugins
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.launchers.base import RemoteCall

_MAX_PATIENT_COUNT = 150


def validate_saveability(
    model: ModelSpec, cohort: Cohort[np.ndarray], spec: SweepSpec, call_in_worker: RemoteCall = call
) -> None:
    """Raise InputError if the sweep has a final job and one of the user's steps in `model` can't be saved.

    A step whose field types leave that open is fitted once, with default hyperparameters, on a sample of `cohort`.
    A model of built-in steps costs nothing and imports no torch.
    """
    if spec.evaluation.final and any(get_step_id(step.step) not in STEP_CLASSES for step in model.steps.values()):
        sample = cohort.take(np.arange(0, len(cohort), -(-len(cohort) // _MAX_PATIENT_COUNT)))
        if cause := call_in_worker(_find_save_error, model, sample, spec):
            raise InputError(
                f"The model {model.name} can't be saved, so its final job would fail. {cause} "
                "To search and score it without saving it, set evaluation.final=false."
            )


def _find_save_error(model: ModelSpec, sample: Cohort[np.ndarray], spec: SweepSpec) -> str | None:
    from survsweep.core.executor import fit_pipeline
    from survsweep.core.step import FitContext, convert_to_tensors
    from survsweep.search.steps import resolve_steps
    from survsweep.store.steps import serialize_value

    load_plugins(spec.plugins)
    steps, probed_count = resolve_steps(model, {name: block.kind for name, block in sample.blocks.items()}), 0
    for index, step in enumerate(steps):
        if not step.step_type.is_saveable:
            return f"Its step {step.name!r} would need pickle, which is never used."
        if get_step_id(step.step_type) not in STEP_CLASSES and not _has_saveable_fields(step.step_type):
            probed_count = index + 1
    fitted = {}
    with suppress(Exception):  # a failed fit says nothing about saving, and the jobs report it
        plans = [step.create_plan({}) for step in steps[:probed_count]]
        fitted = fit_pipeline(plans, convert_to_tensors(sample), FitContext()).pipeline.steps
    for name, fitted_step in fitted.items():
        try:
            serialize_value(fitted_step, {})
        except InputError as error:
            return f"Step {name!r}: {error}"
    return None


def _has_saveable_fields(step_type: type) -> bool:
    """Return whether the annotations of the dataclass `step_type` promise that its instances can be saved."""
    from torch import Tensor

    def is_saveable(annotation: Any) -> bool:
        if arguments := get_args(annotation):
            has_valid_keys = get_origin(annotation) is not dict or arguments[0] is str
            is_container = get_origin(annotation) in (dict, list, tuple, Union)
            return is_container and has_valid_keys and all(map(is_saveable, arguments))
        return annotation in (Tensor, np.ndarray, bool, int, float, str, type(None), ...)

    try:
        annotations = get_type_hints(step_type)
    except NameError:
        return False
    return is_dataclass(step_type) and all(is_saveable(annotations[field.name]) for field in fields(step_type))
