"""The base class of generative models' last step, and the resampling baseline."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.preprocess.time_varying import GENE_BLOCK


class Generator(Step):
    """The last step of a generative model. Its `transform` is the identity."""

    holds_patients: ClassVar[bool] = False
    """Whether the step stores training patients' values. Such a model is never logged to MLflow."""

    @abstractmethod
    def generate(self, days: float, count: int, seed: int) -> Tensor:
        """Return z-scores, `count` x genes, of patients whose survival time is `days`.

        One `seed` gives the same random draws at every time, so that two times differ only by the model.
        """

    @property
    def longest_days(self) -> float | None:
        """The longest survival time in training, in days; None if the model ignores time."""
        return None

    def transform(self, patients: Patients) -> Patients:
        return patients


@dataclass(frozen=True)
class Resample(Generator):
    """Draws training patients, censored or not, and ignores time. It stores their values."""

    holds_patients = True

    values: Tensor

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        return cls(train.blocks[GENE_BLOCK].values)

    def generate(self, days: float, count: int, seed: int) -> Tensor:
        rows = torch.randint(len(self.values), (count,), generator=torch.Generator().manual_seed(seed))
        return self.values[rows]
