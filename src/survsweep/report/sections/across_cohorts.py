"""Generative models compared over a sweep's cohorts, as the SurvODE paper does."""

import operator

import pandas as pd

from survsweep.core.metrics import get_metrics
from survsweep.core.model_spec import TaskName
from survsweep.report.formatting import format_number, format_p_value
from survsweep.report.results import Results
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import ReportTable
from survsweep.report.tasks.base import get_presenter
from survsweep.stats.signed_rank import compute_signed_rank_p_value


def compare_across_cohorts(results: Results) -> pd.DataFrame:
    """A row for each model: each metric's mean over the cohorts, and a paired test against the reference.

    The `reference` is the sweep's first model. `<metric>_better` counts the cohorts in which the model beats
    it, and `<metric>_p` is the test's p-value. Repeats are averaged first: the cohort is the unit. Only cohorts
    on which every model has a score count; with fewer than two, the table is empty. An oracle is not tested.
    """
    spec, summary = results.sweep.spec, results.summary()
    models = sorted(spec.models, key=lambda model: model.is_oracle)
    summary = summary[summary.groupby("dataset")["model"].transform("size") == len(models)]
    if not get_presenter(spec.task).compares_across_cohorts or summary["dataset"].nunique() < 2:
        return pd.DataFrame()
    rows, reference = [], models[0].name
    for model in models:
        row = {"model": model.name, "reference": reference, "cohorts": summary["dataset"].nunique()}
        for name, metric in get_metrics(spec.task).items():
            scores = summary.pivot(index="dataset", columns="model", values=name)
            model_scores, reference_scores = scores[model.name].to_numpy(), scores[reference].to_numpy()
            row[name] = model_scores.mean()
            if metric.direction and model.name != reference and not model.is_oracle:
                is_better = operator.lt if metric.direction == "minimize" else operator.gt
                row[f"{name}_better"] = is_better(model_scores, reference_scores).sum()
                row[f"{name}_p"] = compute_signed_rank_p_value(model_scores, reference_scores)
        rows.append(row)
    return pd.DataFrame(rows)


def format_across_cohorts_table(compared: pd.DataFrame, task: TaskName) -> tuple[list[str], list[list[str]]]:
    """Return the header and text rows of `compared`, a table from `compare_across_cohorts`."""
    cohorts, reference = compared.loc[0, ["cohorts", "reference"]]
    columns = {f"mean of {cohorts} cohorts": list(compared["model"])}
    for name, metric in get_metrics(task).items():
        columns[metric.title] = [format_number(mean) for mean in compared[name]]
        if f"{name}_p" in compared:
            columns[f"{metric.title.split()[0]}: beats {reference} in (signed-rank p)"] = [
                "" if pd.isna(p) else f"{better:.0f} ({format_p_value(p)})"
                for better, p in zip(compared[f"{name}_better"], compared[f"{name}_p"], strict=True)
            ]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _build_variables(context: SectionContext) -> Variables | None:
    tables = [
        ReportTable(*format_across_cohorts_table(compared, results.sweep.spec.task), results.sweep.name)
        for results in context.sweeps
        if len(compared := compare_across_cohorts(results))
    ]
    return {"tables": tables} if tables else None


SECTION = Section("Across cohorts", "opening", 15, _build_variables)
