"""Finds what a job may learn from `search.warm_start`: never anything that has seen its test patients."""

from typing import Any

from survsweep.core.errors import InputError
from survsweep.core.model_spec import ModelSpec
from survsweep.execution.plugin_hashes import find_plugin_changes
from survsweep.store.sweeps import Job, Sweep

_SCORING_SETTINGS: Any = {
    "seed": True,
    "precision": True,
    "trainer": True,
    "evaluation": {"test_share", "folds", "shuffle_outcomes", "design"},
}


def find_source_job(job: Job) -> Job | None:
    """Return the earlier sweep's finished job of the same model, data and split, with the same training patients."""
    spec = job.sweep.spec
    if not spec.search.warm_start or spec.warm_start_config:
        return None
    source = Sweep.find(job.sweep.root, spec.search.warm_start)
    matches = (other for other in source.jobs if _get_identity(other) == _get_identity(job)) if source else ()
    for other in matches:
        if other.get_state() == "finished" and not _has_seen_test_patients(other.sweep.spec.get_model(job.model), job):
            return other
    return None


def find_source_config(job: Job) -> ModelSpec | None:
    """Return the config's model of the job's name. One that was tuned on this cohort serves only the final job."""
    if not (config := job.sweep.spec.warm_start_config):
        return None
    model = next((model for model in config.models if model.name == job.model), None)
    dataset = next(source for source in job.sweep.spec.datasets if source.label == job.dataset)
    keys = {"source", "path", "files", "cohort", "seed"}
    is_same_source = dataset.model_dump(include=keys) in [source.model_dump(include=keys) for source in config.datasets]
    return model if model and not _has_seen_test_patients(model, job, is_same_source) else None


def has_same_scores(source: Job, job: Job) -> bool:
    """Whether a trial of `source` would score the same in `job`."""
    old, new = source.sweep.spec, job.sweep.spec
    return (
        old.model_dump(include=_SCORING_SETTINGS) == new.model_dump(include=_SCORING_SETTINGS)
        and list(old.search.get_objectives(old.task)) == list(new.search.get_objectives(new.task))
        and not any(find_plugin_changes(source.sweep, new.plugins))
    )


def validate_warm_start(sweep: Sweep) -> None:
    """Raise InputError if no job of a new sweep can use its `search.warm_start`."""
    search = sweep.spec.search
    if not search.warm_start:
        return
    if search.sampler is None:
        raise InputError("search.warm_start needs a search, and search=none has none.")
    if not sweep.spec.warm_start_config:
        Sweep.open(sweep.root, search.warm_start)
    if not any(find_source_job(job) or find_source_config(job) for job in sweep.jobs):
        raise InputError(
            f"No job can use search.warm_start={search.warm_start}. A sweep must have a finished job of the same "
            "model, data and split. A config must have a model of the same name. If it was tuned on this cohort, it "
            "serves only the final job (evaluation.final=true)."
        )


def _get_identity(job: Job) -> tuple[object, ...]:
    return job.data.account.data_hash, job.model, job.split, job.split_assignment


def _has_seen_test_patients(model: ModelSpec, job: Job, is_same_source: bool = False) -> bool:
    is_tuned_here = model.tuned_on is not None and (is_same_source or model.tuned_on == job.data.account.data_hash)
    return job.split is not None and is_tuned_here
