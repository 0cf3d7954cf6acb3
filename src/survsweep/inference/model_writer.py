"""Saves a final job's model, with the training statistics that input validation needs."""

from pathlib import Path

from survsweep.core.model_spec import TaskName
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients
from survsweep.core.tasks import TASKS
from survsweep.inference.compaction import compact_pipeline
from survsweep.inference.training_overlap import hash_training_patients
from survsweep.inference.training_statistics import compute_training_statistics
from survsweep.store.bundle import save_bundle
from survsweep.store.training_patients import move_training_patients, write_training_patients


def save_model(directory: Path, pipeline: Pipeline, train: Patients, name: str, task: TaskName, endpoint: str) -> None:
    """Write the model to `directory`, a final job's `model/`, and its training patients' hashes beside it."""
    statistics = None
    if TASKS[task].predicts_risk:
        pipeline = compact_pipeline(pipeline, train)
        statistics = compute_training_statistics(pipeline, train)
    move_training_patients(directory)
    save_bundle(directory, pipeline, train, name, task, endpoint, statistics)
    if statistics:
        write_training_patients(directory, hash_training_patients(train, statistics))
