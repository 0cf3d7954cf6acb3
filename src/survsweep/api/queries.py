"""The state and results of sweeps."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from survsweep.store.records import JobFailure
from survsweep.store.sweeps import DEFAULT_ROOT, Job, Sweep, get_lock_file

if TYPE_CHECKING:
    from survsweep.report.results import Results


@dataclass(frozen=True)
class Status:
    """A sweep's progress and failures."""

    sweep: Sweep
    is_running: bool
    jobs: Counter[str]
    """The number of jobs in each state: waiting, started, finished and failed."""
    trials: int
    failures: dict[Job, JobFailure]

    def __repr__(self) -> str:
        jobs = f"{self.jobs['finished']} of {self.jobs.total()} jobs finished, {self.jobs['failed']} failed"
        return f"<Status of '{self.sweep.name}': {self.state}, {jobs}, {self.trials} trials>"

    @property
    def state(self) -> str:
        if self.is_running:
            return "running"
        return (
            "interrupted" if self.jobs["waiting"] + self.jobs["started"] else "failed" if self.failures else "finished"
        )


def status(name: str | None = None, root: str | Path = DEFAULT_ROOT) -> list[Status]:
    """Return the status of the sweep `name`, or of every sweep under `root` if it is None."""
    return list(map(get_sweep_status, Sweep.list_in_root(root) if name is None else [Sweep.open(root, name)]))


def get_sweep_status(sweep: Sweep) -> Status:
    """Read the status of `sweep` from its records and its lock."""
    states = {job: job.get_state() for job in sweep.jobs}
    failures = {job: failure for job, state in states.items() if state == "failed" and (failure := job.read_failure())}
    trials = sum(progress.trials for job in sweep.jobs if (progress := job.read_progress()))
    return Status(sweep, _is_running(sweep), Counter(states.values()), trials, failures)


def results(name: str, root: str | Path = DEFAULT_ROOT) -> Results:
    """Return the results of the sweep `name` under `root`, finished or not."""
    sweep = Sweep.open(root, name)
    from survsweep.report.results import Results

    return Results(sweep)


def _is_running(sweep: Sweep) -> bool:
    try:
        with FileLock(get_lock_file(sweep.root, sweep.name), blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only directory
        return False
