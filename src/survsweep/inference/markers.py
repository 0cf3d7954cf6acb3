"""The SurvODE paper's ranking of genes, or pairs of genes, by how far they are from their long-lived state."""

import math

import numpy as np
import pandas as pd

from survsweep.core.errors import InputError
from survsweep.inference.generation import GenerativeModel

BINS = 20
TOP = 5
MIN_BINS_FOR_MARKER = 2
SMALL_DISTANCE = 0.1  # standard deviations
MAX_GENES_FOR_PAIRS = 500
_SAMPLE_COUNTS = {"genes": 4096, "pairs": 512}
_DIRECTION_COUNT = 8


def rank_markers(
    model: GenerativeModel, *, pairs: bool = False, until: float | None = None, seed: int = 0
) -> pd.DataFrame:
    """Return one row per gene, or per pair of genes if `pairs`, by descending rank.

    The days up to `until` are cut into equal bins, and each bin's generated patients are compared with the last
    bin's. `top_bins` counts the bins in which a gene is among the farthest, and `distance` is its mean
    Wasserstein distance in standard deviations. `change` is the last bin's mean z-score minus the first's.
    """
    names, until = model.genes.names, model.generator.longest_days if until is None else until
    if until is not None and not (math.isfinite(until) and until > 0):
        raise InputError(f"--until must be above 0 days, not {until:g}.")
    if pairs and not 2 <= len(names) <= MAX_GENES_FOR_PAIRS:
        raise InputError(f"Pairs need 2 to {MAX_GENES_FOR_PAIRS} genes, and this model has {len(names)}.")
    count, midpoints = _SAMPLE_COUNTS["pairs" if pairs else "genes"], (np.arange(BINS) + 0.5) / BINS * (until or 0)
    # Bins x genes x patients. One seed for all bins, so that sampling noise cancels.
    generated = np.stack([model.generator.generate(days, count, seed).numpy().T for days in midpoints.tolist()])
    if (generated == generated[-1]).all():
        raise InputError("This model ignores survival time, so it has no markers. Use one such as survode.")

    if pairs:
        first, second = np.triu_indices(len(names), 1)
        table = pd.DataFrame({"gene": names[first], "partner": names[second]})
        distances = _compute_pair_distances(generated)
    else:
        table, distances = pd.DataFrame({"gene": names}), np.sqrt(_compute_squared_distances_to_last(generated))
    farthest = np.argsort(-distances, axis=1, kind="stable")[:, :TOP]
    table["top_bins"] = np.bincount(farthest.ravel(), minlength=len(table))
    table["is_marker"] = table["top_bins"] >= MIN_BINS_FOR_MARKER
    table["distance"] = distances.mean(0)
    if not pairs:
        table["change"] = generated[-1].mean(-1) - generated[0].mean(-1)
    table = table.sort_values(["top_bins", "distance"], ascending=False, ignore_index=True)
    return table.assign(rank=table.index + 1)


def _compute_squared_distances_to_last(generated: np.ndarray) -> np.ndarray:
    """In one dimension, optimal transport between samples of equal size pairs them in sorted order."""
    ordered = np.sort(generated, -1)
    differences = ordered[:-1] - ordered[-1]
    return np.einsum("...p,...p->...", differences, differences) / generated.shape[-1]


def _compute_pair_distances(generated: np.ndarray) -> np.ndarray:
    """The sliced Wasserstein distance in each pair's plane. The exact one would take minutes for 100 genes."""
    angles = np.arange(_DIRECTION_COUNT, dtype=np.float32) * np.float32(np.pi / _DIRECTION_COUNT)
    squares = [
        sum(
            _compute_squared_distances_to_last(
                np.cos(angle) * generated[:, [gene]] + np.sin(angle) * generated[:, gene + 1 :]
            )
            for angle in angles
        )
        for gene in range(generated.shape[1] - 1)
    ]
    return np.sqrt(np.hstack(squares) / _DIRECTION_COUNT)
