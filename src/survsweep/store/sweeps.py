"""The paths and the state of stored sweeps and their jobs."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from survsweep.core.errors import InputError, suggest_name
from survsweep.core.sweep_spec import SweepSpec
from survsweep.store.files import CorruptFileError, escape_file_name
from survsweep.store.records import DatasetRecord, JobFailure, JobProgress, JobResult, SweepRecord

DEFAULT_ROOT = "mlruns"
FINAL = "final"

JobState = Literal["waiting", "started", "finished", "failed"]


def get_sweep_directory(root: Path, name: str) -> Path:
    """Return the directory of the sweep `name`, which need not exist."""
    return root / "studies" / escape_file_name(name)


def get_lock_file(root: Path, name: str) -> Path:
    """Return the file that a running sweep locks. The operating system releases it when the process exits."""
    return get_sweep_directory(root, name) / "sweep.lock"


@dataclass(frozen=True, eq=False)
class Sweep:
    """A sweep's record, and the root directory under which it is stored."""

    root: Path
    record: SweepRecord

    @classmethod
    def find(cls, root: Path, name: str) -> Sweep | None:
        """Return the sweep `name` under `root`, or None if it does not exist."""
        record = SweepRecord.read_if_exists(get_sweep_directory(root, name) / "sweep.json")
        return cls(root.absolute(), record) if record else None

    @classmethod
    def open(cls, root: str | Path, name: str) -> Sweep:
        """Like `find`, but raise InputError if the sweep does not exist."""
        if sweep := cls.find(Path(root), name):
            return sweep
        names = [sweep.name for sweep in cls.list_in_root(root)]
        remedy = suggest_name(name, names) if names else "That directory has no sweeps: check --root."
        raise InputError(f"There is no sweep '{name}' in {root}. {remedy}")

    @classmethod
    def list_in_root(cls, root: str | Path) -> list[Sweep]:
        """Return all sweeps under `root`, with the most recently launched last."""
        files = sorted(Path(root).glob("studies/*/sweep.json"), key=lambda file: file.stat().st_mtime)
        return [cls(Path(root).absolute(), SweepRecord.read(file)) for file in files]

    def __repr__(self) -> str:
        return f"<Sweep '{self.name}' of {len(self.jobs)} jobs; see its spec and jobs>"

    def format_command(self, command: str, *options: str) -> str:
        """Return the shell command line that runs `survsweep COMMAND` on this sweep from the working directory."""
        root = [] if self.root == Path.cwd() / DEFAULT_ROOT else ["--root", str(self.root)]
        return shlex.join(["survsweep", command, self.name, *root, *options])

    def save(self) -> None:
        """Write the record to `sweep.json`."""
        self.record.write(self.directory / "sweep.json")

    @property
    def spec(self) -> SweepSpec:
        return self.record.spec

    @property
    def name(self) -> str:
        return str(self.spec.name)

    @cached_property
    def directory(self) -> Path:
        return get_sweep_directory(self.root, self.name)

    @property
    def plugin_hashes_file(self) -> Path:
        return self.directory / "own_code.json"

    @property
    def budget(self) -> str:
        """The search budget as text. A stored result is current only if it has this budget."""
        search = self.spec.search
        return "none" if search.sampler is None else f"{search.trials} trials, {search.minutes} minutes"

    @cached_property
    def jobs(self) -> list[Job]:
        """The final jobs, which take longest, then the others by split, so that partial results are comparable."""
        splits: list[int | None] = [None] if self.spec.evaluation.final else []
        splits += range(max(len(data.splits) for data in self.record.datasets.values()))
        return [
            Job(self, dataset, model, split)
            for split in splits
            for dataset, data in self.record.datasets.items()
            for model in data.stages
            if split is None or split < len(data.splits)
        ]


@dataclass(frozen=True)
class Job:
    """One model's search and refit on one split of one dataset. The final job's split is None."""

    sweep: Sweep
    dataset: str
    model: str
    split: int | None
    replica: int = 0
    """Above 0 for a further worker's share of the job's parallel trials."""

    def __str__(self) -> str:
        return f"{self.dataset} / {self.model} / {self.split_label}"

    @property
    def split_name(self) -> str:
        return FINAL if self.split is None else str(self.split)

    @property
    def split_label(self) -> str:
        return FINAL if self.split is None else f"split {self.split}"

    @property
    def data(self) -> DatasetRecord:
        return self.sweep.record.datasets[self.dataset]

    @property
    def split_assignment(self) -> str:
        return self.data.final if self.split is None else self.data.splits[self.split]

    @cached_property
    def directory(self) -> Path:
        return self.sweep.directory / "jobs" / escape_file_name(self.dataset) / self.model / self.split_name

    @property
    def journal_file(self) -> Path:
        return self.directory / "journal.log"

    @property
    def result_file(self) -> Path:
        return self.directory / "result.json"

    @property
    def failure_file(self) -> Path:
        return self.directory / "failure.json"

    @property
    def progress_file(self) -> Path:
        return self.directory / "progress.json"

    @property
    def shared_trials_directory(self) -> Path:
        return self.directory / "shared_trials"

    @property
    def replicas(self) -> list[Job]:
        count = self.sweep.spec.search.parallel_trials if any(self.data.stages[self.model].values()) else 1
        return [replace(self, replica=index) for index in range(1, count)]

    @property
    def model_directory(self) -> Path:
        return self.directory / "model"

    @property
    def figures_directory(self) -> Path:
        return self.directory / "figures"

    @property
    def planned_trials(self) -> int:
        return sum(self.sweep.spec.search.trials if varies else 1 for varies in self.data.stages[self.model].values())

    def read_result(self) -> JobResult | None:
        """Return the result, or None if there is none for the sweep's current budget."""
        result = JobResult.read_if_exists(self.result_file)
        return result if result and result.budget == self.sweep.budget else None

    def read_failure(self) -> JobFailure | None:
        """Return the recorded failure, if any."""
        return JobFailure.read_if_exists(self.failure_file)

    def read_progress(self) -> JobProgress | None:
        """Return the recorded progress, or None if it is absent or unreadable."""
        try:
            return JobProgress.read_if_exists(self.progress_file)
        except CorruptFileError:  # it is written without a flush, so a power cut can leave it empty
            return None

    def get_state(self) -> JobState:
        """Return the state from the small progress file, which a job writes last, so that polling is cheap."""
        progress = self.read_progress()
        is_current = progress is not None and progress.budget == self.sweep.budget
        if progress and is_current and progress.finished and self.result_file.exists():
            return "finished"
        return "failed" if self.failure_file.exists() else "started" if is_current else "waiting"
