import numpy as np
import pytest
from lifelines.statistics import multivariate_logrank_test

from survsweep.core.cohort import Outcome
from survsweep.stats.logrank import compute_logrank_p_values


@pytest.mark.parametrize("distinct_times", [4, 30, 10_000])
def test_agrees_with_lifelines_on_ties_and_empty_groups(distinct_times):
    rng = np.random.default_rng(distinct_times)
    time, event = rng.integers(1, distinct_times, 70).astype(float), rng.random(70) < 0.6
    time[0], event[0] = 0, False
    patient = np.arange(70)
    columns = [rng.choice(levels, 70) for levels in ([0, 1, 2], [0, 2], [1, 4], [0, 1, 2, 3, 4], [3]) * 4]
    first_death_only = patient == np.where(event, time, np.inf).argmin()
    censored_before_any_event = np.where(patient == 0, 2, patient % 2)
    groups = np.stack([*columns, first_death_only, censored_before_any_event], 1)
    expected = [multivariate_logrank_test(time, column, event).p_value for column in groups.T]
    # Repeated, so that the features fill several chunks.
    actual = compute_logrank_p_values(np.tile(groups, 30), Outcome(time, event))
    np.testing.assert_allclose(actual, np.tile(expected, 30), rtol=1e-8)
