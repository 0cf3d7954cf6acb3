"""Kaplan-Meier curves of the risk groups in each model's first split."""

from survsweep.report.figures import survival_figures
from survsweep.report.formatting import format_count
from survsweep.report.section import Section, SectionContext, Variables


def _build_variables(context: SectionContext) -> Variables | None:
    figures = []
    for row in context.group.rows_with_risks:
        splits = {split: survival_figures.get_risk_groups(result) for split, result in row.entry.split_results.items()}
        first, endpoint = min(splits), row.entry.splits.data.account.endpoint
        separated_count = sum(survival_figures.is_separated(*risk_groups) for risk_groups in splits.values())
        figure = survival_figures.draw_survival_by_group(*splits[first], row.label, endpoint)
        description = (
            f"Split {first}. High risk fares worse (p < 0.05) in {separated_count} of "
            f"{format_count(len(splits), 'split')}."
        )
        figures.append(context.add_figure("kaplan_meier", figure, description, row))
    return {"figures": figures} if figures else None


SECTION = Section("Survival by risk group", "group", 40, _build_variables)
