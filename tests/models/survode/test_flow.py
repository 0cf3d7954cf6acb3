import pytest
import torch

from survsweep.core.errors import FitError
from survsweep.models.survode.flow import compute_velocity, integrate_flow, select_step_count

SOLVERS = [{"steps": 16}, {"tolerance": 1e-9}]


def build_random_layers(seed, gain=0.5):
    generator = torch.Generator().manual_seed(seed)
    return [
        tuple(gain * torch.randn(shape, generator=generator, dtype=torch.double) for shape in (weight, (weight[0], 1)))
        for weight in ((8, 3), (8, 8), (3, 8))
    ]


def sample_starts_and_times(count=6):
    start = torch.randn(3, count, generator=torch.Generator().manual_seed(0), dtype=torch.double)
    return start, torch.linspace(0, 1.5, count, dtype=torch.double)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_linear_system_matches_its_closed_form(solver):
    matrix = torch.tensor([[-0.5, 1.0, 0.0], [-1.0, 0.2, 0.3], [0.4, 0.0, -0.6]], dtype=torch.double)
    small, identity, zero = 1e-4, torch.eye(3).double(), torch.zeros(3, 1).double()
    layers = [(small * identity, zero), (identity, zero), (matrix / small, zero)]  # tanh is linear near 0
    start, time = sample_starts_and_times()
    end, change = integrate_flow(start, time, layers, **solver)

    flows = torch.linalg.matrix_exp(time[:, None, None] * matrix)
    torch.testing.assert_close(end.T, (flows @ start.T[..., None])[..., 0], atol=1e-5, rtol=0)
    normal = torch.distributions.MultivariateNormal
    density = normal(zero[:, 0], identity).log_prob(start.T) + change
    torch.testing.assert_close(density, normal(zero[:, 0], flows @ flows.mT).log_prob(end.T), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_change_in_log_density_is_that_of_the_jacobian(seed):
    layers, (start, time) = build_random_layers(seed), sample_starts_and_times(3)
    jacobian = torch.autograd.functional.jacobian(lambda z: integrate_flow(z, time, layers, steps=16)[0].sum(1), start)
    expected = -torch.logdet(jacobian.permute(2, 0, 1))
    torch.testing.assert_close(integrate_flow(start, time, layers, steps=16)[1], expected, atol=1e-3, rtol=0)


def test_the_flow_has_the_velocity_of_the_tanh_network():
    layers, (start, _) = build_random_layers(0), sample_starts_and_times()
    end, _ = integrate_flow(start, torch.full((6,), 1e-6).double(), layers, steps=1)
    torch.testing.assert_close((end - start) / 1e-6, compute_velocity(start, layers), atol=1e-4, rtol=0)


def test_a_faster_field_gets_more_steps_and_they_suffice():
    start, time = sample_starts_and_times(50)
    slow, fast = build_random_layers(0, gain=0.1), build_random_layers(0, gain=1.2)
    steps = select_step_count(start, time, fast, 1e-3)
    assert select_step_count(start, time, slow, 1e-3) == 1 < steps
    exact = integrate_flow(start, time, fast, tolerance=1e-7)[0]
    assert (integrate_flow(start, time, fast, steps=steps)[0] - exact).norm() < 0.02 * exact.norm()


def test_a_failing_solver_is_a_fit_error():
    start, time = sample_starts_and_times()
    with pytest.raises(FitError, match="ODE solver failed"):
        integrate_flow(start, time, build_random_layers(0, gain=float("nan")))
    with pytest.raises(FitError, match="ODE solver failed"):
        select_step_count(start, 100 * time, build_random_layers(0, gain=30), 1e-6)
