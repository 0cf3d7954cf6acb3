"""A model as its YAML describes it: steps, their hyperparameters, and which of those to search."""

import json
from typing import Annotated, Any, Literal, Self, TypeGuard

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from survsweep.core.cohort import BlockKind
from survsweep.core.registry import get_step_id
from survsweep.core.spec import Spec

Scalar = bool | int | float | str | None
TaskName = Literal["risk", "generative"]
ParameterValues = dict[str, Any]
"""Values of searched hyperparameters by their full names, such as `encoder.cnv.units`. Lists are JSON text."""


class SearchSpace(Spec):
    """The values that a searched hyperparameter may take."""

    default: Any
    """The value used without a search, and in the first trial."""
    when: dict[str, list[Scalar]] = Field(default_factory=dict)
    """Search this only where these earlier hyperparameters of the step have one of these values."""


class Range(SearchSpace):
    """The numbers from `low` to `high` inclusive, sampled on a logarithmic scale if `log`."""

    default: int | float
    low: int | float
    high: int | float
    log: bool = False
    integer: bool | None = None
    """Whether only integers are searched. By default, the hyperparameter's declared type decides."""

    @property
    def start(self) -> int | float:
        """The default, clipped to the range."""
        return min(max(self.default, self.low), self.high)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self


class Choice(SearchSpace):
    """A categorical search space."""

    choices: Annotated[list[Any], Field(min_length=1)]

    @property
    def start(self) -> Scalar:
        return self.scalars[self.choices.index(self.default) if self.default in self.choices else 0]

    @property
    def scalars(self) -> list[Scalar]:
        """The choices as Optuna stores them: a list or a mapping as JSON text."""
        return [json.dumps(choice) if isinstance(choice, list | dict) else choice for choice in self.choices]


def is_search_space(value: Any) -> TypeGuard[dict[str, Any]]:
    """Return whether a hyperparameter's YAML is a search space rather than a fixed value, which may be a mapping."""
    return isinstance(value, dict) and bool(value.keys() & {"default", "low", "high", "choices"})


def _get_hyperparameter_tag(value: Any) -> str:
    if is_search_space(value):
        return "Choice" if "choices" in value else "Range"
    return type(value).__name__ if isinstance(value, SearchSpace) else "Fixed"


Hyperparameter = Annotated[
    Annotated[Range, Tag("Range")] | Annotated[Choice, Tag("Choice")] | Annotated[Any, Tag("Fixed")],
    Discriminator(_get_hyperparameter_tag),
]


class StepSpec(Spec):
    """One step of a pipeline, with a fixed value or a search space for each hyperparameter."""

    step: Annotated[str, AfterValidator(get_step_id)]
    """The ID of a built-in step, or the dotted name of a Step class."""
    each_block: list[BlockKind] = Field(default_factory=list)
    """Repeat the step for each block of these kinds."""
    params: dict[str, Hyperparameter] = Field(default_factory=dict)
    for_block: dict[str, dict[str, Hyperparameter]] = Field(default_factory=dict)
    """Hyperparameters that differ for the block of this name."""
    sees_test: bool = False
    """Fit this step on the held-out patients too. Its model is an oracle: shown, but never ranked."""


class MemberSpec(Spec):
    """One of the models whose risks an exported config sums."""

    weight: float
    params: ParameterValues


class ModelSpec(Spec):
    """A named pipeline. `steps` are in the order in which they are fitted."""

    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    task: TaskName
    description: str = ""
    steps: Annotated[dict[str, StepSpec], Field(min_length=1)]
    needs_covariates: bool = False
    members: list[MemberSpec] = Field(default_factory=list)
    """If any, the risk is the weighted sum of these variants of the model."""
    tuned_on: str | None = None
    """In an exported config, the hash of the data that its hyperparameters were chosen on."""

    @property
    def is_oracle(self) -> bool:
        return any(step.sees_test for step in self.steps.values())

    def get_hyperparameter(self, name: str) -> Any:
        """Return the fixed value or search space of `STEP.[BLOCK.]KEY`. Raises KeyError if there is none."""
        step_name, *block, key = name.split(".")
        return (self.steps[step_name].params | self.steps[step_name].for_block.get(".".join(block), {}))[key]

    def resolve_value(self, name: str, values: ParameterValues) -> Any:
        """Return the value of the hyperparameter `name` in the trial with `values`, or else its default."""
        prefix, _, key = name.rpartition(".")
        return resolve_parameters({key: self.get_hyperparameter(name)}, prefix, values)[key]

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        """An export's steps hold its first member's values, so a difference is an override that would be ignored."""
        for name, value in self.members[0].params.items() if self.members else ():
            try:
                is_overridden = self.get_hyperparameter(name) != value
            except KeyError, ValueError:
                raise ValueError(f"members sets {name!r}, which is not a hyperparameter of the model") from None
            if is_overridden:
                raise ValueError(
                    f"{name} is set by each of its members. Edit them, or remove them with model.members=[]"
                )
        return self


def resolve_parameters(params: dict[str, Any], prefix: str, values: ParameterValues) -> dict[str, Any]:
    """Return every hyperparameter in `params` as a fixed value: `values[prefix.key]`, or else its default."""
    resolved = {}
    for key, space in params.items():
        value = values.get(f"{prefix}.{key}", space.start if isinstance(space, Range | Choice) else space)
        resolved[key] = space.choices[space.scalars.index(value)] if isinstance(space, Choice) else value
    return resolved
