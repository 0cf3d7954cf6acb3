"""Each search stage's trial history and hyperparameter importance."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from survsweep.core.metrics import get_metrics
from survsweep.report.comparison import ModelResults
from survsweep.report.figures.style import BLACK, BLUE, GREY, ORANGE
from survsweep.report.search_tables import compute_stage_importance
from survsweep.search.importance import MIN_TRIALS
from survsweep.store.journal import JournalReader
from survsweep.store.records import StageResult

_MAX_HYPERPARAMETERS = 8


def list_searched_stages(entry: ModelResults) -> list[StageResult]:
    """Return the representative job's stages that have a search space, or none if a journal is missing."""
    if not all(entry.get_job(split).journal_file.exists() for split in entry.results):
        return []
    has_dimensions = entry.splits.data.stages[entry.model.name]
    return [stage for stage in entry.results[entry.representative_split].stages if has_dimensions[stage.name]]


def draw_search_plot(entry: ModelResults, label: str) -> Figure:
    """Draw a row for each searched stage: its trial history, and its hyperparameter importance."""
    stages = list_searched_stages(entry)
    figure = Figure((7.0, 1.9 * len(stages)))
    journal = JournalReader(entry.get_job(entry.representative_split).journal_file)
    for stage, (history_axes, importance_axes) in zip(
        stages, figure.subplots(len(stages), 2, squeeze=False), strict=True
    ):
        _draw_history(history_axes, entry, stage, journal)
        history_axes.set_title(f"{label}: {stage.name}")
        _draw_importance(importance_axes, entry, stage)
    return figure


def _draw_history(axes: Axes, entry: ModelResults, stage: StageResult, journal: JournalReader) -> None:
    trials, metric = journal.get_trials(stage.study), get_metrics(entry.model.task).get(stage.objective)
    values = np.array([trial.value for trial in trials], float)
    # A stage that isn't scored by one of the task's metrics has a loss of its own.
    select_best = np.fmax if metric and metric.direction == "maximize" else np.fmin
    axes.plot(values, "o", color=BLUE, markersize=2.5)
    axes.step(range(len(values)), select_best.accumulate(values), where="post", color=BLACK, linewidth=0.8)
    axes.plot(stage.best_trial, stage.best_value, "*", color=ORANGE, markersize=9)
    unfinished = np.flatnonzero(np.isnan(values))
    heights = [0.05 if select_best is np.fmax else 0.95] * len(unfinished)  # at the worse end
    axes.plot(unfinished, heights, "x", color=GREY, markersize=3, transform=axes.get_xaxis_transform())
    axes.margins(y=0.18)
    if not metric and np.nanmin(values) > 0 and np.nanmax(values) > 10 * np.nanmin(values):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="Trial", ylabel=metric.title if metric else stage.objective.replace("_", " ").capitalize())


def _draw_importance(axes: Axes, entry: ModelResults, stage: StageResult) -> None:
    shares = compute_stage_importance(entry, stage.name)
    if shares.empty:
        note = f"Importance needs {MIN_TRIALS} trials\nthat differ in score."
        axes.text(0.5, 0.5, note, color=GREY, ha="center", va="center")
        axes.set_axis_off()
        return
    means = shares.mean().sort_index().nlargest(_MAX_HYPERPARAMETERS)
    positions = np.arange(len(means))
    axes.barh(positions, means, color=BLUE, alpha=0.35, height=0.7)
    axes.plot(shares[means.index].to_numpy().ravel(), np.tile(positions, len(shares)), "o", color=BLUE, markersize=2)
    axes.set_yticks(positions, [name.removeprefix(f"{stage.name}.") for name in means.index])
    axes.set(xlabel="Share of importance", ylim=(max(len(means), 4) - 0.5, -0.5))
