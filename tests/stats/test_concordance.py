import numpy as np
import pytest
from lifelines.utils import concordance_index

from survsweep.core.cohort import Outcome
from survsweep.stats.concordance import compute_c_index


@pytest.mark.parametrize("patients", [5, 16, 17, 64, 301])
@pytest.mark.parametrize("levels", [2, 10, 10_000])
def test_agrees_with_lifelines_on_tied_times_and_risks(patients, levels):
    rng = np.random.default_rng(patients)
    time, risk = rng.integers(levels, size=(2, patients)).astype(float)
    event = rng.random(patients) < 0.7
    assert compute_c_index(Outcome(time, event), risk) == pytest.approx(concordance_index(time, -risk, event))


@pytest.mark.parametrize("event", [[False, False], [False, True]])
def test_no_comparable_pair_is_missing(event):
    assert np.isnan(compute_c_index(Outcome(np.array([1.0, 2.0]), np.array(event)), np.array([0.3, 0.1])))
