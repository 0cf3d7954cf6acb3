"""Runs jobs in processes on this machine.

Each worker is a new interpreter that is called through its standard input and output. A process pool would lose all
its workers when one dies, and would import the user's script again.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.launchers.base import WORKER_ENVIRONMENT, Launcher
from survsweep.execution.resources import MachineResources
from survsweep.execution.worker_process import make_job_reference, read_message, run_job_reference, write_message
from survsweep.store.sweeps import Job

# Ctrl-C reaches the whole process group, and only the parent handles it.
_PROGRAM = (
    "from signal import *; signal(SIGINT, SIG_IGN); "
    "from survsweep.execution.worker_process import serve_calls; serve_calls()"
)
_MAX_PRESTARTED_WORKERS = 4
_SIGKILL_STATUS = -9  # the signal module has no such constant on Windows


class _Worker:
    """A slot for one process, which is replaced if it dies."""

    def __init__(self, worker_index: int, spec: SweepSpec) -> None:
        steps = list(dict.fromkeys(step.step for model in spec.models for step in model.steps.values()))
        self.worker_index = worker_index
        self._command = [sys.executable, "-P", "-c", _PROGRAM, json.dumps([spec.plugins, steps])]
        self._lock, self._is_closed = threading.Lock(), False
        self._start_process()

    def _start_process(self) -> None:
        environment = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def call_function(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Return the function's result. Raises its InputError, or CalledProcessError if the process dies."""
        with self._lock:
            if self._process.poll() is not None and not self._is_closed:
                self._close_pipes()
                self._start_process()
        assert self._process.stdin and self._process.stdout
        try:
            write_message(self._process.stdin, partial(function, *arguments))
            result = pickle.loads(read_message(self._process.stdout))
        except EOFError, OSError, ValueError:  # ValueError: `close` has closed the pipes
            raise subprocess.CalledProcessError(self._process.wait(), self._command) from None
        if isinstance(result, InputError):
            raise result
        return result

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.kill_process()
        self._close_pipes()

    def _close_pipes(self) -> None:
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):  # a message to the dead process is still buffered
                pipe.close()


class LocalLauncher(Launcher):
    """Starts its first workers on creation, so that they import their libraries while the parent loads the data."""

    def __init__(self, spec: SweepSpec) -> None:
        super().__init__(spec)
        self._machine = MachineResources.from_system()
        splits = spec.evaluation.splits
        job_count = _MAX_PRESTARTED_WORKERS if splits is None else (splits + spec.evaluation.final) * len(spec.models)
        max_workers = spec.workers or self._machine.compute_max_workers()
        worker_count = min(max_workers, job_count * spec.search.parallel_trials, _MAX_PRESTARTED_WORKERS)
        self._idle = [_Worker(worker_index, spec) for worker_index in range(worker_count)]
        self._running: dict[Future[None], tuple[Job, _Worker]] = {}
        self._threads: ThreadPoolExecutor | None = None
        self._killed: set[Job] = set()

    def call_in_worker(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Run the call in a worker, so that this process avoids torch's import time and memory."""
        if self._idle and "torch" not in sys.modules:
            with suppress(subprocess.CalledProcessError):
                return self._idle[0].call_function(function, *arguments)
        return super().call_in_worker(function, *arguments)

    def close(self) -> None:
        for worker in (*self._idle, *(worker for _, worker in self._running.values())):
            worker.close()
        if self._threads:
            self._threads.shutdown()

    def submit_jobs(self, jobs: Sequence[Job]) -> None:
        if self._threads is None:
            worker_count = self._machine.choose_worker_count(jobs, self.call_in_worker)
            while len(self._idle) > worker_count:
                self._idle.pop().close()
            self._idle += (_Worker(index, self.spec) for index in range(len(self._idle), worker_count))
            self._threads = ThreadPoolExecutor(worker_count)
        super().submit_jobs(jobs)

    def _count_free_workers(self) -> int:
        return len(self._idle)

    def _is_waiting(self, job: Job) -> bool:
        return False

    def _start_jobs(self, jobs: Sequence[Job]) -> int:
        assert self._threads
        assignments = list(zip(jobs, self._idle, strict=False))
        for job, worker in assignments:
            arguments = make_job_reference(job), worker.worker_index
            self._running[self._threads.submit(worker.call_function, run_job_reference, *arguments)] = job, worker
        del self._idle[: len(assignments)]  # last, so that `close` finds every worker after a Ctrl-C in between
        return len(assignments)

    def _stop_jobs(self, jobs: Sequence[Job]) -> None:
        for job, worker in self._running.values():
            if job in jobs:
                worker.kill_process()

    def _collect_exits(self, timeout_seconds: float) -> dict[Job, str]:
        exit_causes = {}
        for future in wait(self._running, timeout_seconds, FIRST_COMPLETED).done:
            (job, worker), status = self._running[future], 0
            try:
                future.result()
            except subprocess.CalledProcessError as error:
                status = error.returncode
            self._idle.append(worker)
            del self._running[future]
            if status == _SIGKILL_STATUS and not job.replica:
                # A job that is killed twice probably lacks memory, so the sweep continues with one worker fewer.
                if job in self._killed and len(self._idle) + len(self._running) > 1:
                    self._idle.pop().close()
                self._killed.add(job)
            exit_causes[job] = _describe_exit(status)
        return exit_causes


def _describe_exit(status: int) -> str:
    if status == _SIGKILL_STATUS:
        return "The worker was killed, most likely for lack of memory."
    if status < 0:
        return f"The worker crashed: {signal.strsignal(-status)}."
    return f"The worker exited with status {status}."
