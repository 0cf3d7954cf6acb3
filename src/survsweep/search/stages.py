"""Which hyperparameters are searched together, and by which objective."""

from collections.abc import Sequence
from dataclasses import dataclass

from survsweep.core.metrics import Direction
from survsweep.core.sweep_spec import SearchSpec
from survsweep.search.space import Dimension
from survsweep.search.steps import ResolvedStepSpec


@dataclass(frozen=True)
class Stage:
    """One Optuna study."""

    name: str
    varied_steps: list[ResolvedStepSpec]
    objectives: dict[str, Direction]
    """The first decides which trial is the best."""
    is_step_loss: bool = False
    """Whether trials fit the pipeline only up to the varied step, and are scored by its validation loss."""

    @property
    def objective(self) -> str:
        return next(iter(self.objectives))

    @property
    def direction(self) -> Direction:
        return self.objectives[self.objective]

    @property
    def dimensions(self) -> list[Dimension]:
        return [dimension for step in self.varied_steps for dimension in step.dimensions]


def create_stages(
    steps: Sequence[ResolvedStepSpec], search: SearchSpec, objectives: dict[str, Direction]
) -> list[Stage]:
    """Return the stages in order, or none without a sampler.

    In a staged search, each step with a stage objective has a stage. The others share the last stage, which optimises
    `objectives`. A model with nothing to search still has that stage, whose one trial gives its inner-fold score.
    """
    if search.sampler is None:
        return []
    stages, other_steps = [], []
    for step in steps:
        if step.dimensions and step.step_type.stage_objective and search.mode == "staged":
            stages.append(Stage(step.name, [step], {step.step_type.stage_objective: "minimize"}, is_step_loss=True))
        elif step.dimensions:
            other_steps.append(step)
    name = "joint" if len(other_steps) > 1 else other_steps[0].name if other_steps else "defaults"
    return [*stages, Stage(name, other_steps, objectives)]
