"""The records that a sweep and its jobs store. MLflow is only a mirror of these and of the Optuna journals."""

from typing import Any

from pydantic import Field

from survsweep.core.dataset_summary import DatasetSummary
from survsweep.core.model_spec import MemberSpec, ParameterValues
from survsweep.core.spec import Spec
from survsweep.core.sweep_spec import SweepSpec
from survsweep.store.files import Record

TRAIN, TEST, EXCLUDED = "r", "t", "-"


class DatasetRecord(Spec):
    """One dataset of a sweep: its stored cohort, its splits and the models that run on it."""

    cohort: str
    """The parsed cohort's directory, relative to the root."""
    account: DatasetSummary
    splits: list[str]
    """For each split, a letter for each patient: TRAIN, TEST or EXCLUDED."""
    final: str
    """The same for the final job."""
    stages: dict[str, dict[str, bool]]
    """For each model that runs on this dataset, its stages and whether each has anything to search."""
    file_hashes: dict[str, str] | None = None
    """The SHA-256 of each file that the cohort was read from, by file name; None if it was not recorded."""


class SweepRecord(Record):
    """The content of `sweep.json`. `versions` has the version of each library, by name."""

    spec: SweepSpec
    datasets: dict[str, DatasetRecord]
    versions: dict[str, str]
    created_by: str
    """The survsweep version that began the sweep. Its defaults hold for as long as the sweep is continued."""
    id: str = ""
    """Distinguishes this sweep from any other of the same name."""


class PluginHashRecord(Record):
    """Hashes that show whether a sweep's plugin code has changed."""

    digests: dict[str, dict[str, str]]
    """For each model, a hash of each file that it uses in the plugins directory."""


class StageResult(Spec):
    """A search stage's best trial, by its number in `study`, and that trial's value of `objective`."""

    name: str
    study: str
    objective: str
    best_trial: int
    best_value: float
    failed_refits: dict[int, str] = Field(default={})
    """The error message of each better trial, by its number, that could not be fitted on all training patients."""


class MemberResult(MemberSpec):
    """An ensemble member, with the number of the trial that it comes from."""

    trial: int


class JobResult(Record):
    """The content of a finished job's `result.json`."""

    budget: str
    """The search budget that this result is final for."""
    stages: list[StageResult]
    best_params: ParameterValues
    members: list[MemberResult] = Field(default=[])
    """The last stage's trials whose risks the model sums, by falling share. Empty if it is one trial's model."""
    metrics: dict[str, float]
    default_metrics: dict[str, float] = Field(default={})
    """The test scores of the default hyperparameters. Empty if nothing was searched, or if they can't be fitted."""
    predictions: dict[str, list[Any]]
    details: dict[str, Any]
    curves: dict[str, list[float]]
    feature_counts: dict[str, dict[str, int]]
    seconds: float

    @property
    def inner_score(self) -> float | None:
        """The best trial's mean over the inner folds, which is biased upwards by the selection."""
        return self.stages[-1].best_value if self.stages else None


class JobFailure(Record):
    """The content of a failed job's `failure.json`."""

    reason: str
    traceback: str | None = None
    """Only for an unexpected exception."""


class JobProgress(Record):
    """The content of a job's `progress.json`. `trials` is the number of finished trials."""

    budget: str
    trials: int
    studies: list[str]
    """The names of the journal's current studies. Extending the sweep can supersede a study."""
    finished: bool = False
    seconds: float = 0
    """The job's running time, summed over all launches."""
