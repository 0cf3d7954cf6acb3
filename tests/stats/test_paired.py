import numpy as np
import pytest
from scipy import stats

from survsweep.core.cohort import Outcome
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.paired import run_corrected_t_test


def test_without_overlap_it_is_students_test():
    differences = np.random.default_rng(0).normal(0.02, 0.03, 12)
    plain = stats.ttest_1samp(differences, 0)
    assert run_corrected_t_test(differences, 0) == pytest.approx(
        (differences.mean(), *plain.confidence_interval(), plain.pvalue)
    )


def test_twenty_splits_of_a_fifth_widen_the_interval_by_root_six():
    differences = np.random.default_rng(0).normal(size=20)
    plain, corrected = run_corrected_t_test(differences, 0), run_corrected_t_test(differences, 1 / 4)
    assert (corrected.high - corrected.low) / (plain.high - plain.low) == pytest.approx(6**0.5)


@pytest.mark.parametrize("differences", [[], [0.1], [0.1, 0.1, 0.1], [0.0, 0.0]])
def test_differences_that_do_not_vary_give_no_interval(differences):
    assert np.isnan(run_corrected_t_test(np.array(differences), 0.25)[1:]).all()


def test_of_two_equally_useless_models_one_is_seldom_called_better():
    """The hardest null, an exact tie: each model learns from its own noise. The plain t-test fails it."""
    rng, cohorts, called = np.random.default_rng(0), 120, np.zeros(2)
    for _ in range(cohorts):
        outcome, noise = Outcome(rng.exponential(size=80), np.ones(80, bool)), rng.normal(size=(2, 80, 30))
        differences = []
        for _ in range(20):
            test, train = np.split(rng.permutation(80), [16])
            weights = (1 - outcome.time[train] / outcome.time[train].mean()) @ noise[:, train]
            first, second = (
                compute_c_index(outcome.take(test), x[test] @ w) for x, w in zip(noise, weights, strict=True)
            )
            differences.append(first - second)
        called += [run_corrected_t_test(np.array(differences), overlap).low > 0 for overlap in (1 / 4, 0)]
    assert called[0] / cohorts <= 0.05 < 0.1 < called[1] / cohorts
