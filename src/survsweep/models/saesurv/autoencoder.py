"""The autoencoders of SAEsurv-net: one for each omics block, and one that fuses them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from survsweep.core.cohort import Block
from survsweep.core.step import FitContext, Patients, Step, concatenate_blocks, drop_blocks
from survsweep.models.training.layers import apply_dense_layers, detach_parameters, project_values
from survsweep.models.training.params import Activation, AutoencoderParams

FUSED = "fusion"


@dataclass(frozen=True)
class Autoencoder(Step):
    """Replaces a block by its code. Without `each_block`, it replaces all omics blocks by one code."""

    params_type = AutoencoderParams
    stage_objective = "reconstruction_error"

    inputs: list[str]
    output: str
    activation: Activation
    weights: list[Tensor]
    biases: list[Tensor]
    projection: Tensor | None = None
    """Input features x a few directions, applied before the first layer. See `saesurv.projection`."""
    has_decoder: bool = True

    @classmethod
    def fit(cls, params: AutoencoderParams, train: Patients, context: FitContext) -> Self:
        from survsweep.models.saesurv.autoencoder_network import AutoencoderNetwork

        inputs, output = [context.block] if context.block else list(train.omics), context.block or FUSED

        def build_step(weights: Iterable[Tensor], biases: Iterable[Tensor]) -> Any:
            return cls(inputs, output, params.activation, detach_parameters(weights), detach_parameters(biases))

        def send_preview(weights: Iterable[Tensor], biases: Iterable[Tensor]) -> None:
            if context.preview:
                context.preview(build_step(weights, biases))

        network = AutoencoderNetwork(concatenate_blocks(train, inputs), params, context, send_preview)
        network.fit()
        return build_step(network.weights, network.biases)

    def transform(self, patients: Patients) -> Patients:
        code = self._apply_layers(concatenate_blocks(patients, self.inputs), self._encoder_depth)
        names = np.arange(code.shape[1]).astype(str)
        return drop_blocks(patients, self.inputs).with_blocks({self.output: Block(code, names, "other")})

    def compute_validation_loss(self, patients: Patients) -> float:
        values = concatenate_blocks(patients, self.inputs)
        return float(torch.nn.functional.mse_loss(self._apply_layers(values, len(self.weights)), values))

    def drop_training_fields(self) -> Self:
        """Return the step without its decoder, which can reconstruct training patients."""
        depth = self._encoder_depth
        return replace(self, weights=self.weights[:depth], biases=self.biases[:depth], has_decoder=False)

    @property
    def _encoder_depth(self) -> int:
        return len(self.weights) // 2 if self.has_decoder else len(self.weights)

    def _apply_layers(self, values: Tensor, layer_count: int) -> Tensor:
        values = project_values(values, self.projection)
        return apply_dense_layers(values, zip(self.weights[:layer_count], self.biases, strict=False), self.activation)
