"""The first-ranked model compared with each other model."""

from survsweep.report.comparison import compare_models
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import build_paired_cells, build_table


def _build_variables(context: SectionContext) -> Variables | None:
    if len(context.group.ranked_rows) < 3 or not context.group.is_resampled:
        return None
    first, *others = context.group.ranked_rows
    rows = [
        {f"{first.label} against": other.label, **build_paired_cells(compare_models(first.entry, other.entry))}
        for other in others
    ]
    return {"table": build_table(rows)}


SECTION = Section("Is the first really the best?", "group", 30, _build_variables)
