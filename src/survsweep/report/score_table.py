"""The tables that `sweep` and `results` print, within about 120 columns."""

from collections.abc import Iterable

import pandas as pd

from survsweep.core.metrics import get_metrics
from survsweep.core.sweep_spec import SweepSpec
from survsweep.core.tasks import TASKS
from survsweep.report.formatting import format_interval, format_mean_and_deviation, format_number
from survsweep.report.tasks.base import get_presenter
from survsweep.stats.paired import IntervalEstimate

type TextTable = tuple[list[str], Iterable[tuple[str, ...]]]


def build_score_table(spec: SweepSpec, summary: pd.DataFrame) -> TextTable:
    """Return the header and rows of the test scores and verdicts in `summary`, a table from `Results.summary`."""
    primary, metrics = TASKS[spec.task].primary_metric, get_metrics(spec.task)
    titles = {primary: f"test {metrics[primary].label} (SD)"}
    if get_presenter(spec.task).shows_all_metrics:
        titles = {name: name for name in metrics}
    table = {name: list(summary[name].map(str)) for name in ("dataset", "model", "splits")}
    for name, title in titles.items():
        table[title] = list(map(format_mean_and_deviation, summary[name], summary[f"{name}_sd"], strict=True))
    if summary["difference"].notna().any():
        table["difference (95% interval)"] = _format_intervals(summary[["difference", "low", "high"]])
        table["verdict"] = list(summary["verdict"])
    return list(table), zip(*table.values(), strict=True)


def build_search_table(spec: SweepSpec, summary: pd.DataFrame) -> TextTable:
    """Return the header and rows of the inner-fold scores and search gains in `summary`."""
    table = {name: list(summary[name]) for name in ("dataset", "model")}
    for title, column in (("inner-fold", "inner_score"), ("test", spec.objective)):
        table[f"{title} {get_metrics(spec.task)[spec.objective].label}"] = list(map(format_number, summary[column]))
    if summary["search_gain"].notna().any():
        gains = summary[["search_gain", "search_gain_low", "search_gain_high"]]
        table["search gain (95% interval)"] = _format_intervals(gains)
    return list(table), zip(*table.values(), strict=True)


def build_score_legend(spec: SweepSpec, summary: pd.DataFrame) -> list[str]:
    """Return the lines that explain the columns of both tables."""
    task, lines = TASKS[spec.task], []
    label = get_metrics(spec.task)[task.primary_metric].label
    if get_presenter(spec.task).shows_all_metrics:
        lines.append("Scores are means (SD) on the test patients. A lower distance is better.")
    if summary["difference"].notna().any():
        is_control = spec.evaluation.shuffle_outcomes and task.chance_score is not None
        reference = f"that of {spec.evaluation.yardstick} on the same splits"
        lines.append(
            f"difference: the test {label} less {f'chance ({task.chance_score})' if is_control else reference}."
        )
    if spec.search.sampler:
        lines.append("inner-fold: the best trial's score, which is optimistic. Quote the test score.")
    if summary["search_gain"].notna().any():
        lines.append(f"search gain: the test {label} less that of the model's defaults on the same splits.")
    return lines


def _format_intervals(estimates: pd.DataFrame) -> list[str]:
    return [format_interval(IntervalEstimate(*row)) for row in estimates.to_numpy()]
