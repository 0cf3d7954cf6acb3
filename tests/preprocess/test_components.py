import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from survsweep.core.cohort import Block, Cohort
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.preprocess.components import KeepMostVariable, PrincipalComponents, RankNormal


def build_patients(values):
    block = Block(np.array(values, np.float32), np.arange(values.shape[1]).astype(str), "expression")
    return convert_to_tensors(
        Cohort(np.arange(len(values)).astype(str), {"x": block}, pd.DataFrame(index=range(len(values))))
    )


def fit_step(step, values, **params):
    fitted = step.fit(step.params_type(**params), build_patients(values), FitContext())
    return lambda new: fitted.transform(build_patients(new)).blocks["x"].values.numpy()


def fit_components(values, flatten=0):
    return fit_step(PrincipalComponents, values, components=3, flatten=flatten, variance={"expression": 2})


def simulate_three_factors(count, features=300):
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((count, 3)) * [4, 2, 1]
    return 5 + factors @ rng.standard_normal((3, features)) + 0.3 * rng.standard_normal((count, features))


def test_the_most_variable_features_are_retained_in_order_despite_missing_values():
    values = np.random.default_rng(0).standard_normal((200, 5)) * [1, 8, 0, 4, 2]
    values[:5, 1], values[:, 0] = np.nan, np.nan
    np.testing.assert_allclose(fit_step(KeepMostVariable, values, features=2)(values), values[:, [1, 3]], rtol=1e-6)


def test_ranks_are_close_to_exact_normal_scores_whatever_the_skew():
    values = np.random.default_rng(0).lognormal(0, [0.2, 1.0], (1000, 2))
    exact = stats.norm.ppf((stats.rankdata(values, axis=0) - 0.5) / 1000).clip(-2.2, 2.2)
    np.testing.assert_allclose(fit_step(RankNormal, values, kinds=["expression"])(values), exact, atol=0.12)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_increase_continuously_through_tied_values(seed):
    values = np.random.default_rng(seed).poisson(0.7, (80, 1)).astype(float)
    steps = np.diff(fit_step(RankNormal, values, kinds=["expression"])(np.linspace(-1, 9, 1001)[:, None])[:, 0])
    assert steps.min() >= 0
    assert 0 < steps.max() < 0.03


def test_ranks_ignore_missing_values_and_keep_them_missing():
    values = np.c_[np.random.default_rng(0).standard_normal(60), np.ones(60), np.full(60, np.nan)]
    with_missing = np.r_[values, np.full((30, 3), np.nan)]
    ranks = fit_step(RankNormal, with_missing, kinds=["expression"])
    np.testing.assert_array_equal(ranks(values), fit_step(RankNormal, values, kinds=["expression"])(values))
    assert np.isnan(ranks(with_missing)[60:]).all()
    np.testing.assert_allclose(ranks(np.array([[0, 7, 7]]))[0, 1:], 0, atol=1e-6)


@pytest.mark.parametrize("count", [100, 1600], ids=["exact", "randomised"])
def test_components_agree_with_scikit_learn(count):
    values = simulate_three_factors(count + 50)
    train, new = values[:count], values[count:]
    reference = PCA(3, svd_solver="full").fit(train)
    expected = reference.transform(new) * np.sqrt(2 / reference.transform(train).var(0).sum())
    np.testing.assert_allclose(abs(fit_components(train)(new)), abs(expected), atol=2e-3)


def test_flattened_components_share_the_variance_equally():
    values = simulate_three_factors(100)
    np.testing.assert_allclose(fit_components(values, flatten=1)(values).var(0), 2 / 3, rtol=1e-3)


def test_observed_features_compensate_for_a_missing_third():
    values = simulate_three_factors(100, features=3000)
    project, incomplete = fit_components(values), values.copy()
    incomplete[:, ::3] = np.nan
    np.testing.assert_allclose(project(incomplete), project(values), atol=0.15)


def test_patients_who_lack_the_block_are_average_and_change_nothing():
    values = simulate_three_factors(100)
    with_missing = np.r_[values, np.full((40, 300), np.nan)]
    scores = fit_components(with_missing)(with_missing)
    assert not scores[100:].any()
    np.testing.assert_allclose(abs(scores[:100]), abs(fit_components(values)(values)), atol=1e-3)


@pytest.mark.parametrize("value", [7.3, np.nan])
def test_a_block_that_does_not_vary_gives_zeros(value):
    assert not fit_components(np.full((20, 400), value))(simulate_three_factors(5, 400)).any()
