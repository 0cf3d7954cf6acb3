"""The Slurm launcher against fake commands and a simulated clock. test_launchers.py runs a real Slurm."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from survsweep.api import sweeps
from survsweep.core.errors import InputError
from survsweep.execution.launchers.base import create_launcher
from survsweep.execution.run import run_jobs
from survsweep.store.records import JobProgress

TIMEOUT_ERROR = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
WALL_TIME_ERROR = "sbatch: error: QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit limit)"
OTHER_TASK = {"name": "other", "cluster": "", "array": 900, "max_running": 0}


class FakeCluster:
    """Runs the queue of plugins/fake_slurm.py: each poll of the sweep ends one running task."""

    def __init__(self, directory, sweep):
        self.state_file, self.sweep = directory / "state.json", sweep
        self.now, self.peak_running, self.messages = 0, 0, []
        state = {"tasks": {}, "submissions": [], "errors": [], "submits_despite_error": False}
        self.state_file.write_text(json.dumps(state | {"max_array_size": 1000, "max_submit_jobs": 1000}))

    def __getattr__(self, name):
        return json.loads(self.state_file.read_text())[name]

    def update_state(self, **values):
        self.state_file.write_text(json.dumps(json.loads(self.state_file.read_text()) | values))

    def advance_clock(self, seconds):
        self.now += 10 * seconds

    @contextmanager
    def open_launcher(self, workers=None, **settings):
        launcher_spec = self.sweep.spec.launcher.model_copy(update=settings)
        spec = self.sweep.spec.model_copy(update={"workers": workers, "launcher": launcher_spec})
        with closing(create_launcher(spec)) as self.launcher:
            yield self.launcher

    def end_task(self, task_id, *, is_lost=False):
        job = next((job for job, job_id in self.launcher._job_ids.items() if job_id == task_id), None)
        if job and not is_lost:
            progress = JobProgress(budget=self.sweep.budget, trials=1, studies=[], finished=True, seconds=1)
            progress.write(job.progress_file, durable=False)
            job.result_file.touch()
        self.update_state(tasks={key: task for key, task in self.tasks.items() if key != task_id})

    def run_sweep(self, lost_ids=(), **settings):
        def advance_queue():
            counts, running_ids = Counter(), []
            for task_id, task in self.tasks.items():
                counts[task["array"]] += 1
                running_ids += [task_id] if counts[task["array"]] <= task["max_running"] else []
            self.peak_running = max(self.peak_running, len(running_ids))
            if running_ids:
                self.end_task(running_ids[0], is_lost=running_ids[0] in lost_ids)
            assert self.now < 10_000

        with self.open_launcher(**settings) as launcher:
            run_jobs(self.sweep.jobs, launcher, self.messages.append, advance_queue)
        assert {job.get_state() for job in self.sweep.jobs} == {"finished"}


@pytest.fixture
def create_cluster(tmp_path, monkeypatch, needs):
    needs(find_spec("submitit"), "submitit")
    source = (Path(__file__).parent / "plugins" / "fake_slurm.py").read_text()
    (directory := tmp_path / "bin").mkdir()
    for command in ("sbatch", "squeue", "scancel", "srun"):
        (directory / command).write_text(f"#!{sys.executable} -IS\n{source}")
        (directory / command).chmod(0o700)
    monkeypatch.setenv("PATH", str(directory))

    def create_fake_cluster(job_count=6, *settings):
        cohort = ["dataset.patients=60", "dataset.genes=20", "dataset.cnvs=0", "evaluation.final=false"]
        common = [f"root={tmp_path}", "launcher=slurm", "model=deepsurv", "evaluation.yardstick=null"]
        sweep = sweeps.plan([*common, *cohort, f"evaluation.splits={job_count}", *settings])
        sweep.save()
        cluster = FakeCluster(directory, sweep)
        clock = SimpleNamespace(monotonic=lambda: cluster.now, sleep=cluster.advance_clock)
        monkeypatch.setattr("survsweep.execution.launchers.slurm.time", clock)
        return cluster

    return create_fake_cluster


@pytest.mark.parametrize("errors", [[TIMEOUT_ERROR] * 4, ["sbatch: error: an unknown problem"] * 2])
def test_a_failed_sbatch_is_retried(create_cluster, errors, capsys):
    (cluster := create_cluster(2)).update_state(errors=errors)
    cluster.run_sweep()
    assert len(cluster.submissions) == 1
    assert cluster.messages == [f"sbatch failed, and will be retried: {errors[0]}"]
    assert "sbatch" not in capsys.readouterr().err
    assert len(list((cluster.sweep.directory / "slurm").glob("*.pkl"))) == 2


def test_an_array_that_was_submitted_despite_a_timeout_is_cancelled(create_cluster):
    (cluster := create_cluster(2)).update_state(errors=[TIMEOUT_ERROR], submits_despite_error=True)
    cluster.run_sweep(workers=2)
    assert (len(cluster.submissions), cluster.peak_running) == (2, 2)


@pytest.mark.parametrize("limit", ["max_submit_jobs", "max_array_size"])
def test_a_site_limit_splits_the_submission(create_cluster, limit):
    (cluster := create_cluster(5)).update_state(**{limit: 2})
    cluster.run_sweep()
    assert cluster.peak_running == (2 if limit == "max_submit_jobs" else 5)
    assert not any("lost its worker" in message for message in cluster.messages)


def test_a_queue_that_the_users_other_jobs_fill_is_waited_out(create_cluster):
    (cluster := create_cluster(1)).update_state(max_submit_jobs=1, tasks={"900": OTHER_TASK})
    with cluster.open_launcher() as launcher:
        launcher.submit_jobs(cluster.sweep.jobs)
        assert [launcher.wait_for_jobs(6) for _ in range(5)] == [{}] * 5
        cluster.end_task("900")
        launcher.wait_for_jobs(6)
        assert list(cluster.tasks) == ["1"]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"errors": ["sbatch: error: invalid partition specified: absent"] * 9}, "invalid partition"),
        ({"errors": [WALL_TIME_ERROR] * 9, "tasks": {"900": OTHER_TASK}}, "QOSMaxWallDuration"),
        ({"max_submit_jobs": 0}, "QOSMaxSubmitJob"),
    ],
)
def test_a_refusal_ends_the_sweep_with_its_cause(create_cluster, state, cause):
    (cluster := create_cluster(2)).update_state(**state)
    with pytest.raises(InputError, match=cause):
        cluster.run_sweep()
    assert cluster.tasks == state.get("tasks", {})


def test_a_refused_resubmission_lets_the_running_jobs_finish(create_cluster):
    (cluster := create_cluster(6)).update_state(errors=[None, *["sbatch: error: Invalid account"] * 99])
    with pytest.raises(InputError, match="Invalid account"):
        cluster.run_sweep(lost_ids=["1_0"])
    assert [job.get_state() for job in cluster.sweep.jobs[1:]] == ["finished"] * 5


def test_resubmissions_never_exceed_workers(create_cluster):
    (cluster := create_cluster()).run_sweep(lost_ids=["1_0", "1_1", "1_3", "2"], workers=2)
    assert cluster.submissions[0]["array"] == "0-5%2"
    assert (cluster.peak_running, len(cluster.messages)) == (2, 4)


@pytest.mark.parametrize("clusters", ["east", "east,west"])
def test_jobs_on_another_cluster_are_submitted_once_and_cancelled_there(create_cluster, clusters):
    cluster = create_cluster(2)
    with cluster.open_launcher(options={"clusters": clusters}) as launcher:
        launcher.submit_jobs(cluster.sweep.jobs)
        assert [launcher.wait_for_jobs(1) for _ in range(2)] == [{}, {}]
        cluster.end_task("1_0")
        assert list(launcher.wait_for_jobs(1)) == cluster.sweep.jobs[:1]
        assert list(cluster.tasks) == ["1_1"]
    assert (len(cluster.submissions), cluster.tasks) == (1, {})


def test_options_replace_the_defaults_that_they_conflict_with(create_cluster):
    cluster = create_cluster(1)
    for options in ({}, {"mem-per-cpu": "4G", "cpus-per-task": "2"}, {"mem_per_gpu": "8G", "no-requeue": True}):
        with cluster.open_launcher(options=options) as launcher:
            launcher.submit_jobs(cluster.sweep.jobs)
            launcher.wait_for_jobs(0)
    default, per_cpu, per_gpu = cluster.submissions
    assert {"mem", "requeue"} <= default.keys()
    assert ("mem" in per_cpu, per_cpu["mem-per-cpu"], per_cpu["cpus-per-task"]) == (False, "4G", "2")
    assert per_gpu.keys() & {"mem", "mem-per-gpu", "requeue", "no-requeue"} == {"mem-per-gpu", "no-requeue"}
    with pytest.raises(InputError, match=r"launcher\.options\.job-name"):
        cluster.run_sweep(options={"job-name": "mine"})


def test_a_job_sees_only_the_gpus_that_slurm_allocated(create_cluster):
    (cluster := create_cluster(1)).run_sweep()
    script = cluster.submissions[0]["script"].partition("# command")[0] + 'echo "${CUDA_VISIBLE_DEVICES-all}"'
    for environment, expected in (({}, "\n"), ({"CUDA_VISIBLE_DEVICES": "2"}, "2\n")):
        assert subprocess.check_output(["/bin/sh", "-c", script], env=environment, text=True) == expected


def test_overrides_reach_sbatch_as_text(create_cluster):
    options = {"mail-type": "END,FAIL", "exclude": "n[01-04]"}
    settings = [f"launcher.options.{key}={value}" for key, value in options.items()]
    (cluster := create_cluster(1, "launcher.partition=cpu,long", "launcher.account=2024_001", *settings)).run_sweep()
    assert cluster.submissions[0].items() >= (options | {"partition": "cpu,long", "account": "2024_001"}).items()


def test_replicas_take_queue_slots_only_while_every_job_runs(create_cluster):
    (cluster := create_cluster(2, "search.parallel_trials=3")).update_state(max_submit_jobs=3)
    jobs = cluster.sweep.jobs
    with cluster.open_launcher() as launcher, ExitStack() as job_locks:
        launcher.submit_jobs([*jobs, *jobs[0].replicas, *jobs[1].replicas])
        launcher.wait_for_jobs(1)
        assert list(cluster.tasks) == ["1_0", "1_1"]
        for job in jobs:
            job_locks.enter_context(FileLock(job.directory / "job.lock"))
        launcher.wait_for_jobs(1)
        assert list(cluster.tasks) == ["1_0", "1_1", "2"]

        cluster.end_task("1_0", is_lost=True)
        cluster.update_state(tasks=cluster.tasks | {"900": OTHER_TASK})  # another program takes the free slot
        launcher.submit_jobs(list(launcher.wait_for_jobs(1)))
        for _ in range(2):
            launcher.wait_for_jobs(1)
        assert launcher._job_ids == {jobs[1]: "1_1", jobs[0]: "3"}
