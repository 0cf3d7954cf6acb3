import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from survsweep.core.cohort import Outcome
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.folds import assign_folds
from survsweep.stats.ridge import (
    Prior,
    RidgeProblem,
    compute_loss_and_residuals,
    compute_out_of_fold_risk,
    fit_non_negative_weights,
)


def simulate_cohort(effects, patients=200, seed=0, tied=True):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((patients, len(effects)))
    design = (design - design.mean(0)) / design.std(0, ddof=1)
    death, censoring = rng.exponential(size=patients) / np.exp(design @ effects), rng.exponential(2, patients)
    time = np.minimum(death, censoring)
    return torch.tensor(design), Outcome(np.ceil(time * 5) if tied else time, death <= censoring)


def build_problem(design, outcome, offset=None):
    return RidgeProblem(design, build_risk_sets(outcome.time, outcome.event), offset)


def build_prior(count, precision, mean=0.0):
    return Prior(torch.full((count,), mean), torch.full((count,), precision))


def fit_with_lifelines(design, outcome, penalty):
    table = pd.DataFrame(design.numpy()).assign(time=outcome.time, event=outcome.event)
    return CoxPHFitter(penalizer=penalty / len(table)).fit(table, "time", "event")


@pytest.mark.parametrize("penalty", [0.01, 5.0, 300.0])
@pytest.mark.parametrize("seed", range(3))
def test_coefficients_agree_with_lifelines_on_tied_times(penalty, seed):
    design, outcome = simulate_cohort([1.5, -0.5, 0, 0.2], seed=seed)
    fitted = build_problem(design, outcome).solve_coefficients(build_prior(4, penalty))
    np.testing.assert_allclose(fitted, fit_with_lifelines(design, outcome, penalty).params_, atol=2e-3)


def test_the_hessian_is_the_inverse_of_lifelines_covariance():
    design, outcome = simulate_cohort([0.8, -0.5, 0], tied=False)
    reference = fit_with_lifelines(design, outcome, 0)
    factor = build_problem(design, outcome).factorize_hessian(
        torch.tensor(reference.params_.to_numpy()), build_prior(3, 0.0)
    )
    np.testing.assert_allclose(torch.cholesky_inverse(factor), reference.variance_matrix_, atol=1e-6)


def test_residuals_without_covariates_follow_nelson_aalen():
    sets = build_risk_sets(np.array([1.0, 2, 3]), np.array([True, False, True]))
    loss, residuals = compute_loss_and_residuals(torch.zeros(3), sets)
    assert loss == pytest.approx(np.log(3))
    np.testing.assert_allclose(residuals, [1 - 1 / 3, -1 / 3, 1 - 4 / 3], atol=1e-6)


def test_an_offset_is_a_feature_whose_coefficient_is_one():
    design, outcome = simulate_cohort([1, -0.5])
    pinned = build_problem(design, outcome).solve_coefficients(Prior(torch.tensor([1.0, 0]), torch.tensor([1e9, 1])))
    with_offset = build_problem(design[:, 1:], outcome, design[:, 0]).solve_coefficients(build_prior(1, 1.0))
    np.testing.assert_allclose(with_offset, pinned[1:], atol=2e-3)


def test_perfect_separation_stays_finite_and_no_event_gives_the_prior():
    design = torch.arange(20.0)[:, None]
    separated = build_problem(design, Outcome(np.arange(20.0), np.ones(20, bool))).solve_coefficients(
        build_prior(1, 0.01)
    )
    assert -10 < separated < -3
    censored = build_problem(design, Outcome(np.arange(20.0), np.zeros(20, bool))).solve_coefficients(
        build_prior(1, 1.0, mean=0.5)
    )
    assert censored == 0.5


def test_tuning_finds_each_groups_true_variance():
    rng = np.random.default_rng(1)
    strong, weak = rng.normal(0, 0.2, 40), rng.normal(0, 0.01, 40)
    design, outcome = simulate_cohort(np.r_[strong, weak], patients=1500, tied=False)
    _, tuned = build_problem(design, outcome).tune_penalties(
        build_prior(80, 300.0), [slice(0, 40), slice(40, 80)], spread=3
    )
    assert 1 / tuned.precision[0] == pytest.approx(np.mean(strong**2), rel=0.3)
    assert tuned.precision[-1] > 30 * tuned.precision[0]


def test_out_of_fold_risks_are_those_of_separate_fits_even_with_more_features_than_events():
    design, outcome = simulate_cohort(np.zeros(60), patients=50)
    folds, penalty = assign_folds(outcome, 5, seed=0), build_prior(60, 2.0)
    risk = compute_out_of_fold_risk(
        design, outcome, penalty, build_problem(design, outcome).solve_coefficients(penalty), folds
    )
    for fold in range(5):
        rows = np.flatnonzero(folds != fold)
        expected = build_problem(design[rows], outcome.take(rows)).solve_coefficients(penalty)
        np.testing.assert_allclose(risk[folds == fold], design[folds == fold] @ expected, atol=0.02)


def test_a_weight_that_would_be_negative_is_zero():
    design, outcome = simulate_cohort([0.8, -0.8])
    weights = fit_non_negative_weights(design, build_risk_sets(outcome.time, outcome.event), build_prior(2, 1.0))
    assert weights[1] == 0
    assert weights[0] == pytest.approx(fit_with_lifelines(design[:, :1], outcome, 1.0).params_.iloc[0], abs=2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_folds_share_patients_and_events_evenly(seed):
    _, outcome = simulate_cohort([0], patients=53 + seed, seed=seed)
    folds = assign_folds(outcome, 5, seed)
    assert np.ptp(np.bincount(folds)) <= 1
    assert np.ptp(np.bincount(folds[outcome.event])) <= 1
