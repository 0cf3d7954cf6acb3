"""How the results of generative models are presented."""

import math
from statistics import fmean
from typing import TYPE_CHECKING

from survsweep.core.metrics import get_metrics
from survsweep.core.sweep_spec import EvaluationSpec
from survsweep.report.formatting import format_number
from survsweep.report.groups import ModelGroup
from survsweep.report.tables import ReportTable, build_table
from survsweep.report.tasks.base import TaskPresenter
from survsweep.store.records import TEST, DatasetRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from survsweep.core.pipeline import Pipeline
    from survsweep.core.step import Patients


class _GenerativePresenter(TaskPresenter):
    score_note = (
        "The energy distance is 0 where generated patients can't be told from the held-out ones: lower is better. "
        "The Wasserstein distance also rewards a generator that collapses to the mean, so read it beside the share of "
        "the real variance, which should be near 1."
    )
    scoring_method = (
        "Held-out deaths were put in bins by survival time, and each bin was compared with patients generated for its "
        "mean time, by energy distance and 2-Wasserstein distance."
    )
    shows_all_metrics = compares_across_cohorts = True

    def describe_splits(self, settings: EvaluationSpec) -> str:
        return f"holding out {'the longest-lived' if settings.design == 'extrapolation' else 'random'} deaths"

    def count_training_patients(self, data: DatasetRecord, split: int) -> int:
        return data.account.events - data.splits[split].count(TEST)  # only deaths can be test patients

    def describe_inner_folds(self, settings: EvaluationSpec) -> str:
        if settings.design == "extrapolation":
            return "the longest-lived of the training patients' deaths"
        return super().describe_inner_folds(settings)

    def list_cautions(self, settings: EvaluationSpec) -> list[str]:
        if settings.design != "extrapolation" or settings.splits_file:
            return []
        return [
            "Extrapolation has one possible split. Repeats differ only by seed, so their spread is not sampling error."
        ]

    def build_detail_tables(self, group: ModelGroup) -> list[ReportTable]:
        metrics, rows = get_metrics(group.task), []
        for row in group.scored_rows:
            for bins in zip(*(result.details["bins"] for result in row.entry.split_results.values()), strict=True):
                mean = {key: fmean(item.get(key, math.nan) for item in bins) for key in ("days", "deaths", *metrics)}
                rows.append(
                    {"Model": row.label, "Mean days survived": f"{mean['days']:,.0f}"}
                    | {"Deaths": f"{mean['deaths']:.0f}"}
                    | {metric.title: format_number(mean[name]) for name, metric in metrics.items()}
                )
        return [build_table(rows, "By bin of survival time")]

    def draw_score_figure(self, group: ModelGroup) -> Figure:
        from survsweep.report.figures.score_figures import draw_metric_bars

        return draw_metric_bars(group)

    def draw_model_figures(self, pipeline: Pipeline, train: Patients) -> dict[str, Figure]:
        from survsweep.report.figures.generative_figures import draw_generative_figures

        return draw_generative_figures(pipeline, train)


PRESENTER = _GenerativePresenter()
