"""The interface of all launchers, their scheduling policy and their registry."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pkgutil import resolve_name
from shutil import which
from typing import Any

from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import SweepSpec
from survsweep.store.sweeps import Job

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    # torch caches a compiled kernel for each shape of bfloat16 product, and every trial has new shapes.
    **dict.fromkeys(("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), "64"),
}

RemoteCall = Callable[..., Any]
"""Calls its first argument with the remaining ones, as `Launcher.call_in_worker` does."""


class Launcher(ABC):
    """Assigns jobs to workers. A job's outcome is read from its records, never from the launcher.

    Replicas get only workers that no job needs: they start once every job has a worker, and are preempted and
    queued again when a job has none. A backend implements the four abstract methods.

    Attributes:
        on_message: Receives notices for the user, such as the reason that submission is delayed.
    """

    def __init__(self, spec: SweepSpec) -> None:
        self.spec = spec
        self.on_message: Callable[[str], None] = lambda message: None
        self._pending: list[Job] = []
        self._active: set[Job] = set()
        self._preempted: set[Job] = set()

    def call_in_worker(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Return `function(*arguments)`, which may import torch and may be run twice. No job may be running."""
        return function(*arguments)

    def submit_jobs(self, jobs: Sequence[Job]) -> None:
        """Queue `jobs`. The first call has all unfinished jobs and their replicas; later calls have resubmissions."""
        self._pending = sorted([*self._pending, *jobs], key=lambda job: job.replica)

    def wait_for_jobs(self, timeout_seconds: float) -> dict[Job, str]:
        """Start queued jobs, wait at most `timeout_seconds`, and return the exit cause of each job that has ended."""
        self._start_pending([job for job in self._pending if not job.replica])
        if any(job.replica for job in (*self._pending, *self._active)):
            self._schedule_replicas()
        exit_causes = self._collect_exits(timeout_seconds)
        self._active -= exit_causes.keys()
        self._pending += sorted(self._preempted & exit_causes.keys(), key=lambda job: job.replica)
        self._preempted &= self._active
        return exit_causes

    @abstractmethod
    def close(self) -> None:
        """Stop every worker. A second call does nothing."""

    @abstractmethod
    def _start_jobs(self, jobs: Sequence[Job]) -> int:
        """Start or enqueue as many of the first `jobs` as the backend accepts, and return their number."""

    @abstractmethod
    def _stop_jobs(self, jobs: Sequence[Job]) -> None:
        """Stop these active jobs. `_collect_exits` still reports them."""

    @abstractmethod
    def _collect_exits(self, timeout_seconds: float) -> dict[Job, str]:
        """Return the exit cause of each active job that has ended, after waiting at most `timeout_seconds`."""

    def _count_free_workers(self) -> float:
        return (self.spec.workers or math.inf) - len(self._active)

    def _is_waiting(self, job: Job) -> bool:
        """Return whether an active job is still in the backend's queue. A worker holds its job's lock."""
        from filelock import FileLock, Timeout  # its import would delay the start of local workers

        if job.get_state() in ("finished", "failed"):
            return False
        try:
            with FileLock(job.directory / "job.lock", blocking=False):
                return True
        except Timeout:
            return False

    def _start_pending(self, jobs: Sequence[Job]) -> None:
        if jobs and self._count_free_workers() > 0:
            self._active.update(jobs[: self._start_jobs(jobs)])
            self._pending = [job for job in self._pending if job not in self._active]

    def _schedule_replicas(self) -> None:
        if any(not job.replica for job in self._pending) or any(
            self._is_waiting(job) for job in self._active if not job.replica
        ):
            if replicas := [job for job in self._active - self._preempted if job.replica]:
                self._preempted.update(replicas)
                self._stop_jobs(replicas)
        elif self._count_free_workers() > 0:
            self._pending = [job for job in self._pending if job.get_state() not in ("finished", "failed")]
            self._start_pending(self._pending)


@dataclass(frozen=True)
class LauncherEntry:
    """A launcher's registration. Its class is imported on use, since its library is optional.

    Attributes:
        class_name: The `Launcher` subclass, as `module:Class`.
        library: The Python package that it needs.
        command: The executable that it needs on PATH.
        is_remote: Whether it runs jobs on other machines even without `launcher.address`.
    """

    class_name: str
    library: str | None = None
    command: str | None = None
    is_remote: bool = False


LAUNCHERS = {
    "local": LauncherEntry(f"{__package__}.local:LocalLauncher"),
    "slurm": LauncherEntry(f"{__package__}.slurm:SlurmLauncher", "submitit", "sbatch", is_remote=True),
    "ray": LauncherEntry(f"{__package__}.ray:RayLauncher", "ray"),
}
"""The entry for each value of `launcher.kind`."""


def uses_local_machine(spec: SweepSpec) -> bool:
    """Return whether the sweep's jobs run on this machine."""
    return not (LAUNCHERS[spec.launcher.kind].is_remote or spec.launcher.address)


def check_launcher(spec: SweepSpec) -> None:
    """Raise InputError if the launcher's library or command is not installed."""
    kind, entry = spec.launcher.kind, LAUNCHERS[spec.launcher.kind]
    if entry.library and not find_spec(entry.library):
        raise InputError(f"launcher={kind} needs {entry.library}. Install it with: pip install {entry.library}")
    if entry.command and not which(entry.command):
        raise InputError(f"launcher={kind} needs the command {entry.command}. Start the sweep on a login node.")


def create_launcher(spec: SweepSpec) -> Launcher:
    """Return the launcher that `spec.launcher.kind` names. The caller must close it."""
    check_launcher(spec)
    return resolve_name(LAUNCHERS[spec.launcher.kind].class_name)(spec)
