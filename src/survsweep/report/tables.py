"""The table type of the report's sections, and the cells that several of them use."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from survsweep.report.comparison import Comparison, ModelResults
from survsweep.report.formatting import format_interval, format_mean_and_deviation, format_p_value


@dataclass(frozen=True)
class VerdictCell:
    """A cell that is coloured by its verdict."""

    text: str
    verdict: str


Cell = str | VerdictCell


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted cells. One without rows is not rendered."""

    header: list[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


def build_paired_cells(comparison: Comparison) -> dict[str, Cell]:
    """Return the cells that show `comparison`, by column title."""
    return {
        "Difference (95%\N{NO-BREAK SPACE}interval)": format_interval(comparison.difference),
        "Verdict": VerdictCell(comparison.verdict, comparison.verdict) if comparison.verdict else "",
        "Splits won": f"{comparison.wins} of {comparison.splits}" if comparison.splits else "",
        "Corrected p": format_p_value(comparison.difference.p),
        "Wilcoxon p": format_p_value(comparison.rank_sum_p),
    }


def format_metric(entry: ModelResults, metric: str) -> str:
    """Return the mean of `metric` over the splits, with its SD if there are several."""
    scores = list(entry.get_scores(metric).values())
    return format_mean_and_deviation(
        entry.compute_mean(metric), float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan
    )


def build_table(rows: Sequence[Mapping[str, Cell]], caption: str = "") -> ReportTable:
    """Return a table of `rows`, which map column titles to cells, without its empty columns."""
    header = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    return ReportTable(header, [[row[name] for name in header] for row in rows], caption)
