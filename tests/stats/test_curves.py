import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from survsweep.core.cohort import Outcome
from survsweep.stats.curves import count_at_risk, estimate_kaplan_meier, estimate_kaplan_meier_band


@pytest.mark.parametrize("seed", range(3))
def test_kaplan_meier_agrees_with_lifelines(seed):
    rng = np.random.default_rng(seed)
    outcome = Outcome(rng.integers(1, 25, 60).astype(float), rng.random(60) < 0.6)
    fitted = KaplanMeierFitter().fit(outcome.time, outcome.event)
    times = fitted.timeline
    np.testing.assert_allclose(
        estimate_kaplan_meier(outcome).evaluate_at(times), fitted.survival_function_.iloc[:, 0], atol=1e-12
    )
    band = np.transpose([limit.evaluate_at(times) for limit in estimate_kaplan_meier_band(outcome)])
    np.testing.assert_allclose(band, fitted.confidence_interval_, atol=1e-6)
    np.testing.assert_array_equal(count_at_risk(outcome, times), fitted.event_table["at_risk"])
