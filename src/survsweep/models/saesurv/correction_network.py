"""Small Cox networks that correct an earlier risk, trained as one stack."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from survsweep.core.cohort import Outcome
from survsweep.core.step import FitContext
from survsweep.models.saesurv.risk_network import RiskNetwork
from survsweep.models.training.params import RiskNetParams


class CorrectionNetwork(RiskNetwork):
    """A stack with one member for each fold, which trains on the other folds and stops early on that fold.

    Args:
        values: Patients x features, in float32. The first feature is the log hazard ratio to correct.
        outcome: The patients' outcome.
        folds: Each patient's fold index, from 0.
        params: The architecture and training hyperparameters; `stopping_share` is ignored.
        context: The seed and precision.
    """

    def __init__(
        self,
        values: Tensor,
        outcome: Outcome,
        folds: np.ndarray,
        params: RiskNetParams,
        context: FitContext | None = None,
    ) -> None:
        self.folds, member_count = folds, folds.max() + 1
        super().__init__([values] * member_count, [outcome] * member_count, params, context, has_offset=True)

    def _split_validation_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_held_out = self.folds == rows[0] // len(rows)
        return rows[~is_held_out], rows[is_held_out]

    def get_penalised_parameters(self) -> Iterable[Tensor]:
        return self.weights
