"""A user's LightningModule as the last step of a risk model."""

from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Annotated, Any, ClassVar, Self

import pytorch_lightning as pl
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from survsweep.core.cohort import RISK
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext, Params, Patients, Step, concatenate_blocks, with_score
from survsweep.models.adapters.signature import create_params_type
from survsweep.models.training.trainer import run_trainer


class LightningParams(Params):
    """The training hyperparameters, which are added to the arguments of the module's constructor."""

    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]


@dataclass(frozen=True)
class LightningStep(Step):
    """Trains `module_type` on all blocks that reach the step, and stores its `state_dict`.

    The module is built as `module_type(feature_count, **hyperparameters)`. Its `training_step` receives
    `(values, time, event)`: float32 patients x features, float32 days, and booleans that are True for an event.
    Its `forward` maps `values` to one log hazard ratio for each patient, where higher is worse.
    """

    module_type: ClassVar[type[pl.LightningModule]]

    inputs: list[str]
    feature_count: int
    arguments: dict[str, Any]
    state: dict[str, Tensor]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "module_type" in vars(cls):
            first_argument = list(signature(cls.module_type).parameters)[:1]
            cls.params_type = create_params_type(cls.module_type, LightningParams, first_argument)

    @classmethod
    def fit(cls, params: LightningParams, train: Patients, context: FitContext) -> Self:
        inputs, outcome = list(train.blocks), train.outcome
        values = concatenate_blocks(train, inputs)
        unused = LightningParams.model_fields.keys() - signature(cls.module_type).parameters.keys()
        arguments = params.model_dump(exclude_unset=True, exclude=unused)
        dataset = TensorDataset(values, torch.tensor(outcome.time, dtype=torch.float32), torch.tensor(outcome.event))
        # A last batch of one patient has no risk set, and fails in batch normalisation.
        sampler = BatchSampler(RandomSampler(dataset), params.batch_size, len(values) % params.batch_size == 1)
        device = torch.device(context.device)
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(context.seed)
            module = cls.module_type(values.shape[1], **arguments)
            run_trainer(module, context, params.epochs, DataLoader(dataset, batch_size=None, sampler=sampler))
        dataset.tensors = ()  # the Trainer references the loader until a garbage collection
        return cls(inputs, values.shape[1], arguments, dict(module.state_dict()))

    @cached_property
    def module(self) -> pl.LightningModule:
        """The trained module, in evaluation mode. Building it from `state` makes a saved model give the same risks."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            module = self.module_type(self.feature_count, **self.arguments)
        module.load_state_dict(self.state)
        return module.eval().requires_grad_(False)

    def transform(self, patients: Patients) -> Patients:
        risk = self.module(concatenate_blocks(patients, self.inputs))
        if risk.numel() != len(patients):
            raise InputError(
                f"{self.module_type.__name__}.forward must return one risk for each of {len(patients)} patients, "
                f"got the shape {tuple(risk.shape)}."
            )
        return with_score(patients, RISK, risk)
