"""Steps of negligible cost, for measuring the platform's overhead and for fault injection."""

import time
from dataclasses import dataclass
from typing import Self

import torch

from survsweep.core.cohort import RISK
from survsweep.core.step import FitContext, Params, Patients, Step, with_score


class CheapParams(Params):
    x: float
    y: float
    pause: float = 0
    """Seconds that a fit sleeps."""


@dataclass(frozen=True)
class Nothing(Step):
    params_type = CheapParams

    @classmethod
    def fit(cls, params: CheapParams, train: Patients, context: FitContext) -> Self:
        return cls()

    def transform(self, patients: Patients) -> Patients:
        return with_score(patients, RISK, torch.zeros(len(patients)))


@dataclass(frozen=True)
class Guess(Step):
    """A risk from three genes, weighted by the parameters and the seed, so that an error in either changes it."""

    params_type = CheapParams

    weights: torch.Tensor

    @classmethod
    def fit(cls, params: CheapParams, train: Patients, context: FitContext) -> Self:
        time.sleep(params.pause)
        return cls(torch.tensor([params.x, params.y, context.seed % 100 / 100]))

    def transform(self, patients: Patients) -> Patients:
        previous_risk = patients.blocks[RISK].values[:, 0] if RISK in patients.blocks else 0
        return with_score(patients, RISK, previous_risk + patients.blocks["expression"].values[:, :3] @ self.weights)


@dataclass(frozen=True)
class FirstGuess(Guess):
    """A `Guess` that is searched in a separate stage."""

    stage_objective = "spread"

    def compute_validation_loss(self, patients: Patients) -> float:
        return float(self.transform(patients).blocks[RISK].values.std())
