"""A dense network trained on the Cox partial likelihood: SAEsurv-net's last stage, and DeepSurv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from survsweep.core.cohort import CLINICAL, RISK
from survsweep.core.errors import FitError, InputError
from survsweep.core.step import FitContext, Patients, Step, concatenate_blocks, with_score
from survsweep.models.training.layers import apply_dense_layers, project_values
from survsweep.models.training.params import Activation, RiskNetParams
from survsweep.preprocess.columns import compute_column_moments
from survsweep.preprocess.filters import LogRankParams, compute_p_values

_MIN_COVARIATE_DEVIATION = 0.2  # so that a rare category does not become an outlier
_CONSTANT_TOLERANCE = 1e-6  # relative; float32 rounding


class RiskNetStepParams(RiskNetParams):
    """The network's hyperparameters, and how the covariates enter it."""

    clinical_score: str | None = None
    """A block with a Cox model's risk from the covariates. It is used only with `direct_path`."""
    direct_path: bool = False
    """Whether the risk is `clinical_score` plus the network's output, and not that output alone."""
    network_weight: PositiveFloat = 1
    """With `direct_path`, the factor of the trained network's output. Below 1, it offsets overfitting."""
    standardise_covariates: bool = False
    """Whether 0/1 covariates are scaled to variance 1, as numeric ones are."""
    covariate_p_value: Annotated[float, Field(gt=0, le=1)] = 1
    """Covariates with a larger log-rank p-value are excluded from the network's input."""


@dataclass(frozen=True)
class RiskNet(Step):
    """Computes the block `risk`, a log hazard ratio, from all of its input blocks."""

    params_type = RiskNetStepParams
    supports_stacking = True

    inputs: list[str]
    activation: Activation
    weights: list[Tensor]
    biases: list[Tensor]
    """The hidden layers' biases. The output has none, because the partial likelihood is invariant to a shift."""
    projection: Tensor | None = None
    """Input features x a few directions, applied before the first layer. See `saesurv.projection`."""
    offset: str | None = None
    """A block with a risk that is added to the network's output."""

    @classmethod
    def fit_many(cls, params: RiskNetStepParams, trains: Sequence[Patients], context: FitContext) -> list[Self]:
        from survsweep.models.saesurv.risk_network import RiskNetwork

        offset = params.clinical_score if params.direct_path else None
        if params.direct_path and offset not in trains[0].blocks:
            raise InputError(
                "direct_path needs clinical_score to name the output of an earlier step, such as cox/ridge."
            )
        names = [*filter(None, [offset]), *(name for name in trains[0].blocks if name != params.clinical_score)]
        scales = [_compute_input_scales(train, names, params) for train in trains]
        inputs = [concatenate_blocks(train, names) * scale for train, scale in zip(trains, scales, strict=True)]
        if not all(values.shape[1] for values in inputs):
            raise FitError("No feature reaches the risk net.")
        network = RiskNetwork(inputs, [train.outcome for train in trains], params, context, params.direct_path)
        network.fit()
        steps = []
        for index, scale in enumerate(scales):
            weights, biases = network.get_member_parameters(index)
            weights[0] = weights[0] * scale[:, None]
            weights[-1] = weights[-1] * (params.network_weight if offset else 1)
            steps.append(cls(names, params.activation, weights, biases, offset=offset))
        for step, train in zip(steps, trains, strict=True):
            risk = step.transform(train).blocks[RISK].values
            if risk.max() - risk.min() <= _CONSTANT_TOLERANCE * risk.abs().max():
                raise FitError(
                    "The fit is degenerate: the risk net gives every training patient the same risk, so its units "
                    "are dead or saturated. Lower learning_rate, l1 or l2, or choose another activation."
                )
        return steps

    def transform(self, patients: Patients) -> Patients:
        layers = zip(self.weights[:-1], self.biases, strict=True)
        values = project_values(concatenate_blocks(patients, self.inputs), self.projection)
        risk = apply_dense_layers(values, layers, self.activation) @ self.weights[-1]
        return with_score(patients, RISK, risk + patients.blocks[self.offset].values if self.offset else risk)


def _compute_input_scales(train: Patients, names: Sequence[str], params: RiskNetStepParams) -> Tensor:
    """Return each input feature's factor: 1, except for covariates that are standardised or excluded (0)."""
    scales = {name: torch.ones(len(train.blocks[name].features)) for name in names}
    if (block := train.blocks.get(CLINICAL)) and len(block.features):
        if params.standardise_covariates:
            scales[CLINICAL] /= compute_column_moments(block.values)[1].clamp(min=_MIN_COVARIATE_DEVIATION)
        if params.covariate_p_value < 1:
            filter_params = LogRankParams(p_value=params.covariate_p_value, z_cut=1, log_ratio_cut=1)
            scales[CLINICAL] *= torch.from_numpy(
                compute_p_values(block, train.outcome, filter_params) <= filter_params.p_value
            )
    return torch.cat(list(scales.values()))
