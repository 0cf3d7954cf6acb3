"""Predicted against observed survival."""

from survsweep.report.figures import survival_figures
from survsweep.report.section import Section, SectionContext, Variables


def _build_variables(context: SectionContext) -> Variables | None:
    figures = []
    for row in context.group.rows_with_risks:
        if landmark := survival_figures.select_calibration_day(row.entry):
            figure = survival_figures.draw_calibration_plot(row.entry, row.label, *landmark)
            figures.append(context.add_figure("calibration", figure, f"The calibration of {row.label}", row))
    return {"figures": figures} if figures else None


SECTION = Section("Calibration", "group", 50, _build_variables)
