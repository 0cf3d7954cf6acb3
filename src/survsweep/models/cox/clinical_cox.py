"""A Cox model on the covariates alone: the default reference model."""

from dataclasses import dataclass
from typing import Self

import torch
from pydantic import PositiveFloat
from torch import Tensor

from survsweep.core.cohort import CLINICAL, RISK
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, Patients, Step, with_score


class ClinicalCoxParams(Params):
    """The hyperparameters of `ClinicalCox`."""

    penalty: PositiveFloat
    """lifelines' ridge penalty. A small one keeps the coefficients of rare and collinear categories finite."""


@dataclass(frozen=True)
class ClinicalCox(Step):
    """lifelines' Cox model on the block `clinical`. `coefficients` has a log hazard ratio for each feature."""

    params_type = ClinicalCoxParams

    coefficients: Tensor

    @classmethod
    def fit(cls, params: ClinicalCoxParams, train: Patients, context: FitContext) -> Self:
        from survsweep.stats.lifelines_cox import fit_cox

        values = train.blocks[CLINICAL].values.numpy()
        if not values.shape[1]:
            raise FitError("No covariate varies among the training patients.")
        model = fit_cox(values, train.outcome, params.penalty)
        return cls(torch.tensor(model.params_.to_numpy(), dtype=torch.float32))

    def transform(self, patients: Patients) -> Patients:
        # A sum for each row, not a matrix product, so that patients with equal covariates tie exactly.
        return with_score(patients, RISK, (patients.blocks[CLINICAL].values * self.coefficients).sum(1))
