"""Timers, memory measurement and a result cache for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil
from joblib import Memory

SURVSWEEP = [sys.executable, "-m", "survsweep"]

cache_on_disk = Memory(os.environ.get("SURVSWEEP_BENCHMARK_CACHE"), verbose=0).cache
"""Baselines and peers take hours. With a cache directory, each runs once for the same inputs."""


class Cost(NamedTuple):
    """A command's wall-clock seconds, CPU seconds and peak memory."""

    clock: float
    cpu: float
    megabytes: float
    """The peak of all of a command's processes together, with the pages that they share counted once."""


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of `function(*arguments)` and its CPU seconds."""
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def measure_command(command: Sequence[object], *, status: int = 0, memory: bool = False) -> Cost:
    """Run `command`, which must exit with `status`. Sampling its `memory` adds up to 50 ms of wall-clock time."""
    start_cpu, start_time, peak = sum(os.times()[2:4]), time.monotonic(), 0
    with TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, _measure_resident_bytes(psutil.Process(process.pid)))
            time.sleep(0.05)
        if process.wait() != status:
            output.seek(0)
            raise RuntimeError(f"{command} failed:\n{output.read()[-3000:]}")
    return Cost(time.monotonic() - start_time, sum(os.times()[2:4]) - start_cpu, peak / 1e6)


def _measure_resident_bytes(parent: psutil.Process) -> int:
    """Return the sum of all processes' private pages, plus the largest process's shared pages."""
    usages = [process.memory_info() for process in (parent, *parent.children(recursive=True))]
    return sum(usage.rss - usage.shared for usage in usages) + max(usage.shared for usage in usages)


def run_in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def get_peak_megabytes() -> float:
    # getrusage would count the peak of the process that started this one.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def build_cohort_overrides(data: Path, name: str, split_count: int) -> list[str]:
    """Return the overrides for the first `split_count` splits of the cohort `name`, without the final job."""
    settings = ["dataset=folder", f"dataset.path={data}/cohorts/{name}", f"evaluation.splits={split_count}"]
    return [*settings, f"evaluation.splits_file={data}/splits/{name}.tsv", "evaluation.final=false"]
