"""The figures of `predict` and `explain`."""

from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from survsweep.report.figures.style import PALETTE, apply_report_style
from survsweep.report.figures.survival_figures import draw_survival_by_group
from survsweep.store.files import write_atomically

if TYPE_CHECKING:
    from survsweep.inference.attribution import Explanation
    from survsweep.inference.validation import Validation

_MAX_FEATURE_COUNT = 20
_MAX_LABEL_LENGTH = 36


def draw_validation(validation: Validation, path: Path) -> None:
    """Write the Kaplan-Meier curves of the new patients' risk groups to `path`."""
    title = f"New patients: C-index {validation.c_index:.3f}"
    with apply_report_style():
        figure = draw_survival_by_group(validation.outcome, validation.risk_group == "high", title, validation.endpoint)
        _save_figure(figure, path)


def draw_explanation(explanation: Explanation, path: Path) -> None:
    """Write the top features' attributions (signed for a single patient) and the blocks' shares to `path`."""
    top_features, shares = explanation.features().head(_MAX_FEATURE_COUNT), explanation.blocks()
    is_single_patient = len(risk := explanation.risk) == 1
    colours = dict(zip(explanation.attributions.columns.unique("block"), cycle(PALETTE)))
    with apply_report_style():
        figure = Figure((7, 1.4 + 0.15 * len(top_features)))
        features, blocks = figure.subplots(1, 2, width_ratios=[5, 2])
        attributions = top_features["mean_attribution" if is_single_patient else "importance"]
        for axes, table, labels, lengths in (
            (features, top_features, top_features["feature"], attributions),
            (blocks, shares, shares["block"], 100 * shares["share"]),
        ):
            axes.barh(range(len(table)), lengths, color=[colours[block] for block in table["block"]])
            axes.set_yticks(range(len(table)), [label[:_MAX_LABEL_LENGTH] for label in labels])
            axes.set_ylim(len(top_features) - 0.4, -0.6)
        features.set_title(f"Patient {risk.index[0]}" if is_single_patient else f"{len(risk)} patients")
        features.set_xlabel("Attribution (log hazard ratio)" if is_single_patient else "Mean absolute attribution")
        blocks.set(title="Blocks", xlabel="Share (%)")
        _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(content := BytesIO(), format=path.suffix[1:].lower() or "png", dpi=200)
    write_atomically(path, content.getvalue())
