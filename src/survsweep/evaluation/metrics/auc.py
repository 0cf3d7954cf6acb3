"""The cumulative/dynamic AUC, averaged over the scoring days."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.risk import RiskPredictions


def _compute_score(predictions: RiskPredictions) -> float:
    from survsweep.stats.accuracy import compute_mean_auc

    return compute_mean_auc(predictions.outcome, predictions.risk, predictions.censoring, predictions.scoring_days)


METRIC = Metric("risk", "time-dependent AUC", "maximize", _compute_score, order=30)
