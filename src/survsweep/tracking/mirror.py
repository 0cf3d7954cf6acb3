"""Brings a sweep's MLflow experiment up to date with its records, from any state."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from survsweep.store.journal import JournalReader
from survsweep.store.records import JobResult
from survsweep.store.sweeps import Job, JobState, Sweep
from survsweep.tracking import content
from survsweep.tracking.content import RunContent
from survsweep.tracking.database import create_client
from survsweep.tracking.experiments import ensure_experiment
from survsweep.tracking.report_run import log_report
from survsweep.tracking.runs import BUDGET_TAG, TRIALS_TAG, Run, RunIndex, RunKey, format_params
from survsweep.tracking.trials import TrialMirror, get_run_key
from survsweep.tracking.views import ViewWriter


@dataclass
class _Summary:
    """The jobs of one model on one dataset."""

    jobs: list[Job] = field(default_factory=list)
    ended_jobs: set[Job] = field(default_factory=set)
    results: list[JobResult] = field(default_factory=list)
    is_open: bool = False
    has_failure: bool = False

    @property
    def budget(self) -> str:
        return f"{self.jobs[0].sweep.budget}, {len(self.jobs)} jobs"


class Mirror:
    """Writes a summary run for each dataset and model, a run for each job below it, and the trials below those.

    A run is closed after its content is written, so a kill leaves nothing incomplete that looks complete.

    Args:
        sweep: The sweep to mirror.
        config: The sweep as a YAML recipe, which is logged as an artifact.
        is_cancelled: Polled between runs. Once it returns True, nothing more is written but statuses.
    """

    def __init__(self, sweep: Sweep, config: str, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        client = create_client(sweep.root)
        self._sweep, self._config, self._is_cancelled = sweep, config, is_cancelled
        self._runs = RunIndex(client, ensure_experiment(client, sweep))
        self._views = ViewWriter(client, self._runs.experiment_id, sweep)
        self._views.save_views()
        self._trials = TrialMirror(self._runs, self._views)
        self._open_jobs: set[Job] = set()
        self._summaries: dict[RunKey, _Summary] = defaultdict(_Summary)
        for job in sweep.jobs:
            self._summaries[job.dataset, job.model].jobs.append(job)

    def sync_runs(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Write a sweep that is not running, and return whether that ended before `should_pause` stopped the trials."""
        self.sync_jobs()
        self._kill_open_runs()
        try:
            self._sync_conclusions()
        finally:  # the trials don't depend on the comparison
            is_complete = self.sync_trials(should_pause)
        return is_complete

    def sync_jobs(self) -> None:
        """Write the summary and split runs of the jobs that have started or ended since the last call."""
        for key, summary in list(self._summaries.items()):
            if self._is_closed(key, summary.budget) and all(self._is_mirrored(job) for job in summary.jobs):
                # Artifacts are written at every launch, since they can be lost apart from the database.
                self._log_settings(summary.jobs[0], self._runs[key])
                for job in summary.jobs:
                    self._sync_job(job, "finished")
                del self._summaries[key]
            else:
                self._sync_summary(key, summary)

    def _sync_conclusions(self) -> None:
        """Write each summary run's verdict, and the report. This reads every result, so it runs once, at the end."""
        if self._is_cancelled():
            return
        from survsweep.report.results import Results

        rows = {(row["dataset"], row["model"]): row for row in Results(self._sweep).summary().to_dict("records")}
        for key, run in self._runs.items():
            if len(key) == 2:
                self._runs.log_content(run, content.build_verdict(rows.get((key[0], key[1]))))
        log_report(self._runs.client, self._runs.experiment_id, self._sweep)

    def sync_trials(self, should_pause: Callable[[], bool]) -> bool:
        """Write trials until `should_pause` returns True, and return whether every recorded trial is written."""
        is_complete = self._trials.sync_trials(lambda: self._is_cancelled() or should_pause())
        self._views.save_views()
        return is_complete

    def _kill_open_runs(self) -> None:
        """Mark the summary and split runs that are still running as killed."""
        for key, run in self._runs.items():
            # A partly written trial stays open, since a killed one is taken to be a pruned one.
            if run.status == "RUNNING" and not key[3:]:
                self._runs.close_run(run, "KILLED")

    @cached_property
    def _start_time(self) -> float:
        """When the sweep began, in seconds since the epoch. Summary and split runs start then, to be listed first."""
        job = self._sweep.jobs[0]
        studies = progress.studies[:1] if (progress := job.read_progress()) else []
        trials = [trial for study in studies for trial in JournalReader(job.journal_file).get_trials(study)]
        created = self._runs.client.get_experiment(self._runs.experiment_id).creation_time
        return min([created / 1000 if created else time.time(), *(trial.started.timestamp() for trial in trials)])

    def _is_closed(self, key: RunKey, budget: str) -> bool:
        if (run := self._runs.get(key)) is None or run.is_outdated:
            return False
        return run.status == "FINISHED" and run.tags.get(BUDGET_TAG) == budget

    def _is_mirrored(self, job: Job) -> bool:
        return self._is_closed(get_run_key(job), self._sweep.budget) and job.get_state() == "finished"

    def _sync_summary(self, key: RunKey, summary: _Summary) -> None:
        result_count = len(summary.results)
        for job in summary.jobs:
            if job in summary.ended_jobs or self._is_cancelled() or (state := job.get_state()) == "waiting":
                continue
            if not summary.is_open:
                name, start = f"{job.model} on {job.dataset}", content.build_summary_start(job)
                run = self._runs.open_run(key, name, start, self._start_time - 0.01)
                self._log_settings(job, run)
                summary.is_open = True
            self._sync_job(job, state)
            if state != "started":
                summary.ended_jobs.add(job)
                summary.has_failure |= state == "failed"
                if job.split is not None and (result := job.read_result()):
                    summary.results.append(result.model_copy(update={"predictions": {}, "details": {}, "curves": {}}))
        if len(summary.results) > result_count:
            # MLflow shows the value at the highest step, which is above 0 in a run that 0.2.0 wrote.
            history = self._runs.client.get_metric_history(self._runs[key].id, "splits")
            step = max((point.step for point in history), default=0)
            self._runs.log_content(
                self._runs[key], content.build_summary_scores(summary.jobs[0], summary.results, step)
            )
        if len(summary.ended_jobs) == len(summary.jobs):
            self._runs.log_content(self._runs[key], RunContent(tags={BUDGET_TAG: summary.budget}))
            self._runs.close_run(self._runs[key], "FAILED" if summary.has_failure else "FINISHED")
            del self._summaries[key]

    def _sync_job(self, job: Job, state: JobState) -> None:
        if self._is_mirrored(job):
            self._log_figures(job)
        else:
            if job not in self._open_jobs:
                self._open_split(job)
            if state != "started":
                self._close_split(job)
        self._trials.add_job(job, has_ended=state != "started")

    def _open_split(self, job: Job, replace: bool = False) -> Run:
        key, start = get_run_key(job), content.build_split_start(job)
        # Params are immutable, and an extended search can have other best values.
        if key in self._runs and (replace or self._runs[key].tags.get(BUDGET_TAG) not in (None, self._sweep.budget)):
            self._runs.retire_run(key)
        start.tags[TRIALS_TAG] = ""
        self._open_jobs.add(job)
        return self._runs.open_run(key, content.format_run_name(job), start, self._start_time - 0.005)

    def _close_split(self, job: Job) -> None:
        run, result = self._runs[get_run_key(job)], job.read_result()
        if result is None:
            self._runs.log_content(run, content.build_split_failure(job.read_failure()))
            self._runs.close_run(run, "FAILED")
            return
        outcome = content.build_split_result(job, result)
        if any(run.params.get(name, value) != value for name, value in format_params(outcome).items()):
            run = self._open_split(job, replace=True)
        self._runs.log_content(run, RunContent(tags={BUDGET_TAG: result.budget, "reason": ""}))
        self._runs.log_content(run, outcome)
        self._log_figures(job)
        self._runs.close_run(run, "FINISHED")

    def _log_settings(self, job: Job, summary_run: Run) -> None:
        self._runs.client.log_text(summary_run.id, self._config, "config.yaml")
        self._runs.client.log_dict(summary_run.id, content.dump_dataset_summary(job), "dataset.json")

    def _log_figures(self, job: Job) -> None:
        for key in (get_run_key(job), get_run_key(job)[:2]) if job.figures_directory.is_dir() else ():
            self._runs.client.log_artifacts(self._runs[key].id, str(job.figures_directory), "figures")
