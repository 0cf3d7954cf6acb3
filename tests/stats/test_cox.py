import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from survsweep.stats.cox import build_risk_sets, compute_cox_loss


def simulate_tied_outcomes(seed, patients=60):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 12, patients).astype(float), rng.random(patients) < 0.7, rng.normal(size=(patients, 2))


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_lifelines_on_tied_times(seed):
    time, event, x = simulate_tied_outcomes(seed)
    fitted = CoxPHFitter().fit(pd.DataFrame(x).assign(t=time, e=event), "t", "e", fit_options={"precision": 1e-12})
    coefficients = torch.tensor(fitted.params_.to_numpy(), requires_grad=True)
    loss = compute_cox_loss(torch.tensor(x) @ coefficients, build_risk_sets(time, event))
    assert -loss.item() * event.sum() == pytest.approx(fitted.log_likelihood_, rel=1e-6)
    assert torch.autograd.grad(loss, coefficients)[0].abs().max() < 1e-4


@pytest.mark.parametrize("seed", range(10))
def test_ignores_row_order_padding_and_a_shift(seed):
    time, event, x = simulate_tied_outcomes(seed)
    plain = compute_cox_loss(torch.tensor(x[:, 0]), build_risk_sets(time, event))
    padded = np.r_[time, [-np.inf] * 5], np.r_[event, [False] * 5], np.r_[x[:, 0] + 7, [50] * 5]
    orders = np.array([np.random.default_rng(seed + i).permutation(65) for i in range(3)])
    time, event, risk = (column[orders] for column in padded)
    assert compute_cox_loss(torch.tensor(risk), build_risk_sets(time, event)).tolist() == pytest.approx(
        [plain.item()] * 3
    )


def test_no_event_gives_no_loss_and_no_gradient():
    risk = torch.randn(8, requires_grad=True)
    loss = compute_cox_loss(risk, build_risk_sets(np.arange(8.0), np.zeros(8, bool)))
    assert loss == 0
    assert not torch.autograd.grad(loss, risk)[0].any()


@pytest.mark.parametrize("size", [1e2, 1e4, 1e8, 1e30])
def test_huge_risks_do_not_overflow(size):
    time, event, x = simulate_tied_outcomes(0)
    for values in (x[:, 0], np.sign(x[:, 0])):
        risk = torch.tensor(values * size, dtype=torch.float32, requires_grad=True)
        loss = compute_cox_loss(risk, build_risk_sets(time, event))
        assert loss.isfinite()
        assert torch.autograd.grad(loss, risk)[0].isfinite().all()


def test_a_wide_gap_has_its_closed_form():
    loss = compute_cox_loss(torch.tensor([0.0, 5000.0]), build_risk_sets(np.array([1.0, 2.0]), np.array([True, False])))
    assert loss == 5000
