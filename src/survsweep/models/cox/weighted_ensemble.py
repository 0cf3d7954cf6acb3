"""A weighted sum of the risks of several trials' models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from survsweep.core.cohort import RISK
from survsweep.core.errors import FitError
from survsweep.core.executor import fit_pipeline
from survsweep.core.pipeline import Pipeline, StepPlan
from survsweep.core.step import FitContext, Params, Patients, Step, with_score
from survsweep.models.cox.baseline_hazard import BaselineHazard

STEP_NAME = "members"


class MemberFitError(FitError):
    """The member at `index` can't be fitted."""

    index = 0


class WeightedEnsembleParams(Params):
    """The members to fit, and one weight for each."""

    members: list[Any]
    """Each member's plans."""
    weights: list[float]


@dataclass(frozen=True)
class WeightedEnsemble(Step):
    """Runs each member's steps on the same input, and sums their risks with `weights`."""

    params_type = WeightedEnsembleParams

    members: list[dict[str, Step]]
    weights: list[float]

    @classmethod
    def fit(cls, params: WeightedEnsembleParams, train: Patients, context: FitContext) -> Self:
        members = []
        for index, plans in enumerate(params.members):
            try:
                fit = fit_pipeline(plans, train, context)
                # This rejects degenerate risks, which the sum could hide.
                BaselineHazard.fit(Params(), fit.train, context)
            except FitError as error:
                failure = MemberFitError(str(error))
                failure.index = index
                raise failure from error
            members.append(fit.pipeline.steps)
            if index == 0:
                context.curves.update(fit.curves)
        return cls(members, params.weights)

    def transform(self, patients: Patients) -> Patients:
        return self._sum_risks(patients, is_training=False)

    def transform_training(self, train: Patients) -> Patients:
        return self._sum_risks(train, is_training=True)

    def _sum_risks(self, patients: Patients, is_training: bool) -> Patients:
        total = torch.zeros(len(patients))
        for steps, weight in zip(self.members, self.weights, strict=True):
            output = patients
            for step in steps.values():
                output = step.transform_training(output) if is_training else step.transform(output)
            total = total + weight * output.blocks[RISK].values[:, 0]
        return with_score(output, RISK, total)


def combine_plans(members: Sequence[list[StepPlan]], weights: Sequence[float]) -> list[StepPlan]:
    """Return plans that fit the members' common leading steps once, and then a `WeightedEnsemble` of the rest."""
    if len(members) == 1:
        return members[0]
    shared_count = _count_common_prefix(members)
    params = WeightedEnsembleParams(members=[plans[shared_count:] for plans in members], weights=list(weights))
    return [*members[0][:shared_count], StepPlan(STEP_NAME, WeightedEnsemble, params)]


def map_members(pipeline: Pipeline, function: Callable[[Pipeline], Pipeline]) -> Pipeline:
    """Apply `function` to each member as a complete pipeline, or to `pipeline` itself if it has no members.

    Leading steps that are then equal in all members are shared again.
    """
    steps = list(pipeline.steps.items())
    if not isinstance(ensemble := pipeline.steps.get(STEP_NAME), WeightedEnsemble):
        return function(pipeline)
    index = list(pipeline.steps).index(STEP_NAME)
    members = [list(function(Pipeline(dict(steps[:index]) | member)).steps.items()) for member in ensemble.members]
    shared_count = min(index, _count_common_prefix(members))
    ensemble = WeightedEnsemble([dict(member[shared_count:]) for member in members], ensemble.weights)
    closing_steps = function(Pipeline(dict(steps[index + 1 :]))).steps
    return Pipeline(dict(members[0][:shared_count]) | {STEP_NAME: ensemble} | closing_steps)


def _count_common_prefix(sequences: Sequence[Sequence[object]]) -> int:
    columns = enumerate(zip(*sequences, strict=True))
    differing = (index for index, (first, *others) in columns if not all(_are_equal(first, other) for other in others))
    return next(differing, len(sequences[0]))


def _are_equal(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Tensor | np.ndarray):
        return first.shape == second.shape and bool((first == second).all())
    if is_dataclass(first):
        return all(_are_equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    if isinstance(first, dict):
        return _are_equal(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second, strict=True))
    return bool(first == second)
