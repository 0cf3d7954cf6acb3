"""Scores a trial on the inner folds, and reports its checkpoints to the pruner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import optuna
import torch

from survsweep.core.cohort import RISK
from survsweep.core.errors import FitError
from survsweep.core.executor import FitMonitor, FoldState, PipelineExecutor
from survsweep.core.metrics import FEATURE_COUNT
from survsweep.core.model_spec import ParameterValues
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import FitContext, Step
from survsweep.evaluation.task import ScoringInputs, Task
from survsweep.search.pruning import PREVIEW
from survsweep.search.selection import RISKS, encode_risks
from survsweep.search.stages import Stage

_CURVE_POINT_COUNT = 20


@dataclass(frozen=True)
class CrossValidationObjective:
    """Calling it with a trial returns the mean of each of the stage's objectives over the executor's folds."""

    stage: Stage
    create_plans: Callable[[ParameterValues], list[StepPlan]]
    executor: PipelineExecutor
    task: Task
    seed: int
    prune: bool

    def __call__(self, trial: optuna.Trial) -> list[float]:
        plans, varied_names = self.create_plans(trial.params), [step.name for step in self.stage.varied_steps]
        if self.stage.is_step_loss:
            plans = plans[: [plan.name for plan in plans].index(self.stage.name) + 1]
        # With stacked folds, all the work is done by the first checkpoint.
        can_report = len(self.stage.objectives) == 1  # Optuna has no pruning for several objectives
        can_prune = self.prune and can_report and not any(map(self.executor.is_stacked, plans))
        curves: dict[str, list[list[float]]] = {}

        def report_checkpoint(checkpoint: int, value: float) -> None:
            if can_report and math.isfinite(value):
                trial.report(value, checkpoint)
                if can_prune and checkpoint < self.executor.fold_count and trial.should_prune():
                    raise optuna.TrialPruned

        def record_curves(plan: StepPlan, step: Step, context: FitContext, state: FoldState) -> None:
            prefix = f"{plan.name}." if len(varied_names) > 1 else ""
            if plan.name in varied_names:
                curves.update({prefix + name: _subsample_curve(curve) for name, curve in context.curves.items()})

        on_preview = (lambda state: report_checkpoint(PREVIEW, self._score_state(state)[0])) if can_prune else None
        monitor = FitMonitor(record_curves, varied_names[-1] if varied_names else None, on_preview)
        scores: list[list[float]] = []
        risks = []
        try:
            for fold in range(self.executor.fold_count):
                state = self.executor.fit_fold(plans, fold, None if fold else monitor)
                fold_scores = self._score_state(state)
                if not self.stage.is_step_loss and state.held_out and RISK in state.held_out.blocks:
                    risks.append(state.held_out.blocks[RISK].values[:, 0].numpy())
                if not any(map(math.isnan, fold_scores)):  # a fold without a comparable pair has no score in any trial
                    scores.append(fold_scores)
                    report_checkpoint(fold + 1, fmean(row[0] for row in scores))
        finally:
            trial.set_user_attr("curves", curves)
        means = [fmean(column) for column in zip(*scores, strict=True)]
        if not means or not all(map(math.isfinite, means)):
            raise FitError(f"The inner folds gave no finite {' and '.join(self.stage.objectives)}.")
        if risks:
            trial.set_user_attr(RISKS, encode_risks(np.concatenate(risks)))
        return means

    def _score_state(self, state: FoldState) -> list[float]:
        if self.stage.is_step_loss:
            return [state.validation_loss]
        assert state.last_step and state.held_out and state.held_out_outcome
        trained = ScoringInputs(state.last_step, state.train, state.held_out, state.held_out_outcome, self.seed)
        return [
            _count_used_features(state) if name == FEATURE_COUNT else self.task.score(name, trained)
            for name in self.stage.objectives
        ]


def _count_used_features(state: FoldState) -> int:
    """The number of omics features in which some probed patient's risk has a gradient."""
    assert state.probe
    leaves, output = [block.values for block in state.probe.inputs.omics.values()], state.probe.outputs
    if output is None:
        return sum(leaf.shape[1] for leaf in leaves)
    if not (risk := output.blocks[RISK].values).requires_grad:
        return 0
    gradients = torch.autograd.grad(risk.sum(), leaves, retain_graph=True, materialize_grads=True)
    return sum(int(gradient.nan_to_num().any(0).sum()) for gradient in gradients)


def _subsample_curve(curve: Sequence[float]) -> list[list[float]]:
    epochs = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINT_COUNT).round().astype(int)).tolist()
    return [[epoch, float(f"{curve[epoch]:.5g}")] for epoch in epochs]
