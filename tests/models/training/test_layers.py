import numpy as np
import pytest
import torch

from survsweep.models.training.layers import apply_dropout


@pytest.mark.parametrize("rate", [0, 0.022, 0.4567])
def test_dropout_drops_the_expected_fraction_and_keeps_the_mean(rate):
    dropped = apply_dropout(torch.ones(301, 333), rate, np.random.default_rng(0))
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
