"""A job: search on the training patients, refit on them, and score the test patients once."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from survsweep.core.errors import FitError
from survsweep.core.pipeline import Pipeline
from survsweep.core.seeds import derive_seed
from survsweep.core.step import FitContext, Patients, convert_to_tensors
from survsweep.core.sweep_spec import SweepSpec
from survsweep.data.storage import open_cohort
from survsweep.evaluation.task import Evaluation, create_task
from survsweep.execution.shared_trials import JobEndedError, run_shared_batch
from survsweep.execution.warm_start import find_source_config, find_source_job, has_same_scores
from survsweep.search.search import ModelSearch, StageSelection
from survsweep.search.study import StageStudy
from survsweep.search.trials import run_sequentially
from survsweep.search.warm_start import WarmStart
from survsweep.store.journal import JournalReader, open_journal_storage
from survsweep.store.records import TEST, TRAIN, JobProgress, JobResult, MemberResult, StageResult
from survsweep.store.sweeps import Job


@dataclass(frozen=True)
class JobOutput:
    result: JobResult
    progress: JobProgress
    pipeline: Pipeline
    train: Patients


def run_job(job: Job, device: str = "cpu") -> JobOutput:
    """Run the job from its first unfinished trial. The caller must hold the job's lock."""
    start_time, spec = time.monotonic(), job.sweep.spec
    train = load_patients(job, TRAIN)
    test = None if job.split is None else load_patients(job, TEST)
    last_trial_time = start_time

    def write_progress(studies: Sequence[StageStudy]) -> None:
        nonlocal last_trial_time
        _summarise_progress(job, studies).write(job.progress_file, durable=False)
        last_trial_time = time.monotonic()

    if job.get_state() == "waiting":
        write_progress([])
    search = create_search(spec, job.model, train, job.split_name, device)
    storage = open_journal_storage(job.journal_file) if search.stages else None
    oracle = test if spec.get_model(job.model).is_oracle else None
    runner = partial(run_shared_batch, job) if spec.search.parallel_trials > 1 else run_sequentially
    found = search.run(storage, write_progress, oracle, _load_warm_start(job), runner)
    pipeline, evaluation, default_metrics = found.fit.pipeline, Evaluation({}), {}
    if test is not None:
        evaluation = search.evaluate_fit(found.fit, test)
        if found.best_params:
            with suppress(FitError):
                defaults = (
                    evaluation if found.has_defaults else search.evaluate_fit(search.fit_model({}, oracle=oracle), test)
                )
                default_metrics = defaults.metrics
                risks = {"default_risk": defaults.predictions["risk"]} if defaults.predictions else {}
                evaluation = replace(evaluation, details=evaluation.details | risks)
        if evaluation.predictions:
            columns = {"sample": test.samples, "time": test.outcome.time, "event": test.outcome.event}
            patients = {name: column.tolist() for name, column in columns.items()}
            evaluation = replace(evaluation, predictions=patients | evaluation.predictions)
    members = [MemberResult(trial=trial.number, weight=weight, params=trial.params) for trial, weight in found.members]
    input_counts = {name: len(block.features) for name, block in train.blocks.items()}
    result = JobResult(
        budget=job.sweep.budget,
        stages=list(map(_summarise_stage, found.stages)),
        best_params=found.best_params,
        members=members if len(members) > 1 else [],
        metrics=evaluation.metrics,
        default_metrics=default_metrics,
        predictions=evaluation.predictions,
        details=evaluation.details,
        curves=found.fit.curves,
        feature_counts={"input": input_counts} | found.fit.feature_counts,
        seconds=time.monotonic() - start_time,
    )
    progress = _summarise_progress(job, [selection.study for selection in found.stages])
    seconds = progress.seconds + time.monotonic() - last_trial_time
    return JobOutput(result, progress.model_copy(update={"finished": True, "seconds": seconds}), pipeline, train)


def run_replica(job: Job, device: str = "cpu") -> None:
    """Evaluate a share of the job's trials for the worker that holds its lock, and write nothing else."""
    search = create_search(job.sweep.spec, job.model, load_patients(job, TRAIN), job.split_name, device)
    storage = JournalReader(job.journal_file).copy_studies()
    with suppress(JobEndedError):
        search.search_stages(storage, None, _load_warm_start(job), partial(run_shared_batch, job))


def load_patients(job: Job, side: str) -> Patients:
    """Return the job's TRAIN or TEST patients, with shuffled outcomes if the sweep is a control."""
    cohort = open_cohort(job.sweep.root / job.data.cohort)
    rows = np.flatnonzero(np.array(list(job.split_assignment)) == side)
    patients = convert_to_tensors(cohort if len(rows) == len(cohort) else cohort.take(rows))
    if not job.sweep.spec.evaluation.shuffle_outcomes:
        return patients
    # One permutation for all splits would repeat its chance associations in each of them.
    rng = np.random.default_rng(derive_seed(job.sweep.spec.seed, job.split_name, side))
    return replace(patients, known_outcome=patients.outcome.take(rng.permutation(len(rows))))


def create_search(spec: SweepSpec, model: str, train: Patients, split_name: str, device: str) -> ModelSearch:
    """Return the search of the model named `model`, seeded for the split `split_name`."""
    context = FitContext(
        derive_seed(spec.seed, split_name), device=device, precision=spec.precision, trainer=spec.trainer
    )
    return ModelSearch(spec.get_model(model), train, create_task(spec.task, spec.evaluation), spec.search, context)


def _load_warm_start(job: Job) -> WarmStart | None:
    if model := find_source_config(job):
        return WarmStart(model, [member.params for member in model.members] or [{}])
    if not ((source := find_source_job(job)) and (result := source.read_result())):
        return None
    journal, trials = JournalReader(source.journal_file), {}
    for stage in result.stages if has_same_scores(source, job) else ():
        if study := journal.load_study(stage.study):
            trials[stage.name] = study.user_attrs["stage"]["frozen"], study.get_trials(deepcopy=False)
    return WarmStart(source.sweep.spec.get_model(source.model), [result.best_params], trials)


def _summarise_progress(job: Job, studies: Sequence[StageStudy]) -> JobProgress:
    return JobProgress(
        budget=job.sweep.budget,
        trials=sum(len(study.trials) for study in studies),
        studies=[study.name for study in studies],
        seconds=sum(study.seconds for study in studies),
    )


def _summarise_stage(selection: StageSelection) -> StageResult:
    study, trial = selection.study, selection.ranked_trials[0]
    return StageResult(
        name=study.stage.name,
        study=study.name,
        objective=study.stage.objective,
        best_trial=trial.number,
        best_value=trial.values[0],
        failed_refits=selection.failed_refits,
    )
