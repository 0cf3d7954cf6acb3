"""Distances between samples of shape (patients, genes), normalised by the number of genes. Lower is closer."""

import numpy as np

_MAX_PARTNERS = 1024  # for each patient, so that the cost is linear in patients


def compute_wasserstein(real: np.ndarray, generated: np.ndarray) -> float:
    """Return the exact 2-Wasserstein distance, with the squared Euclidean cost divided by the number of genes."""
    from ot import emd2

    cost = _compute_squared_distances(real, generated) / real.shape[1]
    return float(emd2([], [], cost, numItermax=10**8)) ** 0.5


def compute_energy_distance(real: np.ndarray, generated: np.ndarray) -> float:
    """Return (2 E|X - Y| - E|X - X'| - E|Y - Y'|) / sqrt(genes) (Szekely and Rizzo 2013).

    The estimate is unbiased, so it can be negative for samples of one distribution.
    """
    between = np.sqrt(_compute_squared_distances(real, generated)).mean()
    within_real, within_generated = map(_compute_mean_pairwise_distance, (real, generated))
    return float(2 * between - within_real - within_generated) / real.shape[1] ** 0.5


def compute_variance_share(real: np.ndarray, generated: np.ndarray) -> float:
    """Return the total variance of `generated` divided by that of `real`. The ideal is 1."""
    return float(generated.var(0, ddof=1).sum() / real.var(0, ddof=1).sum())


def compute_wasserstein_by_gene(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each column's 2-Wasserstein distance: the RMS difference between the two quantile functions."""
    n, m = len(first), len(second)
    # Both functions are steps. Their edges, in units of 1 / (n m), are integers.
    edges = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    differences = np.sort(first, 0)[edges[:-1] // m] - np.sort(second, 0)[edges[:-1] // n]
    return np.sqrt(np.diff(edges) / (n * m) @ differences**2)


def _compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first.astype(float), second.astype(float)
    squares = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
    return squares.clip(min=0, out=squares)


def _compute_mean_pairwise_distance(sample: np.ndarray) -> float:
    partners = sample[:: -(-len(sample) // _MAX_PARTNERS)]
    return np.sqrt(_compute_squared_distances(sample, partners)).sum() / (len(partners) * (len(sample) - 1))
