"""A symmetric dense autoencoder, trained on the mean squared error."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from survsweep.core.step import FitContext
from survsweep.models.training.layers import apply_dense_layers, apply_dropout, sample_glorot_weights
from survsweep.models.training.network import Network, select_compute_dtype
from survsweep.models.training.params import AutoencoderParams

_PREVIEW_EPOCH_FRACTION = 0.2


class AutoencoderNetwork(Network):
    """Reconstructs its input. `forward` maps patients x features to the same shape.

    Args:
        values: The training set, patients x features, in float32.
        params: The architecture and training hyperparameters.
        context: The seed and precision.
        preview: Called once with the weights and biases, after a fifth of the epochs.
    """

    values: Tensor

    def __init__(
        self,
        values: Tensor,
        params: AutoencoderParams,
        context: FitContext | None = None,
        preview: Callable[[Iterable[Tensor], Iterable[Tensor]], None] | None = None,
    ) -> None:
        super().__init__(params, context)
        self.params, self.preview = params, preview
        outer = [values.shape[1], params.hidden_units] if params.hidden_layers == 3 else [values.shape[1]]
        widths = [*outer, params.units, *reversed(outer)]
        self.weights = nn.ParameterList(sample_glorot_weights(*shape, self.generator) for shape in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])
        self.register_buffer("values", values, persistent=False)
        self.to(select_compute_dtype(self.context, min(params.batch_size, len(values)) * widths[0] * widths[1]))
        # Slicing a ParameterList builds a new module, which is too slow for every batch.
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def iterate_batches(self) -> Iterable[Tensor]:
        return torch.from_numpy(self.rng.permutation(len(self.values))).to(self.device).split(self.params.batch_size)

    def forward(self, values: Tensor) -> Tensor:
        values, depth = values.to(self.dtype), len(self.layers) // 2
        rate = self.params.dropout if self.training else 0
        for layers in (self.layers[:depth], self.layers[depth:]):
            values = apply_dense_layers(apply_dropout(values, rate, self.rng), layers, self.params.activation)
        return values

    def compute_loss(self, batch: Tensor) -> Tensor:
        values = self.values.index_select(0, batch)
        return nn.functional.mse_loss(self(values), values)

    def get_penalised_parameters(self) -> Iterable[Tensor]:
        return self.weights

    def on_epoch_end(self, epoch: int) -> None:
        if self.preview and epoch == int(_PREVIEW_EPOCH_FRACTION * (self.params.epochs - 1)):
            self.preview(self.weights, self.biases)
