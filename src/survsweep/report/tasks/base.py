"""The interface through which the report, the terminal and the model card present a task."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from survsweep.core.model_spec import TaskName
from survsweep.core.sweep_spec import EvaluationSpec
from survsweep.store.records import DatasetRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from survsweep.core.pipeline import Pipeline
    from survsweep.core.step import Patients
    from survsweep.report.groups import ModelGroup
    from survsweep.report.tables import ReportTable


class TaskPresenter(ABC):
    """Presents one task's results. Its module imports Matplotlib and torch only inside methods.

    Attributes:
        score_note: How to read the leaderboard's scores.
        scoring_method: The Methods sentences on the metrics.
        batch_method: The Methods sentence, if any, on how batches affect the metrics.
        shows_all_metrics: Whether the terminal's table has every metric, or only the primary one.
        compares_across_cohorts: Whether models are also compared over cohorts, by the signed-rank test.
    """

    score_note: ClassVar[str]
    scoring_method: ClassVar[str]
    batch_method: ClassVar[str] = ""
    shows_all_metrics: ClassVar[bool] = False
    compares_across_cohorts: ClassVar[bool] = False

    @abstractmethod
    def describe_splits(self, settings: EvaluationSpec) -> str:
        """Return the phrase that follows "Models were tested on 5 splits,"."""

    @abstractmethod
    def count_training_patients(self, data: DatasetRecord, split: int) -> int:
        """Return the number of the split's training patients who could have been test patients."""

    def describe_inner_folds(self, settings: EvaluationSpec) -> str:
        """Return the phrase that follows "Trials were scored on"."""
        return f"{settings.folds} inner folds"

    def list_cautions(self, settings: EvaluationSpec) -> list[str]:
        """Return a sentence for each limitation of the evaluation design."""
        return []

    def build_detail_tables(self, group: ModelGroup) -> list[ReportTable]:
        """Return the captioned tables that follow the table of all test scores."""
        return []

    def draw_score_figure(self, group: ModelGroup) -> Figure | None:
        """Return the task's additional figure for the leaderboard, if it has one."""
        return None

    def draw_model_figures(self, pipeline: Pipeline, train: Patients) -> dict[str, Figure]:
        """Return the figures of a final job's model, by name. None of them may show a patient identifier."""
        return {}


def get_presenter(task: TaskName) -> TaskPresenter:
    """Return the `PRESENTER` of the module `report/tasks/<task>.py`."""
    return import_module(f"survsweep.report.tasks.{task}").PRESENTER
