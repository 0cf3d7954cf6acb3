import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from survsweep.core.cohort import RISK, Cohort, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, with_score
from survsweep.models.cox.baseline_hazard import BaselineHazard


def fit_baseline(outcome, risk):
    patients = Cohort(np.arange(len(risk)).astype(str), {}, pd.DataFrame(index=range(len(risk))), outcome)
    return BaselineHazard.fit(Params(), with_score(patients, RISK, torch.tensor(risk)), FitContext())


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=150)
    death = np.ceil(20 * rng.exponential(np.exp(-risk)))
    return Outcome(death.clip(max=30), (death < 30) & (rng.random(150) < 0.8)), risk


def test_curves_and_medians_agree_with_lifelines(cohort):
    outcome, x = cohort
    table = pd.DataFrame({"x": x, "time": outcome.time, "event": outcome.event})
    cox = CoxPHFitter().fit(table, "time", "event")
    risk = x * cox.params_["x"]
    baseline, expected = fit_baseline(outcome, risk), cox.predict_survival_function(table)
    np.testing.assert_allclose(baseline.predict_survival(risk, expected.index), expected.T, atol=1e-9)
    medians = cox.predict_median(table).replace(np.inf, np.nan)
    assert 0 < medians.isna().sum() < len(medians)
    np.testing.assert_array_equal(baseline.predict_median_survival(risk), medians)
    assert (baseline.assign_risk_groups(risk) == "high").sum() == 75


@pytest.mark.filterwarnings("error")
def test_extreme_risks_give_proper_curves(cohort):
    outcome, risk = cohort
    days = [0, 5, 20, 1e6]
    np.testing.assert_allclose(
        fit_baseline(outcome, risk + 5000).predict_survival(risk + 5000, days),
        fit_baseline(*cohort).predict_survival(risk, days),
    )
    curves = fit_baseline(outcome, risk).predict_survival([-1e30, 0, 1e30], days)
    assert (np.diff(curves) <= 0).all()
    np.testing.assert_array_equal(curves[[0, 2]], [[1, 1, 1, 1], [1, 0, 0, 0]])


def test_diverged_risks_fail_the_fit(cohort):
    with pytest.raises(FitError, match="not finite"):
        fit_baseline(cohort[0], cohort[1] * np.nan)
