"""Runs jobs as Slurm job arrays."""

import getpass
import io
import math
import os
import re
import shlex
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stderr
from hashlib import sha256
from pathlib import Path

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError

from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.launchers.base import WORKER_ENVIRONMENT, Launcher
from survsweep.execution.resources import estimate_worker_bytes
from survsweep.execution.worker_process import JobReference, make_job_reference, run_job_reference
from survsweep.store.sweeps import Job, Sweep

_MAX_ARRAY_SIZE = 1000  # Slurm's default limit
_DEFAULT_MINUTES = 240
_COMMAND_TIMEOUT_SECONDS = 60
_MAX_DELAY_SECONDS = 60
_MAX_REFUSALS = 3
_MAX_TRANSIENT_FAILURES = 65  # about an hour
_RESERVED_OPTIONS = {"job_name", "array", "parsable", "quiet", "wait", "wrap", "test_only"}

# Slurm prints "job submit limit" for every accounting policy, after the policy's name if the site reports it.
_QUEUE_LIMIT = re.compile(r"(Max|Grp)Submit|\A(?!.*(QOS|Assoc)[A-Z]).*job submit limit", re.DOTALL)
_ARRAY_LIMIT = re.compile("Invalid job array specification")
_TRANSIENT_ERROR = re.compile(
    "timed out|unable to contact|temporarily|try again|connection|zero bytes|standby mode|unexpected message", re.I
)


class SlurmLauncher(Launcher):
    """Identifies its jobs by name in `squeue`, since many clusters have no accounting database."""

    def __init__(self, spec: SweepSpec) -> None:
        super().__init__(spec)
        # submitit spells its parameters with underscores, and an option must replace the parameter of its name.
        self._options = {key.replace("-", "_"): value for key, value in spec.launcher.options.items()}
        if reserved := sorted(self._options.keys() & _RESERVED_OPTIONS):
            option = reserved[0].replace("_", "-")
            raise InputError(f"Remove launcher.options.{option}: with it, survsweep cannot track its Slurm jobs.")
        clusters = os.environ.get("SBATCH_CLUSTERS") or self._options.get("clusters") or self._options.get("cluster")
        self._cluster_options = [[f"--clusters={name}"] for name in str(clusters).split(",")] if clusters else [[]]
        self._name: str | None = None
        self._job_ids: dict[Job, str] = {}
        self._arrays: list[tuple[set[Job], float]] = []
        """Each array's active jobs, and how many of them may run at once."""
        self._array_size = _MAX_ARRAY_SIZE
        self._failure_count = 0
        self._refusal_counts: Counter[int] = Counter()
        """Consecutive failures that may end the sweep, by the number that is allowed for their kind."""
        self._last_cause = ""
        self._start_time = self._query_time = self._retry_time = time.monotonic()

    def submit_jobs(self, jobs: Sequence[Job]) -> None:
        if self._name is None:
            self._name = f"survsweep-{sha256(bytes(jobs[0].sweep.directory.resolve())).hexdigest()[:12]}"
            self._cancel_jobs()  # those of an earlier launch that was killed
        super().submit_jobs(jobs)

    def close(self) -> None:
        if self._name:
            self._cancel_jobs()
        self._name = None

    def _count_free_workers(self) -> float:
        return (self.spec.workers or math.inf) - sum(min(len(jobs), limit) for jobs, limit in self._arrays)

    def _start_jobs(self, jobs: Sequence[Job]) -> int:
        submitted_count = 0
        while (free_count := self._count_free_workers()) > 0 and time.monotonic() >= self._retry_time:
            # An array's limit is fixed, so an array has more jobs than its limit only if it gets all the workers.
            size = min(self._array_size, free_count if self._arrays or jobs[0].replica else math.inf)
            if not (array := jobs[submitted_count : submitted_count + int(size)]):
                break
            try:
                self._submit_array(array, int(min(free_count, len(array))))
                submitted_count += len(array)
            except FailedJobError as error:
                self._handle_failure(str(error), len(array))
        return submitted_count

    def _submit_array(self, jobs: Sequence[Job], max_running: int) -> None:
        directory = _prepare_log_directory(jobs[0].sweep, str(self._name))
        executor = SlurmExecutor(directory)
        executor.update_parameters(array_parallelism=max_running, **self._build_parameters(jobs))
        try:
            with redirect_stderr(io.StringIO()):  # submitit prints each error that it raises
                submitted = executor.map_array(_run_slurm_job, [make_job_reference(job) for job in jobs])
        except FailedJobError:
            for file in (*directory.glob("[0-9a-f]" * 32 + ".pkl"), *directory.glob(".submission_file_*")):
                file.unlink()  # submitit's temporary files
            raise
        self._job_ids |= {job: slurm_job.job_id for job, slurm_job in zip(jobs, submitted, strict=True)}
        self._arrays.append((set(jobs), max_running))
        self._failure_count = 0
        self._refusal_counts.clear()

    def _handle_failure(self, cause: str, array_size: int) -> None:
        """Halve the array size or schedule a retry. Raises InputError once nothing can change sbatch's answer."""
        is_queue_limit = _QUEUE_LIMIT.search(cause)
        if array_size > 1 and (is_queue_limit or _ARRAY_LIMIT.search(cause)):
            self._array_size = array_size // 2
            return
        self._failure_count += 1
        # A limit that is hit with no job of this user in the queue is zero, unless it is a group's.
        is_queue_full = is_queue_limit and ("GrpSubmit" in cause or self._list_job_ids() != set())
        max_failures = _MAX_TRANSIENT_FAILURES if _TRANSIENT_ERROR.search(cause) else _MAX_REFUSALS
        self._refusal_counts[max_failures] += 1
        if is_queue_full or self._job_ids:  # ending the sweep would cancel its queued jobs
            self._refusal_counts.clear()
        elif self._refusal_counts[max_failures] >= max_failures:
            raise InputError(f"Slurm refused the jobs. Check the launcher's settings.\n{cause}")
        if cause != self._last_cause:
            self._last_cause = cause
            self.on_message(f"sbatch failed, and will be retried: {' '.join(cause.splitlines())}")
        self._retry_time = time.monotonic() + min(2 ** (self._failure_count - 1), _MAX_DELAY_SECONDS)
        self._query_time = -math.inf

    def _stop_jobs(self, jobs: Sequence[Job]) -> None:
        self._cancel_jobs(*(self._job_ids[job] for job in jobs))

    def _collect_exits(self, timeout_seconds: float) -> dict[Job, str]:
        time.sleep(timeout_seconds)
        # The query interval grows with the sweep's duration, to limit the load on the controller.
        now = time.monotonic()
        if now - self._query_time < min((now - self._start_time) / 20, _MAX_DELAY_SECONDS):
            return {}
        self._query_time = now
        if (queued_ids := self._list_job_ids(f"--name={self._name}")) is None:
            return {}
        if unknown_ids := queued_ids - set(self._job_ids.values()):  # sbatch can time out and still submit
            self._cancel_jobs(*unknown_ids)
        exit_causes = {
            job: f"The Slurm job {job_id} ended early: see its log in {job.sweep.directory / 'slurm'}. "
            "It may need more launcher.minutes or launcher.memory_gb, or its node may not mount that directory."
            for job, job_id in self._job_ids.items()
            if job_id not in queued_ids
        }
        if exit_causes:
            self._job_ids = {job: job_id for job, job_id in self._job_ids.items() if job not in exit_causes}
            self._arrays = [(active, limit) for jobs, limit in self._arrays if (active := jobs - exit_causes.keys())]
            self._array_size = min(max(self._array_size, len(exit_causes)), _MAX_ARRAY_SIZE)
            self._retry_time, self._failure_count = now, 0
        return exit_causes

    def _list_job_ids(self, *filters: str) -> set[str] | None:
        """Return the IDs of the user's queued and running jobs, or None if a controller does not respond."""
        output = self._run_command("squeue", "--all", "--array", "--noheader", "--format=%i", *filters)
        return None if output is None else set(re.findall(r"^\s*(\d[\d_]*)\s*$", output, re.MULTILINE))

    def _cancel_jobs(self, *job_ids: str) -> None:
        """Cancel these jobs of the sweep, or all its jobs if no ID is passed."""
        self._run_command("scancel", f"--name={self._name}", *job_ids)

    def _run_command(self, command: str, *arguments: str) -> str | None:
        """Run `command` for this user on each of the sweep's clusters. Return its output, or None if a run fails."""
        # Variables such as SQUEUE_STATES would hide some of the jobs.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
        output, has_failed = "", False
        for cluster_option in self._cluster_options:
            argv = [command, *cluster_option, f"--user={getpass.getuser()}", *arguments]
            try:
                output += subprocess.check_output(
                    argv, stderr=subprocess.DEVNULL, text=True, timeout=_COMMAND_TIMEOUT_SECONDS, env=environment
                )
            except subprocess.SubprocessError:
                has_failed = True
        return None if has_failed else output

    def _build_parameters(self, jobs: Sequence[Job]) -> dict[str, object]:
        launcher, options = self.spec.launcher, self._options
        worker_bytes = max(estimate_worker_bytes(job.data.account) for job in jobs)
        megabytes = math.ceil(launcher.memory_gb * 1024 if launcher.memory_gb else 2 * worker_bytes / 2**20)
        # sbatch accepts only one of --mem, --mem-per-cpu and --mem-per-gpu.
        has_memory_option = any(
            key in options or f"SBATCH_{key.upper()}" in os.environ for key in ("mem_per_cpu", "mem_per_gpu")
        )
        gpu_count = int(self.spec.device.startswith("cuda")) if launcher.gpus is None else math.ceil(launcher.gpus)
        return {
            "job_name": self._name,
            "partition": launcher.partition,
            "account": launcher.account,
            "time": launcher.minutes or _DEFAULT_MINUTES,
            "cpus_per_task": 1,
            "mem": None if has_memory_option else f"{megabytes}M",
            "gres": f"gpu:{gpu_count}" if gpu_count else None,
            "additional_parameters": options if "no_requeue" in options else {"requeue": True} | options,
            "setup": [
                'export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"',  # Slurm sets it only if it allocates a GPU
                *launcher.setup,
                shlex.join(["export", *map("=".join, WORKER_ENVIRONMENT.items())]),
            ],
            "wckey": None,
            "stderr_to_stdout": True,
            "use_srun": False,
        }


def _run_slurm_job(job_reference: JobReference) -> None:
    # submitit ignores SIGTERM to gain time for a checkpoint, but the journal is always up to date.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    run_job_reference(job_reference)


def _prepare_log_directory(sweep: Sweep, job_name: str) -> Path:
    """Return the log directory, or a link to it if its path has characters that Slurm or submitit would expand."""
    directory = sweep.directory / "slurm"
    directory.mkdir(exist_ok=True)
    if not set(str(directory)) & set("%\\'\"#"):
        return directory
    link = Path.home() / ".cache" / "survsweep" / "slurm" / job_name
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(directory.resolve())
    return link
