"""Runs a sweep's unfinished jobs while it is mirrored to MLflow. One loop serves every launcher."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import call

from filelock import FileLock, Timeout

from survsweep.core.errors import InputError
from survsweep.core.root import protect_root
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.launchers.base import Launcher, RemoteCall
from survsweep.execution.planning import MessageCallback, plan_sweep
from survsweep.execution.plugin_hashes import record_plugin_hashes
from survsweep.store.records import JobFailure
from survsweep.store.sweeps import Job, Sweep, get_lock_file
from survsweep.tracking.background import mirror_in_background

_POLL_SECONDS = 1
_MAX_ATTEMPTS = 3
"""A job fails after this many worker exits without a completed trial in between."""


@contextmanager
def lock_sweep(spec: SweepSpec, on_message: MessageCallback, call_in_worker: RemoteCall = call) -> Iterator[Sweep]:
    """Plan and save the sweep, and hold its lock so that only this process runs it."""
    with ExitStack() as stack:
        while True:
            plan = plan_sweep(spec, on_message, call_in_worker)
            root, name = plan.sweep.root, plan.sweep.name
            with protect_root(root), FileLock(root / "studies" / ".naming.lock"):
                current = Sweep.find(root, name)
                if (current and current.record) != plan.stored:  # another launch saved it during the planning
                    continue
                try:
                    stack.enter_context(FileLock(get_lock_file(root, name), timeout=0.5))
                except Timeout:
                    message = f"The sweep {name!r} is already running. Wait until it ends, or set another name."
                    raise InputError(message) from None
                record_plugin_hashes(plan.sweep)
                plan.sweep.save()
                break
        yield plan.sweep


def run_sweep(
    sweep: Sweep, launcher: Launcher, config: str, on_message: MessageCallback, poll: Callable[[], None]
) -> None:
    """Run the sweep's unfinished and failed jobs, and close `launcher`.

    Args:
        sweep: A sweep whose lock the caller holds.
        launcher: Runs the jobs.
        config: The sweep's settings as a YAML recipe, for MLflow.
        on_message: Receives each message for the user.
        poll: Called about once a second, and once after the last job.
    """
    jobs = [job for job in sweep.jobs if job.get_state() != "finished"]
    for job in jobs:
        job.failure_file.unlink(missing_ok=True)
    with _exit_on_sigterm(), mirror_in_background(sweep, config, on_message):
        with closing(launcher):
            run_jobs(jobs, launcher, on_message, poll)
        poll()


def run_jobs(jobs: Sequence[Job], launcher: Launcher, on_message: MessageCallback, poll: Callable[[], None]) -> None:
    """Submit `jobs`, and resubmit those whose worker exits early, until each has finished or failed."""
    remaining_jobs = set(jobs)
    launcher.on_message = on_message
    jobs = [*jobs, *(replica for job in jobs for replica in job.replicas)]
    exit_counts: Counter[tuple[Job, int]] = Counter()
    while remaining_jobs:
        if jobs:
            launcher.submit_jobs(jobs)
        poll()
        jobs = []
        for job, cause in launcher.wait_for_jobs(_POLL_SECONDS).items():
            if job.replica:  # the job's worker evaluates whatever a replica leaves unfinished
                continue
            if job.get_state() not in ("finished", "failed"):
                checkpoint = job, progress.trials if (progress := job.read_progress()) else 0
                exit_counts[checkpoint] += 1
                if exit_counts[checkpoint] < _MAX_ATTEMPTS:
                    on_message(f"{job} lost its worker, and resumes in another. {cause}")
                    jobs.append(job)
                    continue
                reason = f"The job's worker exited {_MAX_ATTEMPTS} times without completing a trial. {cause}"
                JobFailure(reason=reason).write(job.failure_file)
            remaining_jobs.remove(job)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, so that workers are stopped and MLflow's runs are closed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
