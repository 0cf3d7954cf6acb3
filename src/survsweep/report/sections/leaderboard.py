"""Each model's test score, and its paired difference from the reference model."""

from survsweep.report.figures import score_figures
from survsweep.report.groups import ModelGroup
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import ReportTable, build_paired_cells, build_table, format_metric
from survsweep.report.tasks.base import get_presenter


def _build_variables(context: SectionContext) -> Variables | None:
    group, presenter, figures = context.group, get_presenter(context.group.task), []
    if not group.scored_rows:
        return None
    if group.compared_rows:
        figure = score_figures.draw_differences(group)
        figures.append(context.add_figure("differences", figure, "Each model's paired difference"))
    if task_figure := presenter.draw_score_figure(group):
        figures.append(context.add_figure("scores", task_figure, "Each model's test scores"))
    variables = {"group": group, "note": presenter.score_note, "table": _build_leaderboard(group), "figures": figures}
    return variables | ({"title": "Scores of the control"} if group.is_control else {})


def _build_leaderboard(group: ModelGroup) -> ReportTable:
    suffix = " (SD)" if any(len(row.entry.get_scores()) > 1 for row in group.rows) else ""
    rows = [
        {"Model": row.label, "Splits": str(len(row.entry.get_scores()))}
        | {f"Test {group.metric}{suffix}": format_metric(row.entry, row.entry.primary_metric)}
        | build_paired_cells(row.comparison)
        for row in group.rows
    ]
    return build_table(rows)


SECTION = Section("Leaderboard", "group", 10, _build_variables, shows_controls=True)
