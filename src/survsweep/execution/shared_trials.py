"""Lets several workers share the trials of one job, through files in its directory.

Every worker runs the same search, and so proposes the same batches. Each evaluates the trials whose lock it gets, and
reads the others' outcomes. The operating system frees a killed worker's lock, and another then evaluates that trial.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256

from filelock import FileLock, Timeout

from survsweep.search.trials import TrialOutcome
from survsweep.store.files import write_atomically
from survsweep.store.sweeps import Job

_POLL_SECONDS = 0.01


class JobEndedError(Exception):
    """The job has finished or failed, so its replicas have nothing left to do."""


def run_shared_batch(
    job: Job, study_name: str, evaluations: Mapping[int, Callable[[], TrialOutcome]]
) -> dict[int, TrialOutcome]:
    """Return the outcome of each trial by number, from this worker or from another of the same job."""
    outcomes: dict[int, TrialOutcome] = {}
    for is_blocking in (False, True):
        for number in sorted(evaluations.keys() - outcomes.keys()):
            if job.replica and job.get_state() in ("finished", "failed"):
                raise JobEndedError
            file = job.shared_trials_directory / f"{sha256(study_name.encode()).hexdigest()[:16]}-{number}.json"
            lock = FileLock(file.with_suffix(".lock"))
            with suppress(Timeout), lock.acquire(poll_interval=_POLL_SECONDS, blocking=is_blocking):
                if not file.exists():
                    write_atomically(file, evaluations[number]().model_dump_json())
                outcomes[number] = TrialOutcome.model_validate_json(file.read_bytes())
    return outcomes
