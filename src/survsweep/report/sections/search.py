"""Each model's hyperparameter search: its optimism, trials, importance and best values."""

from collections.abc import Iterator

import numpy as np

from survsweep.core.metrics import get_metrics
from survsweep.report.figures.search_figures import draw_search_plot, list_searched_stages
from survsweep.report.formatting import format_number, format_signed_number
from survsweep.report.groups import GroupRow, ModelGroup
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import Cell, ReportTable, build_table


def _build_variables(context: SectionContext) -> Variables | None:
    group, optimism = context.group, _build_optimism_table(context.group)
    figures = [
        context.add_figure("search", draw_search_plot(row.entry, row.label), f"The search of {row.label}", row)
        for row in group.rows
        if list_searched_stages(row.entry)
    ]
    if not (optimism.rows or figures):
        return None
    tables = [table for row in group.rows for table in _build_selection_tables(row)]
    return {"job": group.representative_job, "optimism": optimism, "figures": figures, "tables": tables}


def _build_optimism_table(group: ModelGroup) -> ReportTable:
    rows: list[dict[str, Cell]] = []
    for row in group.scored_rows:
        entry, objective = row.entry, row.entry.sweep.spec.objective
        pairs = [(entry.results[split].inner_score, test) for split, test in entry.get_scores(objective).items()]
        if pairs and pairs[0][0] is not None:
            inner, test = np.array(pairs).mean(0)
            rows.append(
                {
                    "Model": row.label,
                    "Searched by": get_metrics(group.task)[objective].title,
                    "Best trial, inner folds": format_number(inner),
                    "Test patients": format_number(test),
                    "Optimism": format_signed_number(entry.compute_gain(inner - test, objective)),
                }
            )
    return build_table(rows)


def _build_selection_tables(row: GroupRow) -> Iterator[ReportTable]:
    result = row.entry.results[row.entry.representative_split]
    values = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in result.best_params.values()]
    yield ReportTable(["Hyperparameter", "Chosen"], list(zip(result.best_params, values, strict=True)), row.label)
    weights = [[str(member.trial), f"{member.weight:.3g}"] for member in result.members]
    yield ReportTable(["Trial", "Weight"], weights, f"{row.label} sums the risks of these trials")


SECTION = Section("The search", "group", 90, _build_variables)
