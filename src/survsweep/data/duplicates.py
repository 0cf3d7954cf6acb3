"""Finds patients who were entered more than once, under different IDs."""

import numpy as np

from survsweep.core.cohort import Block, Cohort, Outcome
from survsweep.data.clinical.vital_records import TOLERANCE_DAYS
from survsweep.data.omics.row_scans import find_measured_rows, find_varying_rows
from survsweep.stats.matching import MIN_FEATURES, find_matching_rows, sample_features

_MAX_DISCRETE_LEVELS = 10
_MIN_ALTERATIONS = 10
_COPY_RATIO = 0.2
_MAX_CHANCE_COUNT = 1e-3


def find_duplicates(cohort: Cohort[np.ndarray]) -> dict[int, int]:
    """Map each duplicate row index of `cohort` to the index to retain: the first with the most blocks."""
    pairs = [_match_block(b, cohort.outcome) for b in cohort.omics.values() if b.values.shape[1] >= MIN_FEATURES]
    first, second = np.concatenate([np.empty((0, 2), int), *pairs]).T
    if not len(first):
        return {}
    # Imported only here, since SciPy's graph routines add to the start-up time of `inspect`.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(cohort), len(cohort)))
    components = connected_components(graph, directed=False)[1]
    block_counts = np.sum([find_measured_rows(block.values) for block in cohort.omics.values()], axis=0)
    order = np.argsort(-block_counts, kind="stable")
    retained = order[np.unique(components[order], return_index=True)[1]][components]
    return {int(row): int(retained[row]) for row in np.flatnonzero(retained != np.arange(len(cohort)))}


def _match_block(block: Block[np.ndarray], outcome: Outcome) -> np.ndarray:
    """Pairs x 2 row indices. The less a profile identifies a patient, the more the outcomes must agree."""
    sample = block.values[:: 1 + len(block.values) // 200, :: 1 + block.values.shape[1] // 1000]
    is_continuous = block.kind != "cnv" and len(np.unique(sample)) > _MAX_DISCRETE_LEVELS
    centered = sample_features(block.values, by_variance=is_continuous)
    if is_continuous:
        is_informative = find_varying_rows(block.values)
    else:  # Distinct patients share flat copy-number profiles, and those with only a few mutations.
        is_informative = np.count_nonzero(centered != np.median(centered, axis=0), axis=1) >= _MIN_ALTERATIONS
    rows = np.flatnonzero(is_informative)
    matches = find_matching_rows(centered[rows], allow_large_sets=is_continuous)
    pairs = rows[matches.pairs]
    times, events = outcome.time[pairs], outcome.event[pairs]
    time_gaps, same_event = np.ptp(times, axis=1), events[:, 0] == events[:, 1]
    is_copy = (matches.ratios < _COPY_RATIO) & (matches.chance_counts < _MAX_CHANCE_COUNT)
    if not is_continuous:
        # A time of 0 is a common placeholder, so it is no evidence of identity.
        return pairs[is_copy & same_event & (time_gaps == 0) & (times[:, 0] > 0)]
    # The fraction of the other patients whose time is as close to the first's as the second's is.
    sorted_times = np.sort(outcome.time)
    earliest, latest = times[:, 0] - time_gaps, times[:, 0] + time_gaps
    close_counts = sorted_times.searchsorted(latest, "right") - sorted_times.searchsorted(earliest)
    is_unlikely = matches.chance_counts * np.maximum(close_counts - 1, 1) / len(outcome) < _MAX_CHANCE_COUNT
    return pairs[is_copy | (same_event & (time_gaps <= TOLERANCE_DAYS) & is_unlikely)]
