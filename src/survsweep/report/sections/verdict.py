"""The conclusion for each group, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from survsweep.report.comparison import (
    ABOVE_CHANCE,
    AT_CHANCE,
    BELOW_CHANCE,
    BETTER,
    INCONCLUSIVE,
    WORSE,
    Comparison,
    compare_models,
)
from survsweep.report.formatting import format_count, format_list, format_number
from survsweep.report.groups import GroupRow, ModelGroup
from survsweep.report.omics import describe_omics_contribution
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tables import Cell, ReportTable, VerdictCell

_LIST_PREFIXES = {BETTER: "Also better than", INCONCLUSIVE: "Not shown to differ from", WORSE: "Worse than"}
_MULTIPLICITY_NOTE_MIN_MODELS, _RECOMMENDED_SPLIT_COUNT = 3, 10


@dataclass(frozen=True)
class Verdict:
    """A group's conclusion: a headline, and the sentences that support it."""

    tone: str
    """One of the comparison's verdicts, for the colour."""
    headline: str
    sentences: list[str]


def build_verdict(group: ModelGroup) -> Verdict:
    """Return the conclusion for `group`."""
    if not group.ranked_rows:
        reason = (
            "No split has a score: its job has not finished, or no pair of its test patients can be compared."
            if any(splits.data.splits for splits in group.splits)
            else "The models were fitted on all patients, so none was tested. Sweep with evaluation.splits=5."
        )
        return Verdict(INCONCLUSIVE, "There are no test scores to rank", [reason])
    if group.is_control:
        return _build_control_verdict(group)
    verdict = _build_reference_verdict(group) if group.compared_rows else _build_ranking_verdict(group)
    omics_sentences = describe_omics_contribution([row.entry for row in group.ranked_rows])
    return replace(verdict, sentences=[*verdict.sentences, *omics_sentences[:1]])


def _build_reference_verdict(group: ModelGroup) -> Verdict:
    by_verdict = {
        verdict: [row for row in group.compared_rows if row.comparison.verdict == verdict] for verdict in _LIST_PREFIXES
    }
    tone = next(verdict for verdict, rows in by_verdict.items() if rows)
    best_row = by_verdict[tone].pop(0)
    headline = {
        BETTER: f"{best_row.label} is better than {best_row.reference_label}",
        INCONCLUSIVE: f"No model is shown to be better than {group.reference}",
        WORSE: f"{'Every model' if by_verdict[WORSE] else best_row.label} is worse than {group.reference}",
    }[tone]
    reference = next(row for row in group.rows if row.label == best_row.reference_label)
    sentences = [_describe_difference(group, best_row, reference, best_row.comparison)]
    if tone == INCONCLUSIVE and not math.isnan(best_row.comparison.difference.low):
        sentences.append("The interval includes 0: these data can't tell the two apart, which doesn't show them equal.")
        if best_row.comparison.splits < _RECOMMENDED_SPLIT_COUNT:
            sentences.append("More splits (evaluation.splits=20) would narrow it somewhat.")
    sentences += [
        f"{_LIST_PREFIXES[verdict]} {group.reference}: {format_list([row.label for row in rows])}."
        for verdict, rows in by_verdict.items()
        if rows
    ]
    if tone == BETTER and len(group.compared_rows) >= _MULTIPLICITY_NOTE_MIN_MODELS:
        sentences.append(
            f"{best_row.label} is the best of {len(group.compared_rows)} models, each judged alone, so its lead may "
            "owe something to luck. Confirm it on an independent cohort."
        )
    return Verdict(tone, headline, sentences)


def _build_ranking_verdict(group: ModelGroup) -> Verdict:
    first, *others = group.ranked_rows
    if not others:
        score = f"Its mean test {group.metric} is {format_number(first.entry.compute_mean())}."
        return Verdict(INCONCLUSIVE, f"There is no model to compare {first.label} with", [score])
    comparison = compare_models(first.entry, others[0].entry)
    contrast = _describe_difference(group, first, others[0], comparison)
    if comparison.verdict == BETTER:
        return Verdict(BETTER, f"{first.label} ranks first, and is better than {others[0].label}", [contrast])
    is_tested = not math.isnan(comparison.difference.low)
    qualifier = f"is not shown to beat {others[0].label}" if is_tested else "its lead can't be tested"
    return Verdict(INCONCLUSIVE, f"{first.label} ranks first, but {qualifier}", [contrast])


def _build_control_verdict(group: ModelGroup) -> Verdict:
    purpose = "Patients were given each other's outcomes, so there was nothing to learn. These scores rank no model."
    verdicts = {row.label: row.comparison.verdict for row in group.ranked_rows}
    if failures := [f"{label} is {text}" for label, text in verdicts.items() if text in (ABOVE_CHANCE, BELOW_CHANCE)]:
        remedy = "Repeat it with another seed. If that happens again, look for a leak before you trust any score."
        return Verdict(WORSE, f"The control failed: {format_list(failures)}", [purpose, remedy])
    scores = [f"{row.label} {format_number(row.entry.compute_mean())}" for row in group.ranked_rows]
    means = f"Mean test {group.metric}: {format_list(scores)}."
    if set(verdicts.values()) == {AT_CHANCE}:
        return Verdict(AT_CHANCE, "The control shows no leak: no model differs from chance (0.5)", [purpose, means])
    return Verdict(INCONCLUSIVE, "This is a control, not a result", [purpose, means])


def _describe_difference(group: ModelGroup, row: GroupRow, other: GroupRow, comparison: Comparison) -> str:
    difference, split_count = comparison.difference, comparison.splits
    direction = "higher" if row.entry.compute_gain(1) > 0 else "lower"
    scores = (
        f"The mean test {group.metric} ({direction} is better) is {format_number(row.entry.compute_mean())} "
        f"for {row.label} and {format_number(other.entry.compute_mean())} for {other.label}."
    )
    if not split_count:
        return f"{scores} They have no split in common, so they can't be paired."
    paired = f"{scores} On {format_count(split_count, 'split')} of the patients, they differ by {difference.mean:+.3f}"
    if math.isnan(difference.low):
        reason = "an interval needs several different splits" if split_count == 1 else "it is the same on every split"
        return f"{paired}. That can't be tested, since {reason}."
    return f"{paired} (95% interval {difference.low:+.3f} to {difference.high:+.3f})."


def _build_overview(groups: Sequence[ModelGroup]) -> ReportTable:
    """Each model's mean and verdict, for sections of one task."""
    labels = list(dict.fromkeys(row.label for group in groups for row in group.scored_rows))
    rows: list[list[Cell]] = []
    for group in groups:
        cells: dict[str, Cell] = dict.fromkeys(labels, "")
        for row in group.scored_rows:
            verdict = row.comparison.verdict
            cells[row.label] = VerdictCell(f"{format_number(row.entry.compute_mean())} {verdict}", verdict)
        rows.append([group.title, *cells.values()])
    return ReportTable(["Cohort", *labels], rows, f"Mean test {groups[0].metric}")


def _build_variables(context: SectionContext) -> Variables:
    scored = [group for group in context.groups if group.scored_rows]
    by_task = [
        [group for group in scored if group.task == task] for task in dict.fromkeys(group.task for group in scored)
    ]
    return {
        "verdicts": [(group, build_verdict(group)) for group in context.groups],
        "overviews": [_build_overview(groups) for groups in by_task if len(groups) > 1],
    }


SECTION = Section("Verdict", "opening", 20, _build_variables)
