"""Successive halving over a trial's checkpoints: early in its first fit, then after each fold."""

from bisect import bisect_left, insort
from collections import defaultdict

from optuna import Study
from optuna.pruners import BasePruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

PREVIEW = 0
"""The checkpoint part of the way through the first fold's fit. Checkpoint k comes after k folds."""
IS_STEP_LOSS = "is_step_loss"
"""The study's user attribute that is true if its objective is a step's validation loss, and not a task's metric."""


class FoldPruner(BasePruner):
    """Prunes a trial that ranks low among the finished trials that reached the same checkpoint.

    Optuna's percentile pruners compare a trial's best checkpoint with the others' current one, which misjudges trials
    where folds differ in difficulty. A step's loss ranks trials almost alike on every fold, so it is pruned harder than
    a task's noisy metric. An instance serves one study.

    Args:
        metric_share: The share of trials that pass a checkpoint, by a task's metric.
        preview_loss_share: The share that pass the preview, by a step's loss.
        loss_share: The share that pass each fold, by a step's loss.
    """

    def __init__(self, metric_share: float = 0.5, preview_loss_share: float = 0.2, loss_share: float = 0.1) -> None:
        self._metric_share, self._preview_loss_share, self._loss_share = metric_share, preview_loss_share, loss_share
        self._values: dict[int, list[float]] = defaultdict(list)
        self._recorded_numbers: set[int] = set()

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        """Return whether `trial` ranks below the share of trials that pass its last checkpoint."""
        if (checkpoint := trial.last_step) is None:
            return False
        sign = 1 if study.direction == StudyDirection.MINIMIZE else -1
        for other in study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED)):
            if other.number not in self._recorded_numbers:
                self._recorded_numbers.add(other.number)
                for step, value in other.intermediate_values.items():
                    insort(self._values[step], sign * value)
        others, is_loss = self._values[checkpoint], study.user_attrs.get(IS_STEP_LOSS, False)
        if len(others) < (1 if is_loss else 3):
            return False
        loss_share = self._preview_loss_share if checkpoint == PREVIEW else self._loss_share
        rank = bisect_left(others, sign * trial.intermediate_values[checkpoint])
        return rank > (loss_share if is_loss else self._metric_share) * len(others)
