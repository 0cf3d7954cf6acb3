import numpy as np
import pytest
import torch

from survsweep.core.cohort import Outcome
from survsweep.stats import accuracy
from survsweep.stats.curves import estimate_censoring_curve


def simulate_exponential_cohort(patients, seed, study_days=3.0):
    """Survival is exp(-t exp(risk)), and censoring is uniform."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=patients)
    death, censoring = rng.exponential(np.exp(-risk)), rng.uniform(0, study_days, patients)
    return Outcome(np.minimum(death, censoring), death <= censoring), risk, death


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_torchsurv(seed, monkeypatch):
    # torchsurv decorates functions with TorchScript, which torch has removed. They run unchanged without it.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from torchsurv.metrics.auc import Auc
    from torchsurv.metrics.brier_score import BrierScore
    from torchsurv.metrics.cindex import ConcordanceIndex
    from torchsurv.stats.ipcw import get_ipcw

    train, (test, risk, _) = simulate_exponential_cohort(200, seed)[0], simulate_exponential_cohort(70, 100 + seed)
    days, censoring = accuracy.select_scoring_days(train), estimate_censoring_curve(train)
    survival = np.exp(-np.outer(np.exp(risk), days))
    event, time, at = torch.tensor(test.event), torch.tensor(test.time), torch.tensor(days)
    weight, weight_at = (get_ipcw(torch.tensor(train.event), torch.tensor(train.time), t).double() for t in (time, at))
    weights = {"weight": weight, "new_time": at, "weight_new_time": weight_at}

    uno = ConcordanceIndex()(torch.tensor(risk), event, time, weight=weight, tmax=at[-1])
    assert accuracy.compute_uno_c(test, risk, censoring, days[-1]) == pytest.approx(float(uno), abs=1e-5)
    aucs = Auc()(torch.tensor(risk), event, time, **weights).numpy()
    assert [accuracy.compute_auc(test, risk, censoring, day) for day in days] == pytest.approx(aucs, abs=1e-5)
    assert accuracy.compute_mean_auc(test, risk, censoring, days) == pytest.approx(aucs.mean(), abs=1e-5)
    brier = BrierScore()
    by_day = brier(torch.tensor(survival), event, time, **weights).numpy()
    assert accuracy.compute_brier_scores(test, survival, censoring, days) == pytest.approx(by_day, abs=1e-5)
    assert accuracy.compute_integrated_brier(test, survival, censoring, days) == pytest.approx(
        float(brier.integral()), abs=1e-5
    )


def test_with_tied_times_the_weights_recover_the_uncensored_scores():
    _, risk, death = simulate_exponential_cohort(40_000, 0)
    death, limit = np.ceil(4 * death), np.random.default_rng(1).integers(1, 10, len(risk))
    censored_outcome, uncensored_outcome = (
        Outcome(np.minimum(death, limit), death <= limit),
        Outcome(death, np.ones(len(risk), bool)),
    )
    days = accuracy.select_scoring_days(censored_outcome)
    survival = np.exp(-np.outer(np.exp(risk), days / 4))

    def compute_scores(outcome):
        censoring = estimate_censoring_curve(outcome)
        brier = accuracy.compute_brier_scores(outcome, survival, censoring, days)
        return [
            accuracy.compute_uno_c(outcome, risk, censoring, days[-1]),
            accuracy.compute_mean_auc(outcome, risk, censoring, days),
            *brier,
        ]

    assert compute_scores(uncensored_outcome)[2:] == pytest.approx((((death[:, None] > days) - survival) ** 2).mean(0))
    assert compute_scores(censored_outcome) == pytest.approx(compute_scores(uncensored_outcome), abs=0.004)


@pytest.mark.parametrize("seed", range(20))
def test_follow_up_beyond_the_horizon_changes_no_score(seed):
    rng = np.random.default_rng(seed)
    train = Outcome(rng.integers(1, 9, 40).astype(float).clip(max=6), rng.random(40) < 0.5)
    test, risk = Outcome(rng.integers(1, 12, 60).astype(float), rng.random(60) < 0.7), rng.normal(size=60).round(1)
    days, censoring = accuracy.select_scoring_days(train), estimate_censoring_curve(train)
    assert censoring.evaluate_at(days[-1]) >= 0.1
    survival = np.exp(-np.outer(np.exp(risk), days) / 5)
    cut = Outcome(test.time.clip(max=days[-1] + 0.5), test.event & (test.time <= days[-1]))
    for score, arguments in (
        (accuracy.compute_uno_c, (risk, censoring, days[-1])),
        (accuracy.compute_mean_auc, (risk, censoring, days)),
        (accuracy.compute_integrated_brier, (survival, censoring, days)),
    ):
        assert score(test, *arguments) == pytest.approx(score(cut, *arguments))


def test_without_a_comparable_pair_a_score_is_missing():
    train = simulate_exponential_cohort(100, 0)[0]
    days, censoring = accuracy.select_scoring_days(train), estimate_censoring_curve(train)
    test, risk = Outcome(np.array([0.1, 0.2, 0.3]), np.array([False, False, True])), np.arange(3.0)
    assert np.isnan(accuracy.compute_uno_c(test, risk, censoring, days[-1]))
    assert np.isnan(accuracy.compute_mean_auc(test, risk, censoring, days))


def test_calibration_error_is_the_gap_to_the_true_survival():
    outcome, risk, _ = simulate_exponential_cohort(40_000, 2)
    true = np.exp(-0.5 * np.exp(risk))
    assert accuracy.compute_calibration(outcome, true, 0.5, 4).error < 0.01
    assert accuracy.compute_calibration(outcome, true**2, 0.5, 4).error == pytest.approx(
        (true - true**2).mean(), abs=0.01
    )


def test_a_group_that_left_too_early_is_not_observed():
    outcome = Outcome(np.array([1.0, 2, 1, 9]), np.array([False, False, True, False]))
    found = accuracy.compute_calibration(outcome, np.array([0.2, 0.2, 0.9, 0.9]), 5, 4)
    np.testing.assert_allclose(found.observed, [np.nan, 0.5])
    assert found.error == pytest.approx(0.4)
