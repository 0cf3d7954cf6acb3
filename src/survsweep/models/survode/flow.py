"""A neural ODE dz/dt = f(z) with the change in log-density, where f has two hidden tanh layers.

Patients are columns in this module, because rows of 4 latent values vectorise poorly on a CPU.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from survsweep.core.errors import FitError

Layers = Sequence[Sequence[Tensor]]
"""Each layer's weights (outputs x inputs) and biases (outputs x 1)."""

_GLOBAL_ERROR_FACTOR = 10  # dopri5's error over a difficult solve, relative to its tolerance for one step
_MAX_RK4_STEPS = 32
_MAX_DOPRI5_STEPS = 2000


def apply_mlp(values: Tensor, layers: Layers, activation: Callable[[Tensor], Tensor]) -> Tensor:
    """Map inputs x patients to outputs x patients, with `activation` after every layer but the last."""
    *hidden, (weight, bias) = layers
    for inner_weight, inner_bias in hidden:
        values = activation(torch.addmm(inner_bias, inner_weight, values))
    return torch.addmm(bias, weight, values)


def compute_velocity(position: Tensor, layers: Layers) -> Tensor:
    """Return f(`position`). Both are latent x patients."""
    return apply_mlp(position, layers, torch.tanh)


def integrate_flow(
    start: Tensor, time: Tensor, layers: Layers, *, steps: int | None = None, tolerance: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """Integrate each patient from time 0 to their `time`.

    Each time is rescaled to [0, 1], so one solve serves all patients, at a cost that is linear in their number.

    Args:
        start: z_0, latent x patients.
        time: One end time for each patient.
        layers: The layers of f.
        steps: The number of RK4 steps, or None for dopri5.
        tolerance: dopri5's relative and absolute tolerance.

    Returns:
        z_t (latent x patients), and for each patient log q(z_t) - log q(z_0) = -integral of trace(df/dz).
    """
    from torchdiffeq import odeint

    field, state = _build_augmented_field(layers), pad(start, (0, 0, 0, 1))
    grid = torch.linspace(0, 1, (steps or 1) + 1).to(start)
    adaptive = {"rtol": tolerance, "atol": tolerance, "options": {"max_num_steps": _MAX_DOPRI5_STEPS}}
    solver = {"method": "rk4"} if steps else {"method": "dopri5", **adaptive}
    try:
        end = odeint(lambda _, state: field(state) * time, state, grid, **solver)[-1]
    except AssertionError as error:  # torchdiffeq reports failures with assert
        raise FitError(f"The ODE solver failed: {str(error).partition(':')[0]}.") from error
    return end[:-1], end[-1]


@torch.no_grad()
def select_step_count(start: Tensor, time: Tensor, layers: Layers, tolerance: float) -> int:
    """Return the smallest RK4 step count, a power of 2, whose result matches that of twice as many steps.

    The allowed difference is dopri5's global error at `tolerance`. With too few steps, a network could learn the
    solver's error instead of the dynamics.
    """
    steps, coarse = 1, torch.vstack(integrate_flow(start, time, layers, steps=1))
    while steps <= _MAX_RK4_STEPS:
        fine = torch.vstack(integrate_flow(start, time, layers, steps=2 * steps))
        if ((fine - coarse) / (1 + fine.abs())).square().mean().sqrt() <= _GLOBAL_ERROR_FACTOR * tolerance:
            return steps
        steps, coarse = 2 * steps, fine
    raise FitError(f"The ODE solver failed: {_MAX_RK4_STEPS} RK4 steps miss the tolerance of {tolerance:g}.")


def _build_augmented_field(layers: Layers) -> Callable[[Tensor], Tensor]:
    """Return the map from the rows (z, log-density) to (f(z), -trace(df/dz)), with few tensor operations.

    tanh(x) = 2 sigmoid(2x) - 1 is folded into the weights, since torch's sigmoid is several times faster.
    With slopes d1 and d2 of the hidden layers, trace(W3 diag(d2) W2 diag(d1) W1) = d2 . (W2 * (W1 W3)') d1.
    """
    (w1, b1), (w2, b2), (w3, b3) = layers
    b1, b2 = 2 * b1, 2 * (b2 - w2.sum(1, keepdim=True))
    b3 = pad(b3 - w3.sum(1, keepdim=True), (0, 0, 0, 1))
    w1, w2, w3 = pad(2 * w1, (0, 1)), 4 * w2, pad(2 * w3, (0, 0, 0, 1))
    paths = w2 * (w1 @ w3).T
    minus_sum = torch.zeros_like(w3)
    minus_sum[-1] = -1

    def evaluate_field(state: Tensor) -> Tensor:
        first = torch.addmm(b1, w1, state).sigmoid_()
        second = torch.addmm(b2, w2, first).sigmoid_()
        trace_terms = (paths @ _compute_sigmoid_derivative(first)) * _compute_sigmoid_derivative(second)
        return torch.addmm(torch.addmm(b3, w3, second), minus_sum, trace_terms)

    return evaluate_field


def _compute_sigmoid_derivative(sigmoid: Tensor) -> Tensor:
    return torch.addcmul(sigmoid, sigmoid, sigmoid, value=-1)
