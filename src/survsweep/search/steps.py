"""A model's steps resolved for one cohort: repeated for its blocks, and with their search dimensions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from survsweep.core.cohort import BlockKind
from survsweep.core.errors import InputError
from survsweep.core.model_spec import Choice, ModelSpec, ParameterValues, Range, resolve_parameters
from survsweep.core.pipeline import StepPlan
from survsweep.core.registry import find_step
from survsweep.core.spec import format_validation_error
from survsweep.core.step import Step
from survsweep.search.space import Dimension


@dataclass(frozen=True)
class ResolvedStepSpec:
    """One step of a model, for one block if the step has `each_block`."""

    name: str
    block: str
    step_type: type[Step]
    params: dict[str, Any]
    sees_test: bool

    @property
    def dimensions(self) -> list[Dimension]:
        searched = {key: value for key, value in self.params.items() if isinstance(value, Range | Choice)}
        return [
            Dimension(
                f"{self.name}.{key}",
                values,
                {f"{self.name}.{other}": allowed for other, allowed in values.when.items() if other in searched},
                isinstance(values, Range) and self._is_integer(key, values),
            )
            for key, values in searched.items()
            if all(other in searched or self.params[other] in allowed for other, allowed in values.when.items())
        ]

    def create_plan(self, values: ParameterValues) -> StepPlan:
        """Return the plan with `values`, and with the defaults of the other hyperparameters."""
        params = self.step_type.params_type(**resolve_parameters(self.params, self.name, values))
        return StepPlan(self.name, self.step_type, params, self.block, self.sees_test)

    def _is_integer(self, key: str, values: Range) -> bool:
        if values.integer is not None:
            return values.integer
        field = self.step_type.params_type.model_fields.get(key)
        if declared := _get_leaf_types(field and field.annotation) & {int, float}:
            return float not in declared
        return all(isinstance(value, int) for value in (values.default, values.low, values.high))


def resolve_steps(model: ModelSpec, block_kinds: Mapping[str, BlockKind]) -> list[ResolvedStepSpec]:
    """Return the steps of `model` in order, for a cohort whose blocks have these names and kinds."""
    return [
        ResolvedStepSpec(
            f"{name}.{block}" if block else name,
            block,
            find_step(step.step),
            step.params | step.for_block.get(block, {}),
            step.sees_test,
        )
        for name, step in model.steps.items()
        for block in ([b for b, kind in block_kinds.items() if kind in step.each_block] if step.each_block else [""])
    ]


def validate_steps(model_name: str, steps: Sequence[ResolvedStepSpec]) -> None:
    """Raise InputError for a default, a choice or an end of a range that its step's `params_type` rejects."""
    for step in steps:
        extremes: list[ParameterValues] = [{}]
        for index, (key, values) in enumerate(step.params.items()):
            if isinstance(values, Range | Choice):
                if unknown := set(values.when) - set(list(step.params)[:index]):
                    raise InputError(
                        f"{model_name}: {step.name}.{key} depends on {unknown.pop()!r}, which must come before it."
                    )
                ends = values.scalars if isinstance(values, Choice) else [values.low, values.high]
                extremes += [{f"{step.name}.{key}": value} for value in ends]
        for point in extremes:
            try:
                step.create_plan(point)
            except ValidationError as error:
                cause = format_validation_error(error, step.step_type.params_type, f"model.{step.name}")
                raise InputError(f"{model_name}: {cause}") from None


def _get_leaf_types(annotation: Any) -> set[type]:
    """The types in an annotation, through unions, `Annotated` and `Literal`."""
    if arguments := get_args(annotation):
        return set().union(*map(_get_leaf_types, arguments))
    return {annotation if isinstance(annotation, type) else type(annotation)}
