"""Dense layers as plain functions, shared by networks in training and by the fitted steps."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from survsweep.models.training.params import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "softsign": functional.softsign,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "selu": torch.selu,
}


def sample_glorot_weights(input_count: int, output_count: int, generator: torch.Generator) -> Tensor:
    """Return an `input_count` x `output_count` matrix drawn from Glorot's normal distribution."""
    deviation = (2 / (input_count + output_count)) ** 0.5
    return torch.empty(input_count, output_count).normal_(0, deviation, generator=generator)


def apply_dense_layers(values: Tensor, layers: Iterable[tuple[Tensor, Tensor]], activation: Activation) -> Tensor:
    """Apply activation(values @ weight + bias) for each layer. 3-D weights are a stack of networks on axis 0."""
    for weight, bias in layers:
        values = ACTIVATIONS[activation]((torch.baddbmm if weight.dim() == 3 else torch.addmm)(bias, values, weight))
    return values


def project_values(values: Tensor, projection: Tensor | None) -> Tensor:
    """Return `values @ projection`, or `values` if `projection` is None."""
    return values if projection is None else values @ projection


def detach_parameters(parameters: Iterable[Tensor]) -> list[Tensor]:
    """Return `parameters` as float32 CPU tensors without gradients. They may share memory with the originals."""
    return [parameter.detach().to("cpu", torch.float32) for parameter in parameters]


def apply_dropout(values: Tensor, rate: float, rng: np.random.Generator) -> Tensor:
    """Apply inverted dropout with 16 random bits for each value, which is faster than torch's on a CPU."""
    if rate == 0:
        return values
    value_count = values.numel()
    bits = rng.bit_generator.random_raw(value_count // 4 + 1).view(np.uint16)[:value_count]
    mask = torch.from_numpy((bits >= int(rate * 2**16)).view(np.uint8).reshape(values.shape))
    return values * mask.to(values).mul_(1 / (1 - rate))
