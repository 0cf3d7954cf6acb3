"""Figures of a final job's model. Its worker draws them, and the mirror logs them to MLflow."""

from io import BytesIO
from pathlib import Path

from survsweep.core.model_spec import TaskName
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients
from survsweep.report.tasks.base import get_presenter
from survsweep.store.files import write_atomically


def draw_job_figures(task: TaskName, pipeline: Pipeline, train: Patients, directory: Path) -> None:
    """Write the figures that this task has, if any, as files in `directory`. None may show a patient's ID."""
    for name, figure in get_presenter(task).draw_model_figures(pipeline, train).items():
        figure.savefig(content := BytesIO(), format="png", dpi=120)
        write_atomically(directory / f"{name}.png", content.getvalue())
