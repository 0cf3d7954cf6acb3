"""The name, params, metrics and tags of each MLflow run. They never include a patient's ID or prediction.

Scores are `inner_<metric>` on the inner folds and `test_<metric>` on test patients, at every level.
Hyperparameters have the names of their overrides, without the prefix `model.`. Only learning curves have steps.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from survsweep.core.model_spec import ModelSpec, SearchSpace
from survsweep.core.tasks import TASKS
from survsweep.store.journal import TrialRecord
from survsweep.store.records import JobFailure, JobResult
from survsweep.store.sweeps import Job

TRIAL_TAGS = {"level", "dataset", "model", "split", "stage", "state", "reason"}
_MAX_CURVE_POINTS = 200
_COMPARISON_COLUMNS = {
    "difference": "difference",
    "difference_ci_lower": "low",
    "difference_ci_upper": "high",
    "search_gain_ci_lower": "search_gain_low",
    "search_gain_ci_upper": "search_gain_high",
}


@dataclass
class RunContent:
    """What to log to a run. Each metric is a tuple of name, value and step."""

    params: dict[str, Any] = field(default_factory=dict)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)
    tags: dict[str, Any] = field(default_factory=dict)


def format_run_name(job: Job, trial: TrialRecord | None = None) -> str:
    """Return a name for the run of `job`, or of one of its trials, that is unique in the sweep."""
    parts = [job.dataset] if len(job.sweep.record.datasets) > 1 else []
    parts += [job.model, job.split_label, *([f"{trial.stage} {trial.number}"] if trial else [])]
    return " / ".join(parts)


def build_summary_start(job: Job) -> RunContent:
    """Return the settings that the jobs of one dataset and model share, which tell one sweep from another."""
    spec, dataset, model = job.sweep.spec, job.data.account, job.sweep.spec.get_model(job.model)
    params = {"sweep": job.sweep.name, "dataset": job.dataset, "model": job.model, "seed": spec.seed}
    params |= {"search": spec.search.sampler_name, "search.mode": spec.search.mode, "search.objective": spec.objective}
    params |= {"evaluation.folds": spec.evaluation.folds, "data_hash": dataset.data_hash, "endpoint": dataset.endpoint}
    params |= {"patients": dataset.patients, "events": dataset.events}
    params |= {"blocks": ", ".join(dataset.blocks) or "none", "covariates": ", ".join(dataset.clinical) or "none"}
    tags = _build_tags(job, "summary") | {"search.trials": spec.search.trials, "verdict": "pending"}
    tags |= {"reference": "chance" if spec.evaluation.shuffle_outcomes else spec.evaluation.yardstick or "none"}
    tags |= {f"version.{library}": version for library, version in job.sweep.record.versions.items()}
    cautions = {
        "simulated": dataset.simulated,
        "uses_follow_up": bool(dataset.follow_up_covariates),
        "shuffled_outcomes": spec.evaluation.shuffle_outcomes,
        "oracle": model.is_oracle,
    }
    tags |= {caution: "true" for caution, applies in cautions.items() if applies}
    fixed_values = _list_fixed_values(model, is_searched=spec.search.sampler is not None)
    return RunContent(fixed_values | params, tags=tags | {"mlflow.note.content": model.description})


def build_summary_scores(job: Job, results: list[JobResult], step: int) -> RunContent:
    """Return the mean of each score over `results`, the finished outer splits, at `step`."""
    scores = [_collect_scores(job, result) for result in results]
    metrics = [("splits", float(len(results)), step)]
    for name in dict.fromkeys(name for score in scores for name in score):
        if values := [score[name] for score in scores if math.isfinite(score.get(name, math.nan))]:
            metrics.append((name, fmean(values), step))
        if len(values) > 1 and name.startswith("test_"):
            metrics.append((f"{name}_sd", stdev(values), step))
    return RunContent(metrics=metrics)


def build_verdict(row: Mapping[Any, Any] | None) -> RunContent:
    """Return the comparison with the reference model in `row` of `Results.summary()`; None without a test score."""
    if row is None:
        return RunContent(tags={"verdict": "no test score"})
    metrics = [(name, float(row[column]), 0) for name, column in _COMPARISON_COLUMNS.items()]
    interval = f"{row['low']:.3f} to {row['high']:.3f}" if math.isfinite(row["low"]) else ""
    return RunContent(metrics=metrics, tags={"verdict": row["verdict"] or "not compared", "interval": interval})


def dump_dataset_summary(job: Job) -> dict[str, Any]:
    """Return the dataset's summary without the fields that quote excluded files, columns and cells, and so IDs."""
    return job.data.account.model_dump(exclude={"notes", "clinical_left_out"})


def build_split_start(job: Job) -> RunContent:
    """Return what is known of a job before it runs."""
    params = {"dataset": job.dataset, "model": job.model, "split": job.split_name}
    return RunContent(params, tags=_build_tags(job, "split") | {"split": job.split_name})


def build_split_result(job: Job, result: JobResult) -> RunContent:
    """Return the best hyperparameters, members, scores and learning curves of a finished job."""
    metrics = [(name, value, 0) for name, value in _collect_scores(job, result).items()]
    metrics += [(f"{stage.name}.inner_{stage.objective}", stage.best_value, 0) for stage in result.stages[:-1]]
    for name, curve in result.curves.items():
        stride = math.ceil(len(curve) / _MAX_CURVE_POINTS)
        metrics += [(f"curve/{name}", value, epoch) for epoch, value in list(enumerate(curve))[::stride]]
    members = ", ".join(f"trial {member.trial} (weight {member.weight:.3g})" for member in result.members)
    tags = {"members": members or f"trial {result.stages[-1].best_trial}"} if result.stages else {}
    return RunContent(result.best_params, [*metrics, ("seconds", result.seconds, 0)], tags)


def build_split_failure(failure: JobFailure | None) -> RunContent:
    """Return the reason for a failed job. A crash gives only the exception type, since its message can quote IDs."""
    reason = failure.reason if failure else "unknown"
    if failure and failure.traceback:
        reason = f"{reason.partition(':')[0]}: see `survsweep status`"
    return RunContent(tags={"reason": reason})


def build_trial_content(job: Job, trial: TrialRecord) -> RunContent:
    """Return a trial's content. `last_<objective>` is its mean over its first `folds` folds, also if it was pruned."""
    metrics = [("seconds", trial.seconds, 0)]
    if trial.value is not None:
        metrics += [(f"{prefix}_{trial.objective}", trial.value, 0) for prefix in ("inner", "last")]
    elif trial.checkpoints:
        fold_count = max(trial.checkpoints)
        metrics += [(f"last_{trial.objective}", trial.checkpoints[fold_count], 0), ("folds", fold_count, 0)]
    metrics += [
        (f"curve/{name}", value, int(epoch)) for name, points in trial.curves.items() for epoch, value in points
    ]
    tags = _build_tags(job, "trial") | {"split": job.split_name, "stage": trial.stage, "state": trial.state}
    return RunContent(trial.params, metrics, tags | ({"reason": trial.reason} if trial.reason else {}))


def _build_tags(job: Job, level: str) -> dict[str, Any]:
    return {"level": level, "dataset": job.dataset, "model": job.model}


def _list_fixed_values(model: ModelSpec, is_searched: bool) -> dict[str, Any]:
    """Return the hyperparameters that the model's config sets and that no search varies."""
    values = {}
    for name, step in model.steps.items():
        groups = {name: step.params} | {f"{name}.{block}": params for block, params in step.for_block.items()}
        for prefix, params in groups.items():
            for key, value in params.items():
                if not (is_searched and isinstance(value, SearchSpace)):
                    values[f"{prefix}.{key}"] = model.resolve_value(f"{prefix}.{key}", {})
    return values


def _collect_scores(job: Job, result: JobResult) -> dict[str, float]:
    scores = {f"test_{name}": value for name, value in result.metrics.items()}
    if result.inner_score is not None:
        scores |= {f"inner_{job.sweep.spec.objective}": result.inner_score, "member_count": len(result.members) or 1}
    if result.default_metrics:
        primary_metric = TASKS[job.sweep.spec.task].primary_metric
        scores["search_gain"] = result.metrics[primary_metric] - result.default_metrics[primary_metric]
    return scores
