"""Cohorts and jobs in the benchmark's own process, so that no start-up is timed."""

from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from measurement import time_call

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.step import Patients, convert_to_tensors
from survsweep.data.load import load_dataset
from survsweep.evaluation.splits_file import read_splits
from survsweep.evaluation.task import Split
from survsweep.execution.planning import plan_sweep
from survsweep.execution.worker import execute_job
from survsweep.store.sweeps import Job, Sweep


def read_cohort(data: Path, name: str) -> tuple[Patients, list[Split]]:
    patients = convert_to_tensors(load_dataset(DatasetSpec(source="folder", path=str(data / "cohorts" / name))).cohort)
    return patients, read_splits(data / "splits" / f"{name}.tsv", patients.samples)


def create_sweep(root: Path, settings: Sequence[str]) -> Sweep:
    spec = compose_sweep(None, parse_overrides([f"root={root}", "evaluation.yardstick=null", *settings]))
    return plan_sweep(spec.model_copy(update={"name": uuid4().hex}), print).sweep


def time_job(job: Job) -> float:
    """Run `job` and return its CPU seconds. Raises RuntimeError if it fails."""
    seconds = time_call(execute_job, job)[1]
    if failure := job.read_failure():
        raise RuntimeError(failure.traceback or failure.reason)
    return seconds
