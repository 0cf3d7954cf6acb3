"""Maps an earlier search's trials, or a config's hyperparameters, into a stage's search space."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from survsweep.core.model_spec import ModelSpec, ParameterValues, resolve_parameters
from survsweep.search.space import Dimension, build_point, get_point_key
from survsweep.search.stages import Stage
from survsweep.search.steps import ResolvedStepSpec


@dataclass(frozen=True)
class WarmStart:
    """What an earlier search found. The caller must ensure that it has not seen this search's test patients."""

    model: ModelSpec
    points: Sequence[ParameterValues] = ()
    """Hyperparameters of `model` to evaluate first."""
    trials: Mapping[str, tuple[ParameterValues, Sequence[FrozenTrial]]] = field(default_factory=dict)
    """By stage name, the earlier stages' best values and the trials. They must come from the same folds and seed."""


@dataclass(frozen=True)
class StageStart:
    """A warm start for one stage."""

    points: Sequence[ParameterValues] = ()
    trials: Sequence[FrozenTrial] = ()
    is_unchanged: bool = False
    """Whether the stage has the earlier one's space, so that `trials` count towards its budget."""


def adapt_warm_start(
    warm_start: WarmStart,
    stage: Stage,
    frozen_params: ParameterValues,
    old_steps: Sequence[ResolvedStepSpec],
    new_steps: Sequence[ResolvedStepSpec],
) -> StageStart:
    """Return the points clipped to the stage's space, and the earlier trials that the stage would repeat exactly."""
    if stage.is_step_loss:
        old_steps, new_steps = (_cut_after(steps, stage.name) for steps in (old_steps, new_steps))
    dimensions = stage.dimensions
    old_frozen, old_trials = warm_start.trials.get(stage.name, ({}, ()))
    reused = {}
    for trial in old_trials:
        point = _project_point(old_steps, old_frozen | trial.params, dimensions)
        old_plans = [step.create_plan(old_frozen | trial.params) for step in old_steps]
        if trial.state != TrialState.FAIL and old_plans == [s.create_plan(frozen_params | point) for s in new_steps]:
            reused[get_point_key(point)] = adapted = copy(trial)
            adapted.params, adapted.system_attrs = point, {}
            adapted.distributions = {d.name: d.distribution for d in dimensions if d.name in point}
    varied_names = {step.name for step in stage.varied_steps}
    old_dimensions = [dimension for step in old_steps if step.name in varied_names for dimension in step.dimensions]
    is_unchanged = bool(reused) and old_dimensions == dimensions
    if is_unchanged:
        reused |= {get_point_key(trial.params): trial for trial in old_trials if trial.state == TrialState.FAIL}
    points = [_project_point(old_steps, values, dimensions) for values in warm_start.points]
    return StageStart(points, sorted(reused.values(), key=lambda trial: trial.number), is_unchanged)


def _cut_after(steps: Sequence[ResolvedStepSpec], name: str) -> Sequence[ResolvedStepSpec]:
    names = [step.name for step in steps]
    return steps[: names.index(name) + 1] if name in names else steps


def _project_point(
    steps: Sequence[ResolvedStepSpec], values: ParameterValues, dimensions: Sequence[Dimension]
) -> ParameterValues:
    """The point of `dimensions` that is nearest to `steps` with `values`, fixed hyperparameters included."""
    known: dict[str, Any] = {
        f"{step.name}.{key}": value
        for step in steps
        for key, value in resolve_parameters(step.params, step.name, values).items()
    }
    return build_point(dimensions, lambda d: d.clip_value(known[d.name]) if d.name in known else d.default)
