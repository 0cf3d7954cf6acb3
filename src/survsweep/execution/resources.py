"""The CPUs, memory and GPUs available to this process, and the number of workers that they support."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import call
from pathlib import Path
from typing import Self

import psutil

from survsweep.core.dataset_summary import DatasetSummary
from survsweep.core.errors import InputError
from survsweep.execution.launchers.base import RemoteCall
from survsweep.store.sweeps import Job

PARENT_BYTES = 600 * 2**20
WORKERS_PER_GPU = 4
_WORKER_BYTES = 950 * 2**20
_COHORT_COPIES = 6


def estimate_worker_bytes(summary: DatasetSummary) -> int:
    """Return a worker's expected peak memory: its libraries, its cache and its float32 copies of the cohort."""
    return _WORKER_BYTES + _COHORT_COPIES * 4 * summary.patients * sum(summary.blocks.values())


def list_gpus(device: str) -> list[str]:
    """Return the names of the visible GPUs that `device` allows. Raises InputError if it requires an absent one."""
    if device == "cpu":
        return []
    import torch

    visible = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    allowed = [gpu for gpu in visible if device in ("auto", "cuda", gpu)]
    if device != "auto" and not allowed:
        raise InputError(f"device is {device}, but PyTorch finds {', '.join(visible) or 'no GPU'}. Use device=auto.")
    return allowed


def select_device(device: str, worker_index: int) -> str:
    """Return a worker's torch device. GPUs are assigned round-robin by `worker_index`."""
    gpus = list_gpus(device)
    return gpus[worker_index % len(gpus)] if gpus else "cpu"


@dataclass(frozen=True)
class MachineResources:
    """A number of CPUs, and memory in bytes."""

    cpus: int
    memory: int

    @classmethod
    def from_system(cls, system_root: Path = Path("/")) -> Self:
        """Return the minimum of the limits from CPU affinity, free memory, control groups and Slurm.

        Args:
            system_root: The file system root that contains `proc` and `sys`.
        """
        cpus = [os.process_cpu_count() or 1]
        memory = [psutil.virtual_memory().available]
        for group in _list_control_groups(system_root):
            quota = _read_limits(group, "cpu.max") or _read_limits(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
            cpus += [math.ceil(quota[0] / quota[1])] if len(quota) == 2 else []
            memory += _read_limits(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        cpus += _read_slurm_limit("SLURM_CPUS_PER_TASK") or _read_slurm_limit("SLURM_CPUS_ON_NODE")
        memory += [megabytes * 2**20 for megabytes in _read_slurm_limit("SLURM_MEM_PER_NODE")]
        memory += [megabytes * 2**20 * min(cpus) for megabytes in _read_slurm_limit("SLURM_MEM_PER_CPU")]
        return cls(min(cpus), min(memory))

    def compute_max_workers(self, worker_bytes: int = _WORKER_BYTES) -> int:
        """Return how many workers of `worker_bytes` each fit beside the parent process; at least 1."""
        return max(1, min(self.cpus, (self.memory - PARENT_BYTES) // worker_bytes))

    def choose_worker_count(self, jobs: Sequence[Job], call_in_worker: RemoteCall = call) -> int:
        """Return the `workers` setting, or else what CPUs, memory and GPUs support; at most one for each job."""
        spec = jobs[0].sweep.spec
        max_workers = self.compute_max_workers(max(estimate_worker_bytes(job.data.account) for job in jobs))
        if gpus := call_in_worker(list_gpus, spec.device):
            max_workers = min(max_workers, WORKERS_PER_GPU * len(gpus))
        return min(spec.workers or max_workers, len(jobs))


def _list_control_groups(system_root: Path) -> Iterator[Path]:
    """Yield the directories of this process's control groups and their ancestors, in cgroup v1 or v2."""
    cgroup_file = system_root / "proc/self/cgroup"
    for line in cgroup_file.read_text().splitlines() if cgroup_file.exists() else ():
        _, controllers, path = line.split(":", 2)
        group_path = Path(path.lstrip("/"))
        yield from (system_root / "sys/fs/cgroup" / controllers / group for group in (group_path, *group_path.parents))


def _read_limits(group: Path, *names: str) -> list[int]:
    """Return the limits in the readable files among `names`. The values `max` and -1 mean no limit."""
    texts = [(group / name).read_text() for name in names if os.access(group / name, os.R_OK)]
    return [int(token) for text in texts for token in text.split() if token.isdigit()]


def _read_slurm_limit(name: str) -> list[int]:
    value = os.environ.get(name, "")
    return [int(value)] if value.isdigit() and int(value) else []
