"""The number of features in each block after each step."""

from dataclasses import replace

from survsweep.core.cohort import CLINICAL
from survsweep.core.tasks import TASKS
from survsweep.report.comparison import ModelResults
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import Cell, ReportTable


def _build_variables(context: SectionContext) -> Variables:
    """Models with the same counts share a table."""
    tables = {row.label: _build_feature_count_table(row.entry) for row in context.group.rows}
    distinct = {repr(table): table for table in tables.values()}.values()
    shared = [replace(table, caption=", ".join(name for name in tables if tables[name] == table)) for table in distinct]
    return {"job": context.group.representative_job, "tables": shared}


def _build_feature_count_table(entry: ModelResults) -> ReportTable:
    """The blocks after each step that changes them, without the scores and times that a model adds on the way."""
    counts = entry.results[entry.representative_split].feature_counts
    derived_blocks = [name for step in counts.values() for name, count in step.items() if count > 1 or name == CLINICAL]
    blocks = dict.fromkeys([*counts["input"], *(derived_blocks if TASKS[entry.model.task].predicts_risk else [])])
    rows: list[list[Cell]] = []
    for step, block_counts in counts.items():
        cells = [f"{block_counts[name]:,}" if name in block_counts else "" for name in blocks]
        if any(cells) and (not rows or cells != rows[-1][1:]):
            rows.append([step, *cells])
    return ReportTable(["After step", *blocks], rows)


SECTION = Section("Features at each step", "group", 80, _build_variables)
