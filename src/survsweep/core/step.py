"""The base class of everything that learns from data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from survsweep.core.cohort import Block, Cohort, Outcome
from survsweep.core.errors import InputError

Patients = Cohort[Tensor]

_RENAMED_HOOKS = {
    "own_loss": "compute_validation_loss",
    "own_objective": "stage_objective",
    "fits_together": "supports_stacking",
}


class Params(BaseModel):
    """A step's hyperparameters. A subclass declares their types and bounds; the model's YAML gives the values."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class FitContext:
    """The inputs of a fit, other than its hyperparameters and training patients."""

    seed: int = 0
    block: str = ""
    """The name of the input block, for a step that the model's YAML repeats with `each_block`."""
    device: str = "cpu"
    precision: str = "auto"
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Output: a network's learning curves by metric name, with one value for each epoch."""
    preview: Callable[[Step], None] | None = None
    """Callback that a long fit calls once with its partly trained step. It raises if the trial is pruned."""
    trainer: Mapping[str, Any] = field(default_factory=dict)
    """The `trainer.*` settings: arguments of Lightning's Trainer for every network's fit."""


class Step(ABC):
    """A fitted stage of a pipeline, which maps patients to patients.

    A subclass is a frozen dataclass whose fields are its fitted state: CPU tensors, NumPy arrays, JSON values,
    other steps, and lists or dicts of those. Such fields are saved and loaded automatically.
    """

    params_type: ClassVar[type[Params]] = Params
    supports_stacking: ClassVar[bool] = False
    """Whether `fit_many` is faster than a loop, so that a search passes it all folds in one call."""
    stage_objective: ClassVar[str | None] = None
    """The metric name of `compute_validation_loss`, for a step that has a separate stage in a staged search."""
    is_saveable: ClassVar[bool] = True
    """False if the fitted step can't be saved. A sweep that would save it is then refused before the search."""

    def __init_subclass__(cls) -> None:
        for old_name in _RENAMED_HOOKS.keys() & vars(cls).keys():  # the override would be ignored
            raise InputError(f"{cls.__name__}.{old_name} is not called. Rename it to {_RENAMED_HOOKS[old_name]}.")

    @classmethod
    def fit(cls, params: Any, train: Patients, context: FitContext) -> Self:
        """Return the step fitted on `train`. A subclass overrides either this method or `fit_many`.

        Args:
            params: An instance of `params_type`.
            train: The training patients with their outcome, as transformed by the preceding steps.
            context: The seed, device and block.
        """
        return cls.fit_many(params, [train], context)[0]

    @classmethod
    def fit_many(cls, params: Any, trains: Sequence[Patients], context: FitContext) -> list[Self]:
        """Return one fitted step for each of `trains`. Each step must depend on its training set alone."""
        return [cls.fit(params, train, context) for train in trains]

    @abstractmethod
    def transform(self, patients: Patients) -> Patients:
        """Apply the step to each patient independently. `patients` has no outcome, and must not be modified.

        Use differentiable torch operations: attributions need the gradient with respect to the input.
        """

    def transform_training(self, train: Patients) -> Patients:
        """Return the training set of later steps. Override it to pass on out-of-fold values."""
        return self.transform(train)

    def compute_validation_loss(self, patients: Patients) -> float:
        """Return the loss (lower is better) on `patients`, the held-out set as transformed by the preceding steps."""
        raise NotImplementedError


@contextmanager
def enable_gradients() -> Iterator[None]:
    """Enable autograd, and leave the block early at a step without a gradient, such as one that uses NumPy."""
    try:
        with torch.enable_grad():
            yield
    except RuntimeError as error:
        if "grad" not in str(error) and "not have been used in the graph" not in str(error):
            raise


def convert_to_tensors(cohort: Cohort[np.ndarray]) -> Patients:
    """Return `cohort` with tensors that share its arrays' memory."""
    blocks = {
        name: Block(torch.from_numpy(block.values), block.features, block.kind, block.scale, block.reference)
        for name, block in cohort.blocks.items()
    }
    return Cohort(cohort.samples, blocks, cohort.covariates, cohort.known_outcome, cohort.roles, cohort.batches)


def with_score(patients: Patients, name: str, score: Tensor) -> Patients:
    """Return `patients` with the block `name` set to `score`: one log hazard ratio each, where higher is worse."""
    return patients.with_blocks({name: Block(score.reshape(-1, 1), np.array([name]), "score")})


def drop_blocks(patients: Patients, names: Sequence[str]) -> Patients:
    """Return `patients` without the blocks `names`."""
    return replace(patients, blocks={k: block for k, block in patients.blocks.items() if k not in names})


def concatenate_blocks(patients: Patients, names: Sequence[str]) -> Tensor:
    """Return the blocks `names` as one patients x features matrix. A single block is not copied."""
    values = [patients.blocks[name].values for name in names]
    return values[0] if len(values) == 1 else torch.cat(values, 1)


def concatenate_patients(first: Patients, second: Patients) -> Patients:
    """Return the patients of `first` followed by those of `second`. Both need outcomes and the same features."""
    blocks = {
        name: replace(block, values=torch.cat([block.values, second.blocks[name].values]))
        for name, block in first.blocks.items()
    }
    outcome = Outcome(np.r_[first.outcome.time, second.outcome.time], np.r_[first.outcome.event, second.outcome.event])
    covariates = pd.concat([first.covariates, second.covariates])
    batches = None if first.batches is None or second.batches is None else pd.concat([first.batches, second.batches])
    return Cohort(np.r_[first.samples, second.samples], blocks, covariates, outcome, first.roles).with_batches(batches)
