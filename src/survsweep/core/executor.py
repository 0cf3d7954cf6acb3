"""The one loop that fits pipelines: for trials and refits, on one training set or on all folds at once."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError
from survsweep.core.pipeline import Pipeline, StepPlan
from survsweep.core.seeds import derive_seed
from survsweep.core.step import FitContext, Patients, Step, concatenate_patients, enable_gradients

_PROBED_PATIENT_COUNT = 32


@dataclass(frozen=True)
class GradientProbe:
    """A few training patients whose omics values are tracked by autograd through the steps."""

    inputs: Patients
    outputs: Patients | None
    """None after a step that is not differentiable."""

    def apply_step(self, step: Step) -> GradientProbe:
        """Return the probe after `step`."""
        with enable_gradients():
            return replace(self, outputs=self.outputs and step.transform(self.outputs))
        return replace(self, outputs=None)


@dataclass(frozen=True)
class FoldState:
    """A fold after some steps of a pipeline."""

    train: Patients
    held_out: Patients | None = None
    """Without an outcome, which is kept apart so that no `transform` can read it."""
    held_out_outcome: Outcome | None = None
    last_step: Step | None = None
    """None after a step with a stage objective, whose weights would fill the cache."""
    validation_loss: float = math.nan
    probe: GradientProbe | None = None

    @classmethod
    def from_patients(cls, train: Patients, held_out: Patients | None) -> FoldState:
        """Return the state before any step, with the outcome of `held_out` stored separately."""
        return cls(train) if held_out is None else cls(train, held_out.drop_outcome(), held_out.known_outcome)

    def track_gradients(self) -> FoldState:
        """Return the state with a `probe` of the first training patients."""
        patients = self.train.take(np.arange(min(len(self.train), _PROBED_PATIENT_COUNT))).drop_outcome()
        for block in patients.omics.values():
            block.values.requires_grad_()
        return replace(self, probe=GradientProbe(patients, patients))

    @property
    def byte_count(self) -> int:
        fields = list(vars(self.last_step).values()) if self.last_step else []
        values = [block.values for side in (self.train, self.held_out) if side for block in side.blocks.values()]
        return 2**20 + _count_bytes([*values, *fields])


@dataclass(frozen=True)
class FitMonitor:
    """Observes the fits of one fold."""

    on_step: Callable[[StepPlan, Step, FitContext, FoldState], None] | None = None
    """Called after each step that was fitted, and not for a step that was found in the cache."""
    watched_step: str | None = None
    """The name of a step that is always fitted, so that what is observed does not depend on the cache."""
    on_preview: Callable[[FoldState], None] | None = None
    """Receives the final state with the watched step partly trained. It may raise to stop the fit."""


class PipelineExecutor:
    """Fits plans on folds, and caches prefixes so that a trial fits only the steps that it varies.

    Args:
        folds: For each fold, a function that returns its state before any step.
        context: The base of each step's context. A step's seed derives from this seed and the step's name alone, so
            trials differ only by their hyperparameters and a config replays.
        varied_steps: The names of the steps whose hyperparameters vary. States before and after them are cached.
        stack_folds: Whether steps with `supports_stacking` are fitted on all folds in one call.
        cache_bytes: The capacity of the cache.
    """

    def __init__(
        self,
        folds: Sequence[Callable[[], FoldState]],
        context: FitContext,
        varied_steps: Collection[str] = (),
        stack_folds: bool = False,
        cache_bytes: int = 0,
    ) -> None:
        self.fold_count, self._folds, self._context = len(folds), folds, context
        self._varied_steps, self._stack_folds = varied_steps, stack_folds
        self._cache: LRUCache[tuple, FoldState] = LRUCache(cache_bytes, lambda state: state.byte_count)

    def is_stacked(self, plan: StepPlan) -> bool:
        """Return whether `plan` is fitted on all folds in one call."""
        return self._stack_folds and plan.step_type.supports_stacking

    def fit_fold(self, plans: Sequence[StepPlan], fold: int = 0, monitor: FitMonitor | None = None) -> FoldState:
        """Return the state of `fold` after all `plans`. Raises FitError, with `step_name` set, if a fit fails."""
        return self._fit_prefix(plans, len(plans), fold, monitor or FitMonitor())

    def _fit_prefix(self, plans: Sequence[StepPlan], length: int, fold: int, monitor: FitMonitor) -> FoldState:
        if length == 0:
            return self._folds[fold]()
        plan, key = plans[length - 1], tuple(repr(plan.params) for plan in plans[:length])
        if (key, fold) in self._cache and all(earlier.name != monitor.watched_step for earlier in plans[:length]):
            return self._cache[key, fold]

        folds = range(self.fold_count) if self.is_stacked(plan) else [fold]
        inputs = [self._fit_prefix(plans, length - 1, i, monitor if i == fold else FitMonitor()) for i in folds]
        context = replace(self._context, seed=derive_seed(self._context.seed, plan.name), block=plan.block, curves={})
        if monitor.on_preview and plan.name == monitor.watched_step:
            preview = partial(self._send_preview, monitor.on_preview, plans[length:], inputs[0])
            context = replace(context, preview=preview)
        try:
            steps = plan.step_type.fit_many(plan.params, [_get_training_set(plan, state) for state in inputs], context)
            outputs = list(map(_apply_step, steps, inputs, strict=True))
        except (torch.linalg.LinAlgError, np.linalg.LinAlgError, FloatingPointError) as error:
            raise FitError(f"The step {plan.name!r} failed numerically: {error}", plan.name) from error
        except FitError as error:
            error.step_name = plan.name
            raise

        if any(near.name in self._varied_steps or self.is_stacked(near) for near in plans[length - 1 : length + 1]):
            for fold_index, state in zip(folds, outputs, strict=True):
                if state.byte_count <= self._cache.maxsize:
                    self._cache[key, fold_index] = state
        index = folds.index(fold)
        if monitor.on_step:
            monitor.on_step(plan, steps[index], context, outputs[index])
        return outputs[index]

    def _send_preview(
        self, on_preview: Callable[[FoldState], None], later_plans: Sequence[StepPlan], state: FoldState, step: Step
    ) -> None:
        on_preview(PipelineExecutor([partial(_apply_step, step, state)], self._context).fit_fold(later_plans))


@dataclass
class PipelineFit:
    """A fitted pipeline, with what was recorded while fitting it."""

    pipeline: Pipeline
    train: Patients
    """The training patients as transformed by the last step."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    feature_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """The number of features in each block after each step."""

    def add_step(self, plan: StepPlan, step: Step, context: FitContext, state: FoldState) -> None:
        """Record a fitted step. This is a `FitMonitor.on_step` callback."""
        self.pipeline.steps[plan.name], self.train = step, state.train
        self.curves |= {f"{plan.name}.{name}": curve for name, curve in context.curves.items()}
        self.feature_counts[plan.name] = {name: len(block.features) for name, block in state.train.blocks.items()}


def fit_pipeline(
    plans: Sequence[StepPlan], train: Patients, context: FitContext, oracle: Patients | None = None
) -> PipelineFit:
    """Fit `plans` in order on `train`. `oracle` is appended to the training set of each plan with `sees_test`."""
    fit = PipelineFit(Pipeline({}), train)
    executor = PipelineExecutor([partial(FoldState.from_patients, train, oracle)], context)
    executor.fit_fold(plans, monitor=FitMonitor(fit.add_step))
    return fit


def _get_training_set(plan: StepPlan, state: FoldState) -> Patients:
    if not plan.sees_test or state.held_out is None:
        return state.train
    return concatenate_patients(state.train, replace(state.held_out, known_outcome=state.held_out_outcome))


def _apply_step(step: Step, state: FoldState) -> FoldState:
    train = step.transform_training(state.train)
    if state.held_out is None:
        return FoldState(train, last_step=step)
    held_out, probe = step.transform(state.held_out), state.probe and state.probe.apply_step(step)
    if not step.stage_objective:
        return FoldState(train, held_out, state.held_out_outcome, step, probe=probe)
    if not math.isfinite(loss := step.compute_validation_loss(state.held_out)):
        raise FitError(f"Training diverged: the {step.stage_objective} is {loss}.")
    return FoldState(train, held_out, state.held_out_outcome, validation_loss=loss, probe=probe)


def _count_bytes(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, torch.Tensor) else 0
