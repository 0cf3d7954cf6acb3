"""Saved views for the MLflow UI, whose table shows no score or hyperparameter by default."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from mlflow import MlflowClient

from survsweep.core.metrics import get_metrics
from survsweep.core.tasks import TASKS
from survsweep.store.sweeps import Sweep

type ViewState = dict[str, Any]

MODELS_VIEW, SWEEPS_VIEW = "survsweep-0", "survsweep-1"
_MAX_SAMPLED_TRIALS = 200
_MAX_AXES_PER_CHART = 4
_NAME_COLUMN, _CREATED_COLUMN = "attributes.`Run Name`", "runDateAndNestInfo"
_MIN_WIDTHS = {"verdict": 82, "interval": 125, "state": 95, "reason": 110, "members": 300}
_MIN_WIDTHS |= {"blocks": 150, "covariates": 200, "sweep": 110, "reference": 110}
"""In pixels, for the columns whose values are wider than their headers."""


@dataclass
class _StageColumns:
    objective: str | None = None
    param_sets: set[frozenset[str]] = field(default_factory=set)
    """The names of a trial's hyperparameters, which differ between trials if some are conditional."""


class ViewWriter:
    """Saves a sweep's views as tags of its experiment. A trial view gains its columns as the trials are written."""

    def __init__(self, client: MlflowClient, experiment_id: str, sweep: Sweep) -> None:
        self._client, self._experiment_id, self._sweep = client, experiment_id, sweep
        experiment = client.get_experiment(experiment_id)
        self._creation_time, self._saved_tags = experiment.creation_time or 0, dict(experiment.tags)
        self._stages = {
            (model, stage): _StageColumns()
            for dataset in sweep.record.datasets.values()
            for model, stages in dataset.stages.items()
            for stage, is_searched in stages.items()
            if is_searched and "'" not in stage
        }
        for model, stage in self._stages:
            query = _format_trial_filter(model, stage)
            for run in client.search_runs([experiment_id], query, max_results=_MAX_SAMPLED_TRIALS):
                self.add_trial(model, stage, run.data.params, run.data.metrics)

    def add_trial(self, model: str, stage: str, params: Iterable[str], metrics: Iterable[str]) -> None:
        """Record the names of a trial's params and metrics, for the next `save_views`."""
        if columns := self._stages.get((model, stage)):
            columns.param_sets.add(frozenset(params))
            objectives = (name.partition("_")[2] for name in metrics if name.startswith(("inner_", "last_")))
            columns.objective = columns.objective or next(objectives, None)

    def save_views(self) -> None:
        """Write the views that have changed."""
        views = list(_build_score_views(self._sweep))
        for (model, stage), columns in self._stages.items():
            state = _build_trial_view(self._sweep, columns) | {"searchFilter": _format_trial_filter(model, stage)}
            views.append((f"Trials of {model}: {stage}", state))
        for index, (name, state) in enumerate(views):
            # The UI lists the newest view first.
            view = {"name": name, "createdAt": self._creation_time - index, "state": json.dumps(state)}
            key, value = f"mlflow.sharedViewState.survsweep-{index}", json.dumps(view)
            if self._saved_tags.get(key) != value:
                self._client.set_experiment_tag(self._experiment_id, key, value)
                self._saved_tags[key] = value


def _format_trial_filter(model: str, stage: str) -> str:
    return f"tags.model = '{model}' and tags.stage = '{stage}'"


def _build_score_views(sweep: Sweep) -> Iterator[tuple[str, ViewState]]:
    spec = sweep.spec
    primary = TASKS[spec.task].primary_metric
    score = f"metrics.test_{primary}"
    best_first = _build_sort_order(score, get_metrics(spec.task)[primary].direction == "minimize")
    summaries = best_first | {"searchFilter": "tags.level = 'summary'"}
    conclusion = [score, "tags.verdict", "metrics.difference", "tags.interval"]
    other_scores = [f"metrics.test_{name}" for name in get_metrics(spec.task) if name != primary]
    search = ["metrics.search_gain", "metrics.member_count", f"metrics.inner_{spec.objective}"]
    interval = ["metrics.difference_ci_lower", "metrics.difference_ci_upper"]
    columns = [*conclusion, *interval, "tags.reference", f"{score}_sd", "metrics.splits", *other_scores, *search]
    yield "Models", _select_columns(columns, 170) | summaries
    cohort = [f"params.{name}" for name in ("patients", "events", "blocks", "covariates", "endpoint", "search", "seed")]
    columns = [*conclusion[:2], "params.sweep", *cohort, "tags.search.trials", *conclusion[2:], "params.data_hash"]
    yield "Compare sweeps", _select_columns(columns, 200) | summaries
    splits = _select_columns([score, *search, *other_scores, "tags.members", "tags.reason"], 220)
    yield "Splits", splits | best_first | {"searchFilter": "tags.level = 'split'"}
    # The UI loads 100 runs at a time, and nests them only when it sorts by start time. Parents start first.
    nested = _select_columns([score, "tags.verdict", *search, "tags.state"], 340)
    yield "All runs, nested", nested | {"orderByKey": "attributes.start_time", "orderByAsc": True}


def _build_trial_view(sweep: Sweep, stage: _StageColumns) -> ViewState:
    """Return a stage's trials, best first, with parallel-coordinates plots of its hyperparameters."""
    objective = stage.objective or sweep.spec.objective
    params = sorted(frozenset().union(*stage.param_sets))
    columns = [f"metrics.inner_{objective}", "tags.state", "tags.split", "tags.reason"]
    state = _select_columns([*columns, *(f"params.{name}" for name in params)], 260)
    state |= _build_sort_order(columns[0], objective != sweep.spec.objective or sweep.spec.direction == "minimize")
    # A plot omits each trial that lacks one of its axes, so conditional hyperparameters get plots of their own.
    groups: dict[frozenset[frozenset[str]], list[str]] = {}
    for name in params:
        groups.setdefault(frozenset(names for names in stage.param_sets if name in names), []).append(name)
    axis_lists = [
        axes
        for param_sets in sorted(groups, key=len, reverse=True)
        for axes in batched(groups[param_sets], _MAX_AXES_PER_CHART, strict=False)
    ]
    chart = {"type": "PARALLEL", "selectedMetrics": [f"last_{objective}"], "metricSectionId": "s", "showAllRuns": True}
    charts = [chart | {"uuid": f"c{index}", "selectedParams": axes} for index, axes in enumerate(axis_lists)]
    section = {"uuid": "s", "name": "Search", "display": True, "columns": 1, "cardHeight": 360}
    state |= {"compareRunCharts": charts, "compareRunSections": [section], "isAccordionReordered": True}
    return state | {"runsHiddenMode": "SHOW_ALL"}


def _select_columns(columns: list[str], name_width: int) -> ViewState:
    """Return a state that shows `columns`, each `KIND.NAME`, in this order and wide enough for their headers."""
    # The creation time can't be hidden, so it is narrowed to its status icon.
    widths = {_NAME_COLUMN: name_width, _CREATED_COLUMN: 40}
    for index, column in enumerate(columns):
        name, padding = column.partition(".")[2], 23 if index else 40  # the first column has the sort icon
        widths[_format_column_id(column)] = max(_MIN_WIDTHS.get(name, 0), padding + 7 * len(name))
    return {"selectedColumns": list(widths)[2:], "columnOrder": list(widths), "columnWidths": widths}


def _build_sort_order(column: str, ascending: bool) -> ViewState:
    return {"orderByKey": _format_column_id(column), "orderByAsc": ascending}


def _format_column_id(column: str) -> str:
    kind, _, name = column.partition(".")
    return f"{kind}.`{name}`"
