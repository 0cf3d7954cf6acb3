import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from sweep_helpers import run_sweep_in_process

from survsweep.api import sweeps
from survsweep.api.progress_forecast import ProgressForecast
from survsweep.store.records import JobProgress

PLUGINS = Path(__file__).parents[2] / "benchmarks" / "plugins"
SETTINGS = [f"plugins={PLUGINS}", "dataset.patients=60", "dataset.genes=20", "evaluation.yardstick=null", "name=s"]


def test_a_dry_run_scales_one_fit_up_and_writes_nothing(tmp_path, monkeypatch):
    pauses = []  # the only time that passes, so that a busy machine changes nothing
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr("survsweep.execution.estimate.time", SimpleNamespace(monotonic=lambda: sum(pauses)))
    settings = [*SETTINGS, "model=guess", "model.second.pause=0.3", "search.prune=false", "search.trials=100"]
    estimate = sweeps.estimate_resources(
        sweeps.plan([f"root={tmp_path}", *settings, "evaluation.splits=4", "workers=2"])
    )
    sleep_seconds = 5 * 100 * 5 * 0.3  # jobs, trials, folds
    assert sleep_seconds / 2 * 0.7 < estimate.seconds < sleep_seconds / 2 * 1.3
    assert estimate.total_bytes > 2 * estimate.worker_bytes
    assert not list(tmp_path.iterdir())


def test_a_finished_sweep_needs_no_time(tmp_path):
    settings = [*SETTINGS, "model=nothing", "search=none", "evaluation.splits=1", "evaluation.final=false"]
    run_sweep_in_process(tmp_path, *settings)
    assert sweeps.estimate_resources(sweeps.plan([f"root={tmp_path}", *settings])) is None


def test_the_remaining_time_is_accurate_when_model_costs_differ_100_fold(tmp_path):
    sweep = sweeps.plan(
        [f"root={tmp_path}", *SETTINGS, "model=guess,nothing", "search.trials=9", "evaluation.splits=4"]
    )
    cost, now, updates = {"guess": 10, "nothing": 1000}, 0, []
    forecast = ProgressForecast(sweep, lambda: now)
    for job in sweep.jobs:
        step_count = job.planned_trials + 1
        for step in range(1, step_count + 1):
            now += cost[job.model] / step_count
            seconds = step / step_count * cost[job.model]
            progress = JobProgress(
                budget=sweep.budget, trials=step, studies=[], finished=step == step_count, seconds=seconds
            )
            progress.write(job.progress_file, durable=False)
            job.result_file.touch()
            updates.append((now, *forecast.update_progress()))
    for elapsed, fraction, text in updates[:-1]:
        assert ("about" in text) == (elapsed > 10.01)
        if "about" in text:
            hours, minutes, seconds = map(int, text.split("about ")[1].split()[0].split(":"))
            assert 3600 * hours + 60 * minutes + seconds == pytest.approx(now - elapsed, abs=2)
            assert fraction == pytest.approx(elapsed / now, abs=0.01)
