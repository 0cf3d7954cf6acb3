"""Exports a sweep's best model, or the config of any of its runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.api.export_config import build_replay_spec
from survsweep.api.export_files import CONFIG_FILE_NAME, MODEL_CARD_FILE_NAME, MODEL_DIRECTORY_NAME, replace_export
from survsweep.api.messages import print_to_stderr
from survsweep.config.recipes import format_recipe
from survsweep.core.errors import InputError, suggest_name
from survsweep.core.tasks import TASKS
from survsweep.store.files import write_atomically
from survsweep.store.records import JobResult
from survsweep.store.sweeps import DEFAULT_ROOT, FINAL, Job, Sweep

if TYPE_CHECKING:
    from survsweep.store.journal import TrialRecord


@dataclass(frozen=True)
class ExportResult:
    """The paths that `export` wrote, and the job that they came from."""

    job: Job = field(repr=False)
    config: Path
    model: Path | None
    """None for a trial or an outer split, whose weights are not kept. A sweep of the config fits them."""
    registered: str | None = None
    """Its URI in MLflow's model registry."""
    failure: str | None = None
    """The error message of a trial that failed."""


def export(
    name: str | None,
    out: str | Path,
    *,
    model: str | None = None,
    dataset: str | None = None,
    run: str | None = None,
    root: str | Path = DEFAULT_ROOT,
    force: bool = False,
    register: str | None = None,
    tell: Callable[[str], None] = print_to_stderr,
) -> ExportResult:
    """Write a final job's `config.yaml` and `model/` to the directory `out`.

    Args:
        name: The sweep. It may be None with `run`.
        out: The output directory.
        model: By default, the one with the best inner-fold score on all patients. Test scores never select it.
        dataset: Required if the sweep has several.
        run: An MLflow run ID, instead of `model` and `dataset`. A trial or an outer split gives only a config.
        root: The directory that holds the sweep.
        force: Replace an earlier export in `out`, if it is unmodified.
        register: Also add the model to MLflow's registry under this name.
        tell: Receives messages.
    """
    out, model_directory, trial = Path(out), Path(out, MODEL_DIRECTORY_NAME), None
    if run:
        if model or dataset:
            raise InputError("--run determines the model and the dataset. Omit --model and --dataset.")
        job, trial = _resolve_run(name, Path(root), run)
    elif name:
        job = _select_best_job(Sweep.open(root, name), model, dataset)
    else:
        raise InputError("A sweep name or --run is required. `survsweep status` lists sweeps.")
    has_model = trial is None and job.split is None
    if register and not has_model:
        raise InputError("Only a final job has a model to register. Export this run's config, and sweep it first.")
    if trial is None:
        result = _read_result(job)
        spec = build_replay_spec(job, result.best_params, result.members)
    else:
        spec = build_replay_spec(job, trial.frozen | trial.params)
    with replace_export(out, force) as temporary_directory:
        write_atomically(temporary_directory / CONFIG_FILE_NAME, format_recipe(spec))
        if has_model:
            _write_model(job, temporary_directory / MODEL_DIRECTORY_NAME, model_directory, to_register=bool(register))
    if has_model and (unfinished_count := sum(other.get_state() != "finished" for other in job.sweep.jobs)):
        tell(
            f"The sweep '{job.sweep.name}' is partial: {unfinished_count} of its {len(job.sweep.jobs)} jobs have not "
            "finished. The model is complete, but its card has only the finished splits. "
            f"See: {job.sweep.format_command('status')}"
        )
    failure = _find_trial_failure(job, trial) if trial else None
    if trial and failure:
        tell(f"Trial {trial.number} of {job} failed, so a sweep of its config may fail too: {failure}")
    model_uri = None
    if register:
        from survsweep.tracking.model_registry import register_model

        model_uri = register_model(job, model_directory, register)
    return ExportResult(job, out / CONFIG_FILE_NAME, model_directory if has_model else None, model_uri, failure)


def suggest_export_command(sweep: Sweep) -> str:
    """Return a command line that exports a model of the finished `sweep`'s first dataset to an unused directory."""
    dataset, *other_datasets = sweep.record.datasets
    options = ["--dataset", dataset] if other_datasets else []
    try:
        _select_best_job(sweep, None, dataset)
    except InputError:  # no model can be selected by its score
        models = sweep.record.datasets[dataset].stages
        options += ["--model", next(name for name in models if name != sweep.spec.added_reference_model)]
    names = ("best" if number == 1 else f"best-{number}" for number in count(1))
    out = next(name for name in names if not Path(name).exists(follow_symlinks=False))
    return sweep.format_command("export", *options, "--out", out)


def _find_trial_failure(job: Job, trial: TrialRecord) -> str | None:
    """The error of the trial on the inner folds, or else in its refit on all training patients."""
    if trial.state == "FAIL":
        return trial.reason or "no reason was recorded"
    stages = result.stages if (result := job.read_result()) else []
    return next((stage.failed_refits.get(trial.number) for stage in stages if stage.study == trial.study), None)


def _write_model(job: Job, directory: Path, destination: Path, *, to_register: bool) -> None:
    from survsweep.inference.generation import contains_patient_data
    from survsweep.report.model_card import format_model_card
    from survsweep.store.bundle import copy_bundle, load_bundle
    from survsweep.store.training_patients import write_root_hint
    from survsweep.tracking.pyfunc import add_pyfunc

    copy_bundle(job.model_directory, directory)
    try:
        bundle = load_bundle(directory, job.sweep.spec.plugins)
    except InputError as error:
        raise InputError(
            f"The model of {job} can't be exported: {str(error).replace(str(directory), str(job.model_directory))}"
        ) from None
    if to_register and contains_patient_data(bundle.pipeline):
        raise InputError(
            f"{job.model} can't be registered: its weights are its training patients' own values, and those stay out "
            "of MLflow. Export it without --register, or choose another --model."
        )
    write_atomically(directory / MODEL_CARD_FILE_NAME, format_model_card(job, bundle))
    add_pyfunc(bundle)
    write_root_hint(directory, destination, job.sweep.root)


def _resolve_run(name: str | None, root: Path, run: str) -> tuple[Job, TrialRecord | None]:
    """The run's job, which for a summary is the final one; and the trial, if the run is one."""
    from survsweep.store.journal import JournalReader
    from survsweep.tracking.run_lookup import find_run_key

    sweep, (dataset, model, *subkey) = find_run_key(root, run)
    if name not in (None, sweep.name):
        raise InputError(f"The run {run} belongs to the sweep '{sweep.name}', not to '{name}'.")
    if not subkey:
        return _select_best_job(sweep, model, dataset), None
    job = Job(sweep, dataset, model, None if subkey[0] == FINAL else int(subkey[0]))
    if len(subkey) == 1:
        return job, None
    if not (
        job.journal_file.exists() and (trials := JournalReader(job.journal_file).get_trials(subkey[1], int(subkey[2])))
    ):
        raise InputError(f"The trial of the run {run} is not in {job.journal_file}. Check --root.")
    return job, trials[0]


def _select_best_job(sweep: Sweep, model: str | None, dataset: str | None) -> Job:
    datasets = list(sweep.record.datasets)
    if dataset is None and len(datasets) > 1:
        raise InputError(f"'{sweep.name}' has several datasets. Choose one with --dataset: {', '.join(datasets)}.")
    if (dataset := dataset or datasets[0]) not in datasets:
        raise InputError(f"'{sweep.name}' has no dataset '{dataset}'. {suggest_name(dataset, datasets)}")
    models = list(sweep.record.datasets[dataset].stages)
    if model is not None and model not in models:
        raise InputError(f"'{sweep.name}' has no model '{model}'. {suggest_name(model, models)}")
    if not sweep.spec.evaluation.final:
        raise InputError(f"'{sweep.name}' has no final job. Run its command again with evaluation.final=true.")
    requested = [name for name in models if name != sweep.spec.added_reference_model]
    candidates = (
        [model] if model else [name for name in requested if not sweep.spec.get_model(name).is_oracle] or requested
    )
    if not model and not TASKS[sweep.spec.task].predicts_risk:
        candidates = _exclude_patient_copies(sweep, dataset, candidates)
    if len(candidates) > 1 and sweep.spec.search.sampler is None:
        raise InputError(f"'{sweep.name}' has no inner-fold scores to choose by. Use --model: {', '.join(candidates)}.")
    select_best = max if sweep.spec.direction == "maximize" else min
    return select_best(
        (Job(sweep, dataset, name, None) for name in candidates), key=lambda job: _read_result(job).inner_score or 0
    )


def _exclude_patient_copies(sweep: Sweep, dataset: str, models: list[str]) -> list[str]:
    """A model whose weights are its patients' values is patient data, so it is exported only by name."""
    from survsweep.inference.generation import contains_patient_data
    from survsweep.store.bundle import load_bundle

    remaining = [
        job.model
        for job in (Job(sweep, dataset, name, None) for name in models)
        if job.read_result() is None
        or not contains_patient_data(load_bundle(job.model_directory, sweep.spec.plugins).pipeline)
    ]
    if not remaining:
        raise InputError(
            f"The weights of {', '.join(models)} are the training patients' own values. "
            f"To export that patient data, name the model: --model {models[0]}."
        )
    return remaining


def _read_result(job: Job) -> JobResult:
    if (result := job.read_result()) is None:
        state = f"failed ({failure.reason})" if (failure := job.read_failure()) else "has not finished"
        raise InputError(f"The job {job} {state}. Choose another --model, or see: {job.sweep.format_command('status')}")
    return result
