"""The scheduling policy that all launchers share, on a backend in memory."""

import pytest

from survsweep.api import sweeps
from survsweep.execution.launchers.base import Launcher
from survsweep.execution.run import run_jobs
from survsweep.store.records import JobProgress


class FakeLauncher(Launcher):
    def __init__(self, spec):
        super().__init__(spec)
        self.started, self.exits, self.worker_count = [], [], spec.workers

    def close(self):
        pass

    def _count_free_workers(self):
        return self.worker_count - len(self._active)

    def _is_waiting(self, job):
        return False

    def _start_jobs(self, jobs):
        self.started += (jobs := jobs[: self._count_free_workers()])
        return len(jobs)

    def _stop_jobs(self, jobs):
        self.exits += jobs

    def _collect_exits(self, timeout_seconds):
        exits, self.exits = self.exits, []
        return dict.fromkeys(exits, "Preempted.")


@pytest.fixture
def plan_sweep(tmp_path):
    settings = [f"root={tmp_path}", "model=deepsurv", "dataset.patients=60", "dataset.genes=20", "workers=3"]
    settings += ["evaluation.splits=2", "evaluation.final=false", "evaluation.yardstick=null"]
    return lambda *overrides: sweeps.plan([*settings, *overrides])


def write_progress(job, trial_count, *, finished=False):
    progress = JobProgress(budget=job.sweep.budget, trials=trial_count, studies=[], finished=finished, seconds=1)
    progress.write(job.progress_file, durable=False)
    job.result_file.touch()


def test_replicas_get_only_the_workers_that_no_job_needs(plan_sweep):
    sweep = plan_sweep("search.parallel_trials=3")
    (first, second), launcher = sweep.jobs, FakeLauncher(sweep.spec)

    def poll_launcher():
        launcher.started.clear()
        return list(launcher.wait_for_jobs(0)), launcher.started

    launcher.submit_jobs([*first.replicas, first, second, *second.replicas])
    launcher.exits.append(second)
    assert poll_launcher() == ([second], [first, second, first.replicas[0]])

    launcher.submit_jobs([second])  # ahead of the three queued replicas
    launcher.exits.append(second)
    assert poll_launcher() == ([second], [second])

    launcher.worker_count = 2
    launcher.submit_jobs([second])
    assert poll_launcher() == ([first.replicas[0]], [])
    assert poll_launcher() == ([], [second])

    write_progress(second, 1, finished=True)
    launcher.worker_count = 9
    assert set(poll_launcher()[1]) == set(first.replicas)


def test_worker_exits_count_only_without_progress(plan_sweep):
    sweep = plan_sweep()
    job, launcher = sweep.jobs[0], FakeLauncher(sweep.spec)

    def kill_worker():
        write_progress(job, min(len(launcher.started) + 1, 10))
        launcher.exits.append(job)

    run_jobs([job], launcher, print, kill_worker)
    assert len(launcher.started) == 12
    assert "Preempted." in job.read_failure().reason
