"""The mean absolute difference between predicted and observed survival on the median scoring day."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.risk import RiskPredictions

_GROUP_COUNT = 4


def _compute_score(predictions: RiskPredictions) -> float:
    from survsweep.stats.accuracy import compute_calibration

    if not len(days := predictions.scoring_days):
        return float("nan")
    day = days[len(days) // 2 - 1]
    return compute_calibration(predictions.outcome, predictions.predict_survival(day)[:, 0], day, _GROUP_COUNT).error


METRIC = Metric("risk", "calibration error", "minimize", _compute_score, order=50)
