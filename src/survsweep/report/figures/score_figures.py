"""A group's test scores: paired differences, box plots and split-by-split lines."""

from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from survsweep.core.metrics import get_metrics
from survsweep.core.tasks import TASKS
from survsweep.report.comparison import ABOVE_CHANCE, BELOW_CHANCE, BETTER, WORSE
from survsweep.report.figures.style import BLACK, GREEN, GREY, ORANGE, PALETTE
from survsweep.report.groups import ModelGroup

_WIDTH_INCHES = 7.0
_VERDICT_COLOURS = {BETTER: GREEN, WORSE: ORANGE, ABOVE_CHANCE: ORANGE, BELOW_CHANCE: ORANGE}


def draw_differences(group: ModelGroup) -> Figure:
    """Draw each model's difference from its reference, with the 95% interval."""
    rows = group.compared_rows
    figure = Figure((_WIDTH_INCHES, 0.6 + 0.27 * len(rows)))
    axes = figure.subplots()
    axes.axvline(0, color=BLACK, linewidth=0.8)
    for index, row in enumerate(rows):
        estimate, colour = row.comparison.difference, _VERDICT_COLOURS.get(row.comparison.verdict, GREY)
        axes.plot([estimate.low, estimate.high], [index, index], color=colour, linewidth=2)
        axes.plot(estimate.mean, index, "o", color=colour)
        axes.text(1.02, index, row.comparison.verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
    limit = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-limit, limit), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_xlabel(f"Difference in {group.metric} from {group.reference}, with its 95% interval")
    return figure


def draw_box_plots(group: ModelGroup) -> Figure:
    """Draw a box plot of each model's primary metric over the splits."""
    rows = group.scored_rows
    figure = Figure((_WIDTH_INCHES, 0.6 + 0.32 * len(rows)))
    axes = figure.subplots()
    for index, (row, colour) in enumerate(zip(rows, _assign_colours(group), strict=True)):
        scores = list(row.entry.get_scores().values())
        line = {"color": colour}
        axes.boxplot(
            scores,
            positions=[index],
            widths=0.6,
            orientation="horizontal",
            showfliers=False,
            showcaps=False,
            patch_artist=True,
            boxprops={"facecolor": (colour, 0.15), "edgecolor": colour},
            whiskerprops=line,
            medianprops=line,
        )
        heights = [index + 0.07 * (2 * number % 5 - 2) for number in range(len(scores))]
        axes.plot(scores, heights, "o", color=colour, markersize=2.5)
    if (chance := TASKS[group.task].chance_score) is not None and axes.get_xlim()[0] < chance:
        axes.axvline(chance, color=GREY, linestyle=":")
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set(xlabel=f"Test {group.metric}", ylim=(len(rows) - 0.5, -0.5))
    return figure


def draw_split_lines(group: ModelGroup) -> Figure:
    """Draw each model's primary metric against the split index."""
    rows = group.scored_rows
    figure = Figure((_WIDTH_INCHES, max(2.4, 0.2 * len(rows))))
    axes, lines = figure.subplots(), []
    for row, colour, marker in zip(rows, _assign_colours(group), cycle("os^Dv"), strict=False):
        scores = row.entry.get_scores()
        line_style = "--" if row.entry.is_reference_model else "-"
        lines += axes.plot(list(scores), list(scores.values()), line_style, marker=marker, markersize=3, color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.set(xlabel="Split", ylabel=f"Test {group.metric}")
    figure.legend(lines, [row.label for row in rows], loc="outside right upper")
    return figure


def draw_metric_bars(group: ModelGroup) -> Figure:
    """Draw a panel for each metric. A bar is a model's mean, and a dot is one split."""
    rows, metrics = group.scored_rows, get_metrics(group.task)
    figure = Figure((_WIDTH_INCHES, 0.6 + 0.24 * len(rows)))
    panels = figure.subplots(1, len(metrics), sharey=True)
    for axes, (name, metric) in zip(panels, metrics.items(), strict=True):
        for index, (row, colour) in enumerate(zip(rows, _assign_colours(group), strict=True)):
            scores = list(row.entry.get_scores(name).values())
            axes.barh(index, row.entry.compute_mean(name), color=colour, alpha=0.45, height=0.7)
            axes.plot(scores, [index] * len(scores), "o", color=colour, markersize=2.5)
        if metric.ideal is not None:
            axes.axvline(metric.ideal, color=GREY, linestyle=":")
        axes.set_xlabel(metric.title)
    panels[0].set_yticks(range(len(rows)), [row.label + " (oracle)" * row.entry.model.is_oracle for row in rows])
    panels[0].invert_yaxis()
    return figure


def _assign_colours(group: ModelGroup) -> list[str]:
    palette = cycle(PALETTE)
    return [BLACK if row.entry.is_reference_model else next(palette) for row in group.scored_rows]
