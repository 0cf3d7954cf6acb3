"""Harrell's C-index in O(n log^2 n) time."""

import numpy as np

from survsweep.core.cohort import Outcome


def count_concordant_pairs(outcome: Outcome, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the concordant and comparable pairs of each event.

    An event is comparable with each patient of its stratum who has a later time, or is censored at the same time.

    Args:
        outcome: The patients' times and events.
        risk: Shape (patients,). Higher means an earlier event. A tie counts as half a concordant pair.

    Returns:
        The concordant and the comparable counts, each of shape (events,).
    """
    if outcome.strata is None:
        return _count_pairs(outcome, risk)
    concordant, comparable = np.zeros(len(outcome)), np.zeros(len(outcome), int)
    for rows in outcome.split_strata():
        event_rows = rows[outcome.event[rows]]
        concordant[event_rows], comparable[event_rows] = _count_pairs(outcome.take(rows), risk[rows])
    return concordant[outcome.event], comparable[outcome.event]


def _count_pairs(outcome: Outcome, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rank = np.unique(risk, return_inverse=True)[1]
    time_key = 2 * np.unique(outcome.time, return_inverse=True)[1] + ~outcome.event
    descending_order = np.argsort(-time_key)
    comparable_counts = np.searchsorted(-time_key[descending_order], -time_key[outcome.event])
    event_rank, patient_count = rank[outcome.event], len(risk)
    concordant = np.zeros(len(event_rank))
    # The patients comparable with an event are a prefix of the order. As in a Fenwick tree, a prefix is at most
    # one aligned run of each power of two, and a run sorted by risk is counted by bisection.
    for level in range(patient_count.bit_length()):
        runs = np.sort((np.arange(patient_count) >> level) * patient_count + rank[descending_order])
        run = (comparable_counts >> level) - 1
        query = run * patient_count + event_rank
        lower = (np.searchsorted(runs, query) + np.searchsorted(runs, query, "right")) / 2 - (run << level)
        concordant += np.where(run % 2 == 0, lower, 0)
    return concordant, comparable_counts


def compute_c_index(outcome: Outcome, risk: np.ndarray) -> float:
    """Return the fraction of comparable pairs whose higher `risk` has the earlier event, or NaN without any."""
    concordant, comparable = count_concordant_pairs(outcome, risk)
    return float(concordant.sum() / comparable.sum()) if comparable.any() else float("nan")
