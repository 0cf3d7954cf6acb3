"""The task interface: how patients are split, and how a fitted pipeline is scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from survsweep.core.cohort import Outcome
from survsweep.core.metrics import Metric, get_metrics
from survsweep.core.model_spec import TaskName
from survsweep.core.sweep_spec import EvaluationSpec

if TYPE_CHECKING:
    from survsweep.core.pipeline import StepPlan
    from survsweep.core.step import Patients, Step


class Split(NamedTuple):
    """The row indices of the training and test patients. A fold is a split of a job's training patients."""

    train: np.ndarray
    test: np.ndarray

    @classmethod
    def from_test_rows(cls, test: np.ndarray, patient_count: int) -> Split:
        """Return the split whose training side is every index below `patient_count` that is not in `test`."""
        return cls(np.setdiff1d(np.arange(patient_count), test), np.sort(test))


@dataclass(frozen=True)
class ScoringInputs:
    """The last step of a fitted pipeline, and its output for the training and held-out patients."""

    last: Step
    train: Patients
    """The training patients as transformed by all steps, with their outcome."""
    held_out: Patients
    """The held-out patients as transformed by all steps, which had no access to their outcome."""
    outcome: Outcome
    """The held-out patients' outcome."""
    seed: int


@dataclass(frozen=True)
class Evaluation:
    """A model's results on one split's test patients."""

    metrics: dict[str, float]
    """NaN where a metric can't be computed."""
    predictions: dict[str, list] = field(default_factory=dict)
    """Columns with a row for each held-out patient. They stay out of MLflow."""
    details: dict[str, object] = field(default_factory=dict)
    """Other JSON values that the report needs."""


@dataclass(frozen=True)
class Task(ABC):
    """Splits patients and scores pipelines. `core.tasks` describes the other parts of a task."""

    name: ClassVar[TaskName]
    keeps_zeros: ClassVar[bool] = False
    """Whether the batch adjustment leaves zeros unchanged."""
    settings: EvaluationSpec

    @property
    def metrics(self) -> dict[str, Metric]:
        """The task's metrics, by name."""
        return get_metrics(self.name)

    @abstractmethod
    def make_outer_split(self, outcome: Outcome, seed: int) -> Split:
        """Return a training and test split of `outcome`. Raises InputError if it has too few events."""

    @abstractmethod
    def make_inner_folds(self, outcome: Outcome, seed: int) -> list[Split]:
        """Return the inner folds of the training `outcome`. Raises InputError if it has too few events."""

    def get_initial_plans(self, train: Patients) -> list[StepPlan]:
        """Return the first steps of every pipeline fitted on `train` or its folds: the batch adjustment, if any."""
        from survsweep.core.pipeline import StepPlan
        from survsweep.preprocess.batches import STEP_NAME, AdjustBatches, BatchParams

        if train.batches is None:
            return []
        return [StepPlan(STEP_NAME, AdjustBatches, BatchParams(keep_zeros=self.keeps_zeros))]

    def get_final_plans(self) -> list[StepPlan]:
        """Return the steps that end every pipeline of this task."""
        return []

    @abstractmethod
    def score(self, objective: str, inputs: ScoringInputs) -> float:
        """Return the metric named `objective` on one inner fold, or NaN if it is undefined."""

    @abstractmethod
    def evaluate_test_set(self, inputs: ScoringInputs) -> Evaluation:
        """Return every metric, and the predictions, on a split's test patients."""


def create_task(name: TaskName, settings: EvaluationSpec) -> Task:
    """Return the task `name`, which is the class `<Name>Task` of the module `evaluation/<name>.py`."""
    return getattr(import_module(f"survsweep.evaluation.{name}"), f"{name.title()}Task")(settings)
