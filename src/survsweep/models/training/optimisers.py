"""The SAEsurv-net paper's seven optimisers, with Keras's constants.

The update of a wide network is memory-bound, and torch fuses only three of these optimisers on a CPU. So the
penalties, the update and the rounding to bfloat16 are one compiled pass. Other devices run `compute_update` on tensors.
"""

from collections.abc import Callable, Iterable
from typing import Any, get_args

import numpy as np
import torch
from numba import njit
from torch import Tensor

from survsweep.models.training.params import OptimiserName, TrainingParams
from survsweep.stats.compilation import compile_kernel

SGD, RMSPROP, ADAGRAD, ADADELTA, ADAM, ADAMAX, NADAM = range(len(get_args(OptimiserName)))
# In float32, or the compiled loop would convert every value to float64.
ZERO, HALF, ONE, EPSILON = np.array([0, 0.5, 1, 1e-7], np.float32)
BETA_1, BETA_2, RMSPROP_DECAY, ADADELTA_DECAY = np.array([0.9, 0.999, 0.9, 0.95], np.float32)
ADAGRAD_INITIAL_ACCUMULATOR = 0.1

_compiled = compile_kernel(fastmath=True, error_model="numpy")
_inlined = njit(inline="always", fastmath=True, error_model="numpy")


@_inlined
def compute_update(rule: int, weight: Any, gradient: Any, first: Any, second: Any, rates: Any) -> tuple[Any, Any, Any]:
    """Return the new weight and its first and second moments, for scalars or tensors.

    `rates` holds the learning rate, the L1 and L2 penalties, and the three bias-correction factors.
    """
    rate, l1, l2, gradient_factor, momentum_factor, variance_factor = rates
    gradient = gradient + (l2 + l2) * weight + (l1 * (weight > ZERO) - l1 * (weight < ZERO))
    square = gradient * gradient
    if rule == SGD:
        update = gradient
    elif rule == RMSPROP:
        second = RMSPROP_DECAY * second + (ONE - RMSPROP_DECAY) * square
        update = gradient / (second**HALF + EPSILON)
    elif rule == ADAGRAD:
        second = second + square
        update = gradient / (second**HALF + EPSILON)
    elif rule == ADADELTA:
        second = ADADELTA_DECAY * second + (ONE - ADADELTA_DECAY) * square
        update = gradient * ((first + EPSILON) / (second + EPSILON)) ** HALF
        first = ADADELTA_DECAY * first + (ONE - ADADELTA_DECAY) * update * update
    elif rule == ADAMAX:
        first = BETA_1 * first + (ONE - BETA_1) * gradient
        second = HALF * (BETA_2 * second + abs(gradient) + abs(BETA_2 * second - abs(gradient)))  # maximum
        update = momentum_factor * first / (second + EPSILON)
    else:  # Adam and Nadam differ only in their factors.
        first = BETA_1 * first + (ONE - BETA_1) * gradient
        second = BETA_2 * second + (ONE - BETA_2) * square
        update = (gradient_factor * gradient + momentum_factor * first) / ((variance_factor * second) ** HALF + EPSILON)
    return weight - rate * update, first, second


@_inlined
def _update_weights(rule: int, weights: Any, gradients: Any, first: Any, second: Any, rates: Any) -> None:
    for i in range(len(weights)):
        weights[i], first[i], second[i] = compute_update(rule, weights[i], gradients[i], first[i], second[i], rates)


@_compiled
def _step_float32(rule: int, weights: Any, gradients: Any, first: Any, second: Any, rates: Any) -> None:
    # One loop for each rule, because a loop with a branch inside is not vectorised.
    if rule == SGD:
        _update_weights(SGD, weights, gradients, first, second, rates)
    elif rule == RMSPROP:
        _update_weights(RMSPROP, weights, gradients, first, second, rates)
    elif rule == ADAGRAD:
        _update_weights(ADAGRAD, weights, gradients, first, second, rates)
    elif rule == ADADELTA:
        _update_weights(ADADELTA, weights, gradients, first, second, rates)
    elif rule == ADAMAX:
        _update_weights(ADAMAX, weights, gradients, first, second, rates)
    else:
        _update_weights(ADAM, weights, gradients, first, second, rates)


@_compiled
def _step_bfloat16(rule: int, weights: Any, gradients: Any, first: Any, second: Any, rates: Any, rounded: Any) -> None:
    """Convert, update and round in chunks that fit the CPU cache. A bfloat16 is the upper half of a float32."""
    widened = np.empty(512, np.uint32)
    for start in range(0, len(weights), len(widened)):
        chunk = slice(start, start + len(widened))
        gradient_bits, master, out = gradients[chunk], weights[chunk], rounded[chunk]
        for i in range(len(gradient_bits)):
            widened[i] = np.uint32(gradient_bits[i]) << 16
        _step_float32(rule, master, widened.view(np.float32), first[chunk], second[chunk], rates)
        bits = master.view(np.uint32)
        for i in range(len(gradient_bits)):
            out[i] = (bits[i] + 0x8000) >> 16


def _flatten_tensor(tensor: Tensor) -> np.ndarray:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy().reshape(-1)


class Optimiser(torch.optim.Optimizer):
    """The optimiser that `settings` names. It adds the L1 and L2 penalties' gradients outside autograd.

    For bfloat16 parameters it keeps float32 master weights, so that small updates are not lost to rounding.

    Args:
        parameters: The tensors to optimise.
        penalised: Those of `parameters` to which `settings.l1` and `settings.l2` apply.
        settings: The update rule, learning rate and penalties.
    """

    def __init__(self, parameters: Iterable[Tensor], penalised: Iterable[Tensor], settings: TrainingParams) -> None:
        super().__init__(parameters, {"lr": settings.learning_rate, "step_count": 0, "momentum_product": 1.0})
        self._settings, self._penalised = settings, set(penalised)
        self._rule = get_args(OptimiserName).index(settings.optimiser)
        self._buffers: dict[Tensor, tuple[Any, ...]] = {}
        for parameter in self.param_groups[0]["params"]:
            master = parameter.detach().float()
            second = torch.full_like(master, ADAGRAD_INITIAL_ACCUMULATOR if self._rule == ADAGRAD else 0)
            self._set_state(parameter, master, torch.zeros_like(master), second)

    def keep_members(self, indices: np.ndarray) -> None:
        """Shrink a stack of networks to `indices` along every parameter's first axis."""
        for parameter, buffers in self._buffers.items():
            master, first, second = (torch.as_tensor(buffer).view_as(parameter)[indices] for buffer in buffers[:3])
            parameter.data = master.to(parameter.dtype)
            self._set_state(parameter, master, first, second)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for parameter, state in self.state.items():
            self._set_state(parameter, parameter.detach().float(), state["first"].float(), state["second"].float())

    def _set_state(self, parameter: Tensor, master: Tensor, first: Tensor, second: Tensor) -> None:
        self.state[parameter] = {"first": first, "second": second}
        buffers = (master, first, second, parameter.detach())
        self._buffers[parameter] = tuple(map(_flatten_tensor, buffers)) if parameter.is_cpu else buffers

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Call `closure`, if any, and return its loss. Update each parameter that has a gradient, and clear that."""
        loss = closure and closure()
        rate, factors = self.param_groups[0]["lr"], self._advance_bias_correction()
        plain = tuple(np.array([rate, 0, 0, *factors], np.float32))
        penalised = tuple(np.array([rate, self._settings.l1, self._settings.l2, *factors], np.float32))
        for parameter, (master, first, second, weights) in self._buffers.items():
            gradient, parameter.grad = parameter.grad, None
            rates = penalised if parameter in self._penalised else plain
            if gradient is None:
                continue
            if isinstance(master, Tensor):
                new = compute_update.py_func(self._rule, master, gradient.float(), first, second, map(float, rates))
                for buffer, value in zip((master, first, second, weights), (*new, new[0]), strict=True):
                    buffer.copy_(value)
            elif parameter.dtype == torch.bfloat16:
                _step_bfloat16(self._rule, master, _flatten_tensor(gradient), first, second, rates, weights)
            else:
                _step_float32(self._rule, master, _flatten_tensor(gradient), first, second, rates)
        return loss

    def _advance_bias_correction(self) -> tuple[float, float, float]:
        """Return this step's bias-corrected factors of the gradient, its first moment and its second moment."""
        group = self.param_groups[0]
        step = group["step_count"] = group["step_count"] + 1
        variance_factor = 1 / (1 - float(BETA_2) ** step)
        if self._rule != NADAM:
            return 0, 1 / (1 - float(BETA_1) ** step), variance_factor
        momentum, next_momentum = (float(BETA_1) * (1 - 0.96 ** (t / 250) / 2) for t in (step, step + 1))
        product = group["momentum_product"] = group["momentum_product"] * momentum
        return (1 - momentum) / (1 - product), next_momentum / (1 - product * next_momentum), variance_factor
