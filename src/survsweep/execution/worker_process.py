"""A worker's entry points. Its imports are light, so that a worker detects its parent's exit from the start."""

import gc
import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from survsweep.core.errors import InputError
from survsweep.store.sweeps import Job, Sweep

JobReference = tuple[str, str, str, str, int | None, int]
"""A job's root, sweep name, dataset, model, split and replica. Its worker reads the rest from the sweep's directory."""

_HEADER = b"survsweep message, size "


def make_job_reference(job: Job) -> JobReference:
    """Return the picklable identifier that is sent to the job's worker."""
    return str(job.sweep.root), job.sweep.name, job.dataset, job.model, job.split, job.replica


def run_job_reference(job_reference: JobReference, worker_index: int = 0) -> None:
    """Open the job's sweep and execute the job."""
    from survsweep.execution.worker import execute_job

    root, name, dataset, model, split, replica = job_reference
    execute_job(Job(Sweep.open(root, name), dataset, model, split, replica), worker_index)


def write_message(pipe: IO[bytes], value: object) -> None:
    """Write a header line and the pickled `value`."""
    payload = pickle.dumps(value)
    pipe.write(b"%b%d\n%b" % (_HEADER, len(payload), payload))
    pipe.flush()


def read_message(pipe: IO[bytes]) -> bytes:
    """Return the next message's pickle. Raises EOFError if the writer exits first."""
    for line in pipe:  # skips what a site's start-up hooks print
        _, header, size = line.partition(_HEADER)
        if header and len(payload := pipe.read(int(size))) == int(size):
            return payload
    raise EOFError


def serve_calls() -> None:
    """Run each call that the parent writes to standard input, and write its result to standard output."""
    plugins, steps = json.loads(sys.argv[1])
    request_pipe, response_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A model must not use these pipes: it reads nothing, and what it prints goes to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    calls: SimpleQueue[bytes] = SimpleQueue()

    def receive_calls() -> None:
        try:
            while True:
                calls.put(read_message(request_pipe))
        finally:
            os._exit(1)  # the operating system closes the pipe when the parent exits, even if it is killed

    threading.Thread(target=receive_calls, daemon=True).start()
    gc.disable()  # the libraries' objects are never garbage, and traversing them is slow
    with suppress(Exception):  # this only saves time: validation or the job reports the error
        _preload_steps(plugins, steps)
    gc.freeze()
    gc.enable()
    while True:
        try:
            result = pickle.loads(calls.get())()
        except InputError as error:
            result = error
        except OSError as error:  # such as a disk that is too full even for the failure record
            sys.exit(f"A worker stopped: {error}")
        write_message(response_pipe, result)


def _preload_steps(plugins: str | None, steps: list[str]) -> None:
    import survsweep.execution.worker  # noqa: F401
    from survsweep.core.registry import find_step, load_plugins

    load_plugins(plugins)
    for step in steps:
        find_step(step)
