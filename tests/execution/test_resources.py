import os
from types import SimpleNamespace

import psutil
import pytest
import torch

from survsweep.api import sweeps
from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.errors import InputError
from survsweep.execution.launchers.ray import build_task_options, compute_gpu_fraction
from survsweep.execution.resources import MachineResources, select_device

GB = 2**30


@pytest.fixture
def detect_resources(tmp_path, monkeypatch):
    """A machine with 64 CPUs and 256 GB free, limited by `files` and the environment `variables`."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))

    def detect_resources(files, **variables):
        monkeypatch.setattr(os, "environ", variables)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return MachineResources.from_system(tmp_path)

    return detect_resources


@pytest.fixture
def set_gpu_count(monkeypatch):
    def set_gpu_count(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return set_gpu_count


def test_without_limits_all_cpus_and_memory_are_available(detect_resources):
    assert detect_resources({}) == MachineResources(64, 256 * GB)


def test_a_limit_on_an_ancestor_control_group_applies(detect_resources):
    files = {"proc/self/cgroup": "0::/user/job", "sys/fs/cgroup/user/job/cpu.max": "max 100000"}
    files |= {"sys/fs/cgroup/user/job/memory.max": "max", "sys/fs/cgroup/user/memory.max": 8 * GB}
    assert detect_resources(files | {"sys/fs/cgroup/user/cpu.max": "250000 100000"}) == MachineResources(3, 8 * GB)


def test_cgroup_v1_limits_apply(detect_resources):
    cpu = "sys/fs/cgroup/cpu,cpuacct"
    files = {"proc/self/cgroup": "4:memory:/box\n2:cpu,cpuacct:/box", "sys/fs/cgroup/memory/memory.limit_in_bytes": GB}
    files |= {f"{cpu}/cpu.cfs_quota_us": -1, f"{cpu}/cpu.cfs_period_us": 100000}
    files |= {f"{cpu}/box/cpu.cfs_quota_us": 400000, f"{cpu}/box/cpu.cfs_period_us": 100000}
    assert detect_resources(files) == MachineResources(4, GB)


def test_a_slurm_allocation_applies(detect_resources):
    assert detect_resources({}, SLURM_CPUS_PER_TASK="4", SLURM_MEM_PER_CPU="2048") == MachineResources(4, 8 * GB)
    assert detect_resources({}, SLURM_CPUS_ON_NODE="8", SLURM_MEM_PER_NODE="0") == MachineResources(8, 256 * GB)


def test_workers_fit_cpus_memory_and_gpus(tmp_path, set_gpu_count):
    def build_jobs(*settings):
        return sweeps.plan(
            [f"root={tmp_path}", "model=saesurv", "dataset.genes=10", "evaluation.splits=9", *settings]
        ).jobs

    set_gpu_count(0)
    jobs = build_jobs()
    assert [MachineResources(cpus, 256 * GB).choose_worker_count(jobs) for cpus in (3, 64)] == [3, 20]
    assert MachineResources(64, GB // 2).choose_worker_count(jobs) == 1
    assert 2 <= MachineResources(64, 4 * GB).choose_worker_count(jobs) <= 6
    assert MachineResources(2, GB).choose_worker_count(build_jobs("workers=5")) == 5
    set_gpu_count(2)
    assert MachineResources(64, 256 * GB).choose_worker_count(jobs) == 8


def test_workers_get_gpus_round_robin(set_gpu_count):
    set_gpu_count(3)
    assert [select_device("auto", index) for index in range(4)] == ["cuda:0", "cuda:1", "cuda:2", "cuda:0"]
    assert [select_device(device, 2) for device in ("cuda", "cuda:1", "cpu")] == ["cuda:2", "cuda:1", "cpu"]
    with pytest.raises(InputError, match="finds cuda:0, cuda:1, cuda:2"):
        select_device("cuda:3", 0)
    set_gpu_count(0)
    assert select_device("auto", 1) == "cpu"
    with pytest.raises(InputError, match="no GPU"):
        select_device("cuda", 0)


def test_ray_jobs_share_the_gpus_evenly():
    assert [compute_gpu_fraction("auto", 2, task_count) for task_count in (1, 2, 4, 100)] == [1, 1, 0.5, 0.25]
    assert compute_gpu_fraction("auto", 0, 4) == compute_gpu_fraction("cpu", 2, 4) == 0


@pytest.mark.parametrize(
    ("setting", "gpu_count", "expected"),
    [("launcher.gpus=0", 2, (0, "")), ("device=auto", 0, (0, "")), ("device=auto", 2, (0.5, None))],
)
def test_a_ray_task_without_a_gpu_sees_none(setting, gpu_count, expected):
    spec = compose_sweep(None, parse_overrides(["launcher=ray", setting]))
    options = build_task_options(spec, {"CPU": 4, "GPU": gpu_count}, 9)
    assert (options["num_gpus"], options["runtime_env"]["env_vars"].get("CUDA_VISIBLE_DEVICES")) == expected
