"""Every metric of every model."""

from survsweep.core.metrics import get_metrics
from survsweep.report.formatting import format_list
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import build_table, format_metric
from survsweep.report.tasks.base import get_presenter


def _build_variables(context: SectionContext) -> Variables | None:
    group, metrics = context.group, get_metrics(context.group.task)
    rows = [
        {"Model": row.label} | {metric.title: format_metric(row.entry, name) for name, metric in metrics.items()}
        for row in group.scored_rows
    ]
    higher, lower = (
        format_list([metric.label for metric in metrics.values() if metric.direction == direction])
        for direction in ("maximize", "minimize")
    )
    details = get_presenter(group.task).build_detail_tables(group)
    return {"table": build_table(rows), "higher": higher, "lower": lower, "details": details} if rows else None


SECTION = Section("All test scores", "group", 60, _build_variables)
