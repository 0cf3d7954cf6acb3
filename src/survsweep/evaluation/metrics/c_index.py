"""Harrell's C-index: the fraction of comparable pairs that the risks order correctly."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.risk import RiskPredictions


def _compute_score(predictions: RiskPredictions) -> float:
    from survsweep.stats.concordance import compute_c_index

    return compute_c_index(predictions.outcome, predictions.risk)


METRIC = Metric("risk", "C-index", "maximize", _compute_score, order=10)
