"""The Brier score of the survival curves, averaged from day 0 to the horizon."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.risk import RiskPredictions

_GRID_SIZE = 100


def _compute_score(predictions: RiskPredictions) -> float:
    import numpy as np

    from survsweep.stats.accuracy import compute_integrated_brier

    if not len(days := predictions.scoring_days):
        return float("nan")
    grid = np.linspace(0, days[-1], _GRID_SIZE)
    return compute_integrated_brier(
        predictions.outcome, predictions.predict_survival(grid), predictions.censoring, grid
    )


METRIC = Metric("risk", "integrated Brier score", "minimize", _compute_score, order=40)
