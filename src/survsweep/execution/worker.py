"""Executes a job in a worker process of any launcher, and writes its records."""

import errno
import shutil
import traceback
from contextlib import suppress

import torch
from filelock import FileLock

from survsweep.core.errors import FitError, InputError
from survsweep.core.registry import load_plugins
from survsweep.execution.job import run_job, run_replica
from survsweep.execution.resources import select_device
from survsweep.inference.model_writer import save_model
from survsweep.report.figures.job_figures import draw_job_figures
from survsweep.store.files import remove_temporary_files
from survsweep.store.records import JobFailure
from survsweep.store.sweeps import Job

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def execute_job(job: Job, worker_index: int = 0) -> None:
    """Run `job` and write its result or failure record. `worker_index` selects among this machine's GPUs."""
    # A sum's rounding depends on the number of threads, and results must not depend on the machine's load.
    torch.set_num_threads(1)
    if job.replica:
        # The job's worker records any error that affects the job. It also deletes files that a replica is writing.
        with suppress(Exception):
            load_plugins(job.sweep.spec.plugins)
            run_replica(job, select_device(job.sweep.spec.device, worker_index))
        return
    job.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(job.directory / "job.lock", is_singleton=True):
        if job.get_state() == "finished":
            return
        remove_temporary_files(job.directory)
        job.failure_file.unlink(missing_ok=True)
        try:
            _run_and_save_job(job, worker_index)
        except (FitError, InputError) as error:
            JobFailure(reason=str(error)).write(job.failure_file)
        except Exception as error:
            trace = None if getattr(error, "errno", None) in _DISK_FULL_ERRNOS else traceback.format_exc()
            JobFailure(reason=f"{type(error).__name__}: {error}", traceback=trace).write(job.failure_file)


def _run_and_save_job(job: Job, worker_index: int) -> None:
    spec = job.sweep.spec
    load_plugins(spec.plugins)
    output = run_job(job, select_device(spec.device, worker_index))
    if job.split is None:
        save_model(job.model_directory, output.pipeline, output.train, job.model, spec.task, job.data.account.endpoint)
        draw_job_figures(spec.task, output.pipeline, output.train, job.figures_directory)
    output.result.write(job.result_file)
    output.progress.write(job.progress_file)
    shutil.rmtree(job.shared_trials_directory, ignore_errors=True)
