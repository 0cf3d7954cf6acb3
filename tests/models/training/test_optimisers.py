from functools import partial

import pytest
import torch

from survsweep.models.training.optimisers import Optimiser
from survsweep.models.training.params import TrainingParams

WITH_KERAS_CONSTANTS = {
    "sgd": torch.optim.SGD,
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, eps=1e-7),
    "adagrad": partial(torch.optim.Adagrad, initial_accumulator_value=0.1, eps=1e-7),
    "adadelta": partial(torch.optim.Adadelta, rho=0.95, eps=1e-7),
    "adam": partial(torch.optim.Adam, eps=1e-7),
    "adamax": partial(torch.optim.Adamax, eps=1e-7),
    "nadam": partial(torch.optim.NAdam, eps=1e-7),
}


@pytest.mark.parametrize("name", WITH_KERAS_CONSTANTS)
@pytest.mark.parametrize("path", ["float32", "bfloat16", "tensors"])
def test_steps_like_torch_with_the_penalties_in_the_loss(name, path):
    torch.manual_seed(0)
    dtype = torch.bfloat16 if path == "bfloat16" else torch.float32
    actual = [torch.randn(shape).to(dtype).requires_grad_() for shape in ((37, 41), (41,))]
    expected = [parameter.detach().float().clone().requires_grad_() for parameter in actual]
    optimiser = Optimiser(
        actual, actual[:1], TrainingParams(optimiser=name, learning_rate=0.01, epochs=1, l1=0.1, l2=0.2)
    )
    if path == "tensors":  # as on a GPU
        for parameter in actual:
            buffers = optimiser._buffers[parameter]
            optimiser._buffers[parameter] = [torch.from_numpy(array).view_as(parameter) for array in buffers]
    reference = WITH_KERAS_CONSTANTS[name](expected, lr=0.01)
    for _ in range(25):
        reference.zero_grad()
        (0.1 * expected[0].abs().sum() + 0.2 * expected[0].square().sum() + 0 * expected[1].sum()).backward()
        for parameter, expected_parameter in zip(actual, expected, strict=True):
            parameter.grad = torch.randn(parameter.shape).to(dtype)
            expected_parameter.grad += parameter.grad
        optimiser.step()
        reference.step()
    for parameter, expected_parameter in zip(actual, expected, strict=True):
        torch.testing.assert_close(
            parameter.float(), expected_parameter, atol=2e-5, rtol=2**-8 if path == "bfloat16" else 1e-5
        )
