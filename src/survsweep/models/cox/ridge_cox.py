"""A Cox model on the covariates and the omics blocks, with a ridge penalty for each block."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from survsweep.core.cohort import CLINICAL, RISK
from survsweep.core.step import FitContext, Params, Patients, Step, concatenate_blocks, with_score
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.folds import assign_folds
from survsweep.stats.ridge import Prior, RidgeProblem, compute_out_of_fold_risk

# The prior mean and deviation of a log hazard ratio, for one standard deviation or against the reference.
_ADVERSE_PRIOR, _SEX_PRIOR, _DEFAULT_PRIOR, _CURVE_PRIOR = (0.25, 0.25), (0.0, 0.2), (0.0, 0.5), (0.0, 0.12)
_FOLD_COUNT = 10
_MAX_CURVED_Z_SCORE = 2.5  # standard deviations; beyond this, an effect is linear


class RidgeCoxParams(Params):
    """The hyperparameters of `RidgeCox`. With `omics` false, it reads only the covariates."""

    output: str = RISK
    curves: bool
    """Add a square for each numeric covariate with more than two values."""
    omics: bool = True
    penalty: PositiveFloat = 1.0
    """Each block's initial penalty. It applies to the summed log partial likelihood, not its mean."""
    penalty_spread: NonNegativeFloat = 1.0
    """The prior standard deviation of the penalty's logarithm. 0 fixes the penalty."""


@dataclass(frozen=True)
class RidgeCox(Step):
    """Ridge Cox regression with weak priors on the covariates. Later steps train on its out-of-fold risks."""

    params_type = RidgeCoxParams

    inputs: list[str]
    curved: Tensor
    output: str
    coefficients: Tensor
    prior: list[Tensor]
    """Each coefficient's prior mean and penalty. Empty in a saved model."""
    square_means: Tensor | None = None
    """Each squared term's training mean, which a missing covariate gets. None means 0."""

    @classmethod
    def fit(cls, params: RidgeCoxParams, train: Patients, context: FitContext) -> Self:
        clinical, omics = train.blocks[CLINICAL], train.omics if params.omics else {}
        names, table = clinical.features.tolist(), train.covariates
        level_counts = torch.tensor([table[name].nunique() if name in table else 2 for name in names])
        curved = ((level_counts > 2) & params.curves).nonzero()[:, 0]
        widths = [len(block.features) for block in omics.values()]
        priors = [
            *(_get_covariate_prior(feature, train) for feature in clinical.features),
            *[(0.0, params.penalty**-0.5)] * sum(widths),
            *[_CURVE_PRIOR] * len(curved),
        ]
        mean, deviation = torch.tensor(priors, dtype=torch.float64).reshape(-1, 2).T
        groups = [slice(*bounds) for bounds in pairwise(accumulate([len(clinical.features), *widths]))]
        inputs = [CLINICAL, *omics]
        square_means = _compute_squares(train, curved).nanmean(0)
        design = _build_design_matrix(train, inputs, curved, square_means)
        problem = RidgeProblem(design, build_risk_sets(train.outcome.time, train.outcome.event))
        coefficients, tuned = problem.tune_penalties(Prior(mean, deviation**-2), groups, params.penalty_spread)
        return cls(inputs, curved, params.output, coefficients.float(), list(tuned), square_means)

    def transform(self, patients: Patients) -> Patients:
        risk = (_build_design_matrix(patients, self.inputs, self.curved, self.square_means) * self.coefficients).sum(1)
        return with_score(patients, self.output, risk)

    def transform_training(self, train: Patients) -> Patients:
        design = _build_design_matrix(train, self.inputs, self.curved, self.square_means)
        folds = assign_folds(train.outcome, _FOLD_COUNT, seed=0)
        risk = compute_out_of_fold_risk(design, train.outcome, Prior(*self.prior), self.coefficients, folds)
        return with_score(train, self.output, risk)

    def drop_training_fields(self) -> Self:
        """Return the step without its prior, which only `transform_training` reads."""
        return replace(self, prior=[])


def _get_covariate_prior(feature: str, train: Patients) -> tuple[float, float]:
    """Return the prior mean and deviation: adverse for age, stage and grade, and narrow for sex."""
    if train.roles.get(feature) in ("age", "stage", "grade", "t_category"):
        return _ADVERSE_PRIOR
    return _SEX_PRIOR if train.roles.get(feature.partition("=")[0]) == "sex" else _DEFAULT_PRIOR


def _compute_squares(patients: Patients, curved: Tensor) -> Tensor:
    """Return patients x `curved`: each squared term, NaN where the covariate is missing."""
    clinical = patients.blocks[CLINICAL]
    is_missing = np.zeros((len(patients), len(curved)), bool)
    for index, name in enumerate(clinical.features[curved.numpy()].tolist()):
        if name in patients.covariates:
            is_missing[:, index] = patients.covariates[name].isna().to_numpy()
    squares = clinical.values[:, curved].clamp(-_MAX_CURVED_Z_SCORE, _MAX_CURVED_Z_SCORE).square() - 1
    return squares.masked_fill(torch.from_numpy(is_missing), torch.nan)


def _build_design_matrix(patients: Patients, inputs: list[str], curved: Tensor, square_means: Tensor | None) -> Tensor:
    squares = _compute_squares(patients, curved)
    squares = torch.where(squares.isnan(), 0.0 if square_means is None else square_means, squares)
    return torch.cat([concatenate_blocks(patients, inputs), squares], 1)
