"""Finds rows of a matrix that are near-identical, relative to the distances between distinct rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MIN_ROWS, MIN_FEATURES = 10, 20
"""With fewer, a copy can't be told from a neighbour."""
MAX_DISTANCE_RATIO = 0.6
_FEATURE_COUNT = 1000
_NEAR_RANK, _FAR_RANK = 10, 30
_MIN_SCALE_FRACTION = 0.3
_PARTITION_SIZE, _TREE_COUNT = 2048, 4


class Matches(NamedTuple):
    """Pairs of near-identical rows, with the evidence for each pair."""

    pairs: np.ndarray
    """Pairs x 2 row indices."""
    ratios: np.ndarray
    """Each pair's distance, over the smaller of its two rows' distances to their tenth neighbour."""
    chance_counts: np.ndarray
    """How many pairs of distinct rows are expected to have so low a ratio, given the intrinsic dimension."""


def sample_features(values: np.ndarray, by_variance: bool = True) -> np.ndarray:
    """Patients x at most 1,000 varying features, centred on their means, with 0 for NaN.

    They are the most variable of 4,000 evenly spaced columns, or evenly spaced among those if not `by_variance`.
    """
    sampled = values[:, :: -(-values.shape[1] // (4 * _FEATURE_COUNT))]
    is_known = ~np.isnan(sampled)
    counts = np.maximum(is_known.sum(0), 1)
    means = sampled.sum(0, np.float64, where=is_known) / counts
    centered = np.where(is_known, sampled - means.astype(np.float32), np.float32(0))
    variances = np.einsum("ij,ij->j", centered, centered) / counts
    columns = np.flatnonzero(variances > 1e-10 * means**2)
    if by_variance:
        return centered[:, columns[np.argsort(-variances[columns], kind="stable")[:_FEATURE_COUNT]]]
    return centered[:, columns[:: max(1, -(-len(columns) // _FEATURE_COUNT))]]


def find_matching_rows(centered: np.ndarray, allow_large_sets: bool = True) -> Matches:
    """The near-identical rows of `centered`, a result of `sample_features`. A pair may be listed more than once.

    The distance is sqrt(1 - correlation) of standardised features. A pair matches if its ratio is below
    `MAX_DISTANCE_RATIO` and its chance count is below 1. With `allow_large_sets`, more than ten copies of one profile
    match too. To match two cohorts, stack their common features.
    """
    results = [Matches(np.empty((0, 2), int), np.empty(0), np.empty(0))]
    if len(centered) < MIN_ROWS or centered.shape[1] < MIN_FEATURES:
        return results[0]
    profiles = centered / np.maximum(centered.std(0), np.finfo(np.float32).tiny)
    profiles -= profiles.mean(1, keepdims=True)
    norms = np.linalg.norm(profiles, axis=1)
    # Absent and mean-imputed rows are all near the origin, and have no direction to compare.
    rows = np.flatnonzero(norms > 0.1 * np.sqrt(np.mean(norms**2)))
    if len(rows) < MIN_ROWS:
        return results[0]
    profiles[rows] /= norms[rows, None]
    rng = np.random.default_rng(0)
    for _ in range(_TREE_COUNT if len(rows) > _PARTITION_SIZE else 1):
        for part in _partition_rows(profiles, rows, rng):
            matches = _match_partition(profiles[part], allow_large_sets)
            results.append(matches._replace(pairs=part[matches.pairs]))
    return Matches(*map(np.concatenate, zip(*results, strict=True)))


def _partition_rows(profiles: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The leaves of a random projection tree. Close rows seldom separate, so not all pairs need comparing."""
    if len(rows) <= _PARTITION_SIZE:
        yield rows
        return
    order = np.argsort(profiles[rows] @ rng.standard_normal(profiles.shape[1], np.float32))
    for half in np.array_split(rows[order], 2):
        yield from _partition_rows(profiles, half, rng)


def _match_partition(profiles: np.ndarray, allow_large_sets: bool) -> Matches:
    row_count = len(profiles)
    distances = np.sqrt(np.maximum(1 - profiles @ profiles.T, 1e-6))  # The floor is float32's rounding error.
    near_rank, far_rank = min(_NEAR_RANK, row_count // 2), min(_FAR_RANK, row_count - 1)
    near, far = np.sort(distances, axis=1)[:, [near_rank, far_rank]].T
    # In d dimensions, the number of neighbours within a radius r grows as r^d.
    dimension = np.log(far_rank / near_rank) / max(float(np.median(np.log(far / near))), 1e-3)
    limit = min(MAX_DISTANCE_RATIO, (row_count * near_rank) ** (-1 / dimension))
    scales = np.maximum(near, _MIN_SCALE_FRACTION * np.median(near)) if allow_large_sets else near
    ratios = distances / np.minimum(scales, scales[:, None])
    is_match = np.triu(ratios < limit, 1)
    return Matches(np.argwhere(is_match), ratios[is_match], row_count * near_rank * ratios[is_match] ** dimension)
