"""The last step of an ensemble."""

from dataclasses import dataclass
from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from survsweep.core.cohort import RISK
from survsweep.core.step import FitContext, Params, Patients, Step, concatenate_blocks, with_score
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.ridge import Prior, fit_non_negative_weights


class BlendParams(Params):
    """The prior of the blend's weights."""

    shares: dict[str, NonNegativeFloat] = Field(min_length=1)
    """The prior mean weight of each score, by block name."""
    deviation: PositiveFloat
    """The prior standard deviation of each weight."""


@dataclass(frozen=True)
class Blend(Step):
    """A weighted sum of scores. A Cox model on their out-of-fold values fits the non-negative weights."""

    params_type = BlendParams

    inputs: list[str]
    weights: Tensor

    @classmethod
    def fit(cls, params: BlendParams, train: Patients, context: FitContext) -> Self:
        inputs, shares = list(params.shares), torch.tensor(list(params.shares.values()))
        prior = Prior(shares, torch.full_like(shares, params.deviation**-2))
        sets = build_risk_sets(train.outcome.time, train.outcome.event)
        return cls(inputs, fit_non_negative_weights(concatenate_blocks(train, inputs), sets, prior))

    def transform(self, patients: Patients) -> Patients:
        return with_score(patients, RISK, (concatenate_blocks(patients, self.inputs) * self.weights).sum(1))
