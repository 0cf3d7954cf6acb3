"""Uno's C: the C-index up to the horizon, with inverse probability of censoring weights."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.risk import RiskPredictions


def _compute_score(predictions: RiskPredictions) -> float:
    from survsweep.stats.accuracy import compute_uno_c

    if not len(days := predictions.scoring_days):
        return float("nan")
    return compute_uno_c(predictions.outcome, predictions.risk, predictions.censoring, days[-1])


METRIC = Metric("risk", "Uno's C", "maximize", _compute_score, order=20)
