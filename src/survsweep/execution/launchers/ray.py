"""Runs jobs as Ray tasks, on a cluster or on a local Ray instance that the sweep starts."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.launchers.base import WORKER_ENVIRONMENT, Launcher
from survsweep.execution.resources import WORKERS_PER_GPU, MachineResources
from survsweep.execution.worker_process import make_job_reference, run_job_reference
from survsweep.store.sweeps import Job

_RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
_OBJECT_STORE_BYTES = 80 * 2**20  # about Ray's minimum: it holds only job references


@contextmanager
def restrict_ray_to_localhost() -> Iterator[None]:
    """Make a Ray instance that is started in this context listen on 127.0.0.1 and contact no other address.

    By default Ray uses the machine's external address. Even with the dashboard and usage statistics off, it starts
    a server that queries the cloud providers' metadata addresses, and no public setting prevents that. If Ray
    removes these private names, `patch` raises and Ray is not started.
    """
    with (
        patch.dict(os.environ, _RAY_ENVIRONMENT | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


class RayLauncher(Launcher):
    """Runs each job as one task, in the program's Ray session if it has one."""

    def __init__(self, spec: SweepSpec) -> None:
        super().__init__(spec)
        self._remote_function: Any = None
        self._owns_session = False
        self._tasks: dict[Job, Any] = {}

    def submit_jobs(self, jobs: Sequence[Job]) -> None:
        import ray

        if self._remote_function is None:
            if not ray.is_initialized():
                self._start_session(jobs)
            options = build_task_options(self.spec, ray.cluster_resources(), len(jobs))
            self._remote_function = ray.remote(run_job_reference).options(**options)
        super().submit_jobs(jobs)

    def close(self) -> None:
        import ray

        self._stop_jobs(list(self._tasks))
        self._tasks.clear()
        if self._owns_session:
            self._owns_session = False
            ray.shutdown()

    def _start_jobs(self, jobs: Sequence[Job]) -> int:
        jobs = jobs[: int(min(self._count_free_workers(), len(jobs)))]
        for job in jobs:
            self._tasks[job] = self._remote_function.remote(make_job_reference(job))
        return len(jobs)

    def _stop_jobs(self, jobs: Sequence[Job]) -> None:
        import ray

        for job in jobs:
            ray.cancel(self._tasks[job], force=True)

    def _collect_exits(self, timeout_seconds: float) -> dict[Job, str]:
        import ray

        jobs, exit_causes = {task: job for job, task in self._tasks.items()}, {}
        for task in ray.wait(list(jobs), timeout=timeout_seconds)[0]:
            try:
                ray.get(self._tasks.pop(jobs[task]))
                exit_causes[jobs[task]] = "Its records are not visible. All nodes must share the sweep's directory."
            except ray.exceptions.RayError as error:
                exit_causes[jobs[task]] = "Ray reports: " + str(getattr(error, "cause", error)).partition("\n")[0]
        return exit_causes

    def _start_session(self, jobs: Sequence[Job]) -> None:
        import ray

        self._owns_session = True
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address := self.spec.launcher.address:
            try:
                with patch.dict(os.environ, _RAY_ENVIRONMENT):
                    ray.init(address, **options)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"Cannot connect to a Ray cluster at launcher.address={address}: {error}") from None
            return
        options |= {"object_store_memory": _OBJECT_STORE_BYTES, "include_dashboard": False}
        with restrict_ray_to_localhost():
            ray.init("local", num_cpus=MachineResources.from_system().choose_worker_count(jobs), **options)


def build_task_options(spec: SweepSpec, resources: dict[str, float], job_count: int) -> dict[str, Any]:
    """Return the Ray options of each task, for `job_count` jobs on a cluster with these total `resources`."""
    gpus = spec.launcher.gpus
    if gpus is None:
        task_count = min(spec.workers or resources.get("CPU", 1), job_count)
        gpus = compute_gpu_fraction(spec.device, resources.get("GPU", 0), task_count)
    return {
        "num_cpus": 1,
        "num_gpus": gpus,
        "memory": int((spec.launcher.memory_gb or 0) * 2**30) or None,
        "max_retries": 0,
        # Ray sets this variable only for a task that has a GPU, so any other would see all of its node's GPUs.
        "runtime_env": {"env_vars": WORKER_ENVIRONMENT | ({} if gpus else {"CUDA_VISIBLE_DEVICES": ""})},
    }


def compute_gpu_fraction(device: str, gpu_count: float, task_count: float) -> float:
    """Return the largest fraction of a GPU that lets `task_count` tasks run at once. Ray fills one GPU at a time."""
    return 0 if device == "cpu" or not gpu_count else 1 / min(math.ceil(task_count / gpu_count), WORKERS_PER_GPU)
