"""The distribution of the test scores over the outer splits."""

from survsweep.report.figures.score_figures import draw_box_plots, draw_split_lines
from survsweep.report.section import Section, SectionContext, Variables


def _build_variables(context: SectionContext) -> Variables | None:
    if not (context.group.is_resampled and context.group.scored_rows):
        return None
    box_plots = context.add_figure("box_plots", draw_box_plots(context.group), "Box plots of the test scores")
    lines = context.add_figure("splits", draw_split_lines(context.group), "The test scores, split by split")
    return {"figures": [box_plots, lines]}


SECTION = Section("Split by split", "group", 20, _build_variables, shows_controls=True)
