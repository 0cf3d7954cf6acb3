"""A scikit-survival-style estimator as the last step of a risk model."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from survsweep.core.cohort import RISK, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, Patients, Step, concatenate_blocks, with_score
from survsweep.models.adapters.signature import create_params_type
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.folds import assign_folds
from survsweep.stats.ridge import Prior, RidgeProblem

_FOLD_COUNT = 3
_KNOT_SCORES = torch.linspace(-2, 2, 17, dtype=torch.float64)
_SLOPE_PRIOR = Prior(torch.zeros(1), torch.ones(1))
_MIN_SLOPE = 0.01  # positive, so that the estimator's ranking, and so its C-index, is unchanged


@dataclass(frozen=True)
class RankedEstimator:
    """A fitted estimator, with a strictly increasing map from its predictions to normal scores."""

    estimator: Any
    knots: np.ndarray
    """Distinct quantiles of the predictions for the training patients."""
    scores: np.ndarray

    @classmethod
    def fit(cls, estimator: Any, values: np.ndarray, outcome: Outcome) -> Self:
        """Fit `estimator` on `values`, patients x features."""
        target = np.empty(len(outcome), [("event", bool), ("time", float)])
        target["event"], target["time"] = outcome.event, outcome.time
        try:
            estimator.fit(values.copy(), target)
        except ArithmeticError as error:  # as scikit-survival reports divergence
            raise FitError(f"{type(estimator).__name__} failed numerically: {error}") from error
        quantiles = np.quantile(_predict_risk(estimator, values), torch.special.ndtr(_KNOT_SCORES).numpy())
        knots, indices, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
        return cls(estimator, knots, np.bincount(indices, _KNOT_SCORES.numpy()) / counts)

    def predict_scores(self, values: np.ndarray) -> Tensor:
        """Return a normal score for each row of `values`. Beyond the outer knots, it grows logarithmically."""
        risk, (low, high) = _predict_risk(self.estimator, values), self.knots[[0, -1]]
        excess = (risk - risk.clip(low, high)) / (high - low or 1)
        return torch.from_numpy(np.interp(risk, self.knots, self.scores) + np.arcsinh(excess))


@dataclass(frozen=True)
class EstimatorStep(Step):
    """Fits `estimator_type(**hyperparameters)` on all blocks that reach the step.

    `fit(X, y)` receives float64 patients x features, and a structured array with the fields `event` and `time`.
    `predict(X)` returns a risk on any scale, where higher is worse. Its normal score is multiplied by a Cox
    coefficient that is fitted on out-of-fold predictions, which gives a log hazard ratio.
    """

    estimator_type: ClassVar[type]
    is_saveable = False

    inputs: list[str]
    model: RankedEstimator
    slope: float
    out_of_fold_scores: Tensor

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "estimator_type" in vars(cls):
            cls.params_type = create_params_type(cls.estimator_type)

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        inputs, outcome = list(train.blocks), train.outcome
        values, arguments = concatenate_blocks(train, inputs).double().numpy(), params.model_dump(exclude_unset=True)
        if "random_state" in signature(cls.estimator_type).parameters:
            arguments.setdefault("random_state", context.seed % 2**32)
        folds = assign_folds(outcome, _FOLD_COUNT, context.seed)
        scores = torch.empty(len(train), dtype=torch.float64)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds != fold)
            member = RankedEstimator.fit(cls.estimator_type(**arguments), values[rows], outcome.take(rows))
            scores[folds == fold] = member.predict_scores(values[folds == fold])
        problem = RidgeProblem(scores[:, None], build_risk_sets(outcome.time, outcome.event))
        slope = max(float(problem.solve_coefficients(_SLOPE_PRIOR)), _MIN_SLOPE)
        return cls(inputs, RankedEstimator.fit(cls.estimator_type(**arguments), values, outcome), slope, scores)

    def transform(self, patients: Patients) -> Patients:
        scores = self.model.predict_scores(concatenate_blocks(patients, self.inputs).double().numpy())
        return with_score(patients, RISK, (self.slope * scores).float())

    def transform_training(self, train: Patients) -> Patients:
        # With sees_test, the held-out patients follow those of `train`.
        return with_score(train, RISK, (self.slope * self.out_of_fold_scores[: len(train)]).float())


def _predict_risk(estimator: Any, values: np.ndarray) -> np.ndarray:
    risk = np.asarray(estimator.predict(values), float).reshape(len(values))
    if not np.isfinite(risk).all():
        raise FitError(f"{type(estimator).__name__}.predict returned risks that are not finite.")
    return risk
