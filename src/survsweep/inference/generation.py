"""Generates patients with a fitted generative model."""

import math
from dataclasses import fields, is_dataclass
from typing import NamedTuple

import pandas as pd

from survsweep.core.errors import FitError, InputError
from survsweep.core.pipeline import Pipeline
from survsweep.models.survode.generator import Generator
from survsweep.preprocess.time_varying import TimeVaryingGenes

MAX_VALUES = 20_000_000


class GenerativeModel(NamedTuple):
    """The gene selection step and the generator of a generative pipeline."""

    genes: TimeVaryingGenes
    generator: Generator

    @classmethod
    def from_pipeline(cls, pipeline: Pipeline) -> GenerativeModel:
        """Find both steps in `pipeline`. Raises InputError for a risk model."""
        genes = [step for step in pipeline.steps.values() if isinstance(step, TimeVaryingGenes)]
        if not (genes and isinstance(pipeline.last, Generator)):
            raise InputError(
                "This model does not generate patients. Export a generative model, such as survode_calibrated; "
                "a risk model is for `survsweep predict`."
            )
        return cls(genes[0], pipeline.last)


def contains_patient_data(value: object) -> bool:
    """Return whether `value`, a pipeline or step, stores individual training patients' values at any depth."""
    if isinstance(value, Generator) and value.holds_patients:
        return True
    if is_dataclass(value):
        return any(contains_patient_data(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, dict):
        return any(map(contains_patient_data, value.values()))
    return isinstance(value, list) and any(map(contains_patient_data, value))


def generate_patients(model: GenerativeModel, days: float, count: int, seed: int = 0) -> pd.DataFrame:
    """Generate `count` patients with a survival time of `days`.

    Returns:
        One row per patient: `sample`, then the model's genes on the scale of the training file.
    """
    names, max_count = model.genes.names, MAX_VALUES // len(model.genes.names)
    if not (math.isfinite(days) and days >= 0):
        raise InputError(f"The survival time must be 0 or more days, not {days:g}.")
    if not 1 <= count <= max_count:
        raise InputError(f"The count must be from 1 to {max_count:,}, not {count:,}. For more, use several seeds.")
    values = model.genes.restore_input_scale(model.generator.generate(days, count, seed))
    if not values.isfinite().all():
        raise FitError(f"The model gives no finite values for {days:g} days. Ask for a shorter time.")
    table = pd.DataFrame(values.numpy(), columns=names)
    table.insert(0, "sample", [f"generated-{number + 1}" for number in range(count)], allow_duplicates=True)
    return table
