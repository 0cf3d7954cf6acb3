"""The risk net of `saesurv_plus`: the mean of several small networks, on top of the clinical score."""

from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from survsweep.core.step import FitContext, Patients, concatenate_blocks
from survsweep.models.cox.cross_fitted import CrossFitted, CrossFittedParams
from survsweep.models.training.layers import apply_dense_layers, detach_parameters
from survsweep.models.training.params import Activation, DropoutRate, RiskNetParams
from survsweep.stats.folds import assign_folds


class CorrectionNetParams(CrossFittedParams, RiskNetParams):
    """The hyperparameters of `CorrectionNet`, whose members have one hidden layer."""

    units_2: int = 1
    dropout_2: DropoutRate = 0
    hidden_layers: Literal[1] = 1
    stopping_share: Literal[0] = 0
    """Each member stops early on its held-out fold instead."""


@dataclass(frozen=True)
class CorrectionNet(CrossFitted):
    """Adds to the `offset` score the mean output of several networks, which read that score and the omics blocks."""

    params_type = CorrectionNetParams

    inputs: list[str]
    centre: Tensor
    scale: Tensor
    """1 for the offset. It gives the omics inputs a total variance of 1."""
    activation: Activation
    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    """All three have the members on their first axis."""

    @classmethod
    def fit(cls, params: CorrectionNetParams, train: Patients, context: FitContext) -> Self:
        from survsweep.models.saesurv.correction_network import CorrectionNetwork

        inputs = [params.offset, *train.omics]
        values = concatenate_blocks(train, inputs)
        centre, scale = values.mean(0), torch.ones(values.shape[1])
        scale[1:] /= (values - centre)[:, 1:].square().sum(1).mean().sqrt().clamp(min=1e-6)
        folds = assign_folds(train.outcome, params.members, context.seed)
        network = CorrectionNetwork((values - centre) * scale, train.outcome, folds, params, context)
        network.fit()
        hidden_weight, output_weight, bias = detach_parameters(network.best)
        base_fields = (params.offset, params.output, context.seed)
        return cls(*base_fields, inputs, centre, scale, params.activation, hidden_weight, bias, output_weight)

    def compute_corrections(self, patients: Patients) -> Tensor:
        values = (concatenate_blocks(patients, self.inputs) - self.centre) * self.scale
        values = values.expand(len(self.hidden_weight), -1, -1)
        hidden = apply_dense_layers(values, [(self.hidden_weight, self.hidden_bias)], self.activation)
        return (hidden @ self.output_weight)[..., 0].T
