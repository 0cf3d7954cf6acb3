from itertools import permutations

import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist, pdist

from survsweep.stats.distances import (
    compute_energy_distance,
    compute_variance_share,
    compute_wasserstein,
    compute_wasserstein_by_gene,
)
from survsweep.stats.signed_rank import compute_signed_rank_p_value


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_wasserstein_is_the_cheapest_matching_for_each_gene(rng):
    real, generated = rng.normal(size=(2, 5, 3))
    min_cost = min(((real - generated[list(order)]) ** 2).mean() for order in permutations(range(5)))
    assert compute_wasserstein(real, generated) == pytest.approx(min_cost**0.5)


@pytest.mark.parametrize("sizes", [(7, 7), (7, 8), (3, 20), (1, 2)])
def test_wasserstein_by_gene_agrees_with_pot(rng, sizes):
    first, second = (rng.normal(size=(size, 4)).round(1) for size in sizes)
    np.testing.assert_allclose(compute_wasserstein_by_gene(first, second) ** 2, ot.wasserstein_1d(first, second, p=2))


def test_energy_distance_is_its_definition(rng):
    real, generated = rng.normal(size=(9, 4)), rng.normal(1, 2, size=(30, 4))
    expected = (2 * cdist(real, generated).mean() - pdist(real).mean() - pdist(generated).mean()) / 2
    assert compute_energy_distance(real, generated) == pytest.approx(expected)


def test_energy_distance_is_unbiased_for_tiny_and_for_large_samples(rng):
    tiny = [compute_energy_distance(rng.normal(size=(3, 10)), rng.normal(size=(20, 10))) for _ in range(2000)]
    assert np.mean(tiny) == pytest.approx(0, abs=0.006)
    assert compute_energy_distance(rng.normal(size=(3000, 10)), rng.normal(size=(500, 10))) == pytest.approx(
        0, abs=0.01
    )


def test_collapse_fools_wasserstein_but_not_energy_distance(rng):
    real, alike, collapsed = rng.normal(size=(20, 100)), rng.normal(size=(128, 100)), np.zeros((128, 100))
    assert compute_wasserstein(real, collapsed) < compute_wasserstein(real, alike)
    assert compute_energy_distance(real, collapsed) > 0.5 > 0.02 > compute_energy_distance(real, alike)
    assert compute_variance_share(real, real / 2) == pytest.approx(0.25)


def test_signed_rank_p_values_are_exact():
    scores = np.arange(1.0, 9)
    assert compute_signed_rank_p_value(scores, 2 * scores) == pytest.approx(2 / 2**8)
    assert compute_signed_rank_p_value(scores * np.where(scores == 1, -1, 1), 0 * scores) == pytest.approx(4 / 2**8)
    assert compute_signed_rank_p_value(scores, scores) == 1
