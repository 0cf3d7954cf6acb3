"""Writes the trials' runs. They are most of an experiment, so they are a backlog that can be paused and resumed."""

from collections import Counter
from collections.abc import Callable

from survsweep.store.journal import JournalReader, TrialRecord
from survsweep.store.sweeps import Job
from survsweep.tracking.content import RunContent, build_trial_content, format_run_name
from survsweep.tracking.runs import PARENT_TAG, TRIALS_TAG, RunIndex, RunKey
from survsweep.tracking.views import ViewWriter

_RUN_STATUSES = {"COMPLETE": "FINISHED", "PRUNED": "KILLED", "FAIL": "FAILED"}


def get_run_key(job: Job) -> RunKey:
    """Return the key of the split run of `job`."""
    return job.dataset, job.model, job.split_name


class TrialMirror:
    """Writes the trials of the jobs whose split runs exist."""

    def __init__(self, runs: RunIndex, views: ViewWriter) -> None:
        self._runs, self._views = runs, views
        self._has_ended: dict[Job, bool] = {}
        self._journals: dict[Job, tuple[JournalReader, Counter[str], str]] = {}

    def add_job(self, job: Job, has_ended: bool) -> None:
        """Add `job` to the backlog, unless its split run records that all its trials are written."""
        if self._runs[get_run_key(job)].tags.get(TRIALS_TAG) != job.sweep.budget:
            self._has_ended[job] = has_ended

    def sync_trials(self, should_pause: Callable[[], bool]) -> bool:
        """Write trials until `should_pause` returns True, and return whether the backlog is empty."""
        for job, has_ended in list(self._has_ended.items()):
            if should_pause() or not self._sync_job(job, should_pause):
                return False
            if has_ended:
                self._complete_job(job)
        return True

    def _sync_job(self, job: Job, should_pause: Callable[[], bool]) -> bool:
        split_id = self._runs[get_run_key(job)].id
        if job not in self._journals or self._journals[job][2] != split_id:  # the split run can have been replaced
            self._runs.load_trials(get_run_key(job))
            self._journals[job] = JournalReader(job.journal_file), Counter(), split_id
        journal, written_counts, _ = self._journals[job]
        for study in progress.studies if (progress := job.read_progress()) else ():
            for trial in journal.get_trials(study, written_counts[study]):
                self._write_trial(job, trial, split_id)
                written_counts[study] += 1
                if should_pause():
                    return False
        return True

    def _write_trial(self, job: Job, trial: TrialRecord, split_id: str) -> None:
        key, status = (*get_run_key(job), trial.study, str(trial.number)), _RUN_STATUSES[trial.state]
        run = self._runs.get(key)
        if run is None or run.status != status or run.is_outdated:
            name, content = format_run_name(job, trial), build_trial_content(job, trial)
            run = self._runs.open_run(key, name, content, trial.started.timestamp())
            self._runs.close_run(run, status, trial.ended.timestamp())
        elif run.tags[PARENT_TAG] != split_id:
            self._runs.log_content(run, RunContent(tags={PARENT_TAG: split_id}))
        self._views.add_trial(job.model, trial.stage, run.params, run.metrics)

    def _complete_job(self, job: Job) -> None:
        result = job.read_result()
        studies = {stage.study for stage in result.stages} if result else None
        for key in self._runs.list_trials(get_run_key(job)):
            if studies is not None and key[3] not in studies:
                self._runs.retire_run(key)
            else:
                del self._runs[key]
        if result:
            self._runs.log_content(self._runs[get_run_key(job)], RunContent(tags={TRIALS_TAG: result.budget}))
        del self._has_ended[job], self._journals[job]
