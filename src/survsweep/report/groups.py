"""Partitions the models of several sweeps into groups whose scores are comparable."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from survsweep.core.metrics import get_metrics
from survsweep.core.model_spec import TaskName
from survsweep.core.tasks import TASKS
from survsweep.report.comparison import Comparison, DatasetSplits, ModelResults, compare_with_reference
from survsweep.report.results import Results


@dataclass(frozen=True)
class GroupRow:
    """One model of a group, and its comparison with its reference."""

    label: str
    entry: ModelResults
    reference_label: str | None
    """The label of the row that this one is compared with."""
    comparison: Comparison


@dataclass(frozen=True)
class ModelGroup:
    """Models that were tested on the same patients, outcomes and splits."""

    title: str
    rows: list[GroupRow]
    """The best first; oracles and models without a score last."""
    splits: list[DatasetSplits]

    @property
    def task(self) -> TaskName:
        return self.rows[0].entry.model.task

    @property
    def metric(self) -> str:
        return get_metrics(self.task)[self.rows[0].entry.primary_metric].label

    @property
    def is_control(self) -> bool:
        return self.rows[0].entry.is_shuffled

    @property
    def scored_rows(self) -> list[GroupRow]:
        return [row for row in self.rows if row.entry.get_scores()]

    @property
    def ranked_rows(self) -> list[GroupRow]:
        return [row for row in self.scored_rows if not row.entry.model.is_oracle]

    @property
    def compared_rows(self) -> list[GroupRow]:
        return [row for row in self.ranked_rows if row.comparison.splits]

    @property
    def rows_with_risks(self) -> list[GroupRow]:
        """The rows that have risk predictions for test patients."""
        return [row for row in self.rows if TASKS[self.task].predicts_risk and row.entry.split_results]

    @property
    def representative_job(self) -> str:
        """The description of the job that is shown where there is room for only one."""
        return "the fit on all patients" if self.rows[0].entry.representative_split is None else "the first split"

    @property
    def is_resampled(self) -> bool:
        """Whether there are distinct splits, without which no difference can be tested."""
        return any(len(set(splits.data.splits)) > 1 for splits in self.splits)

    @property
    def reference(self) -> str:
        """The name of what the models are compared with."""
        if self.is_control and TASKS[self.task].chance_score is not None:
            return "chance"
        names = {row.reference_label for row in self.compared_rows if row.reference_label}
        return names.pop() if len(names) == 1 else "the yardstick of its sweep"


def build_groups(sweeps: Sequence[Results]) -> list[ModelGroup]:
    """Return the groups, controls last. Sweeps that have the same first split share a group."""
    groups: dict[object, list[ModelResults]] = {}
    entries = [entry for results in sweeps for entry in results.entries]
    has_one_dataset = len({entry.splits for entry in entries}) == 1
    for entry in entries:
        key = entry.splits if has_one_dataset or not entry.splits.data.splits else entry.splits.fingerprints[0]
        groups.setdefault(key, []).append(entry)
    ordered = sorted(groups.values(), key=lambda members: members[0].is_shuffled)
    titles = list(map(_format_title, ordered))
    return [
        ModelGroup(
            title if titles.count(title) == 1 else f"{title} ({_join_distinct(entry.sweep.name for entry in members)})",
            _build_rows(members),
            list(dict.fromkeys(entry.splits for entry in members)),
        )
        for title, members in zip(titles, ordered, strict=True)
    ]


def _format_title(entries: list[ModelResults]) -> str:
    return _join_distinct(entry.splits.dataset for entry in entries) + ", outcomes shuffled" * entries[0].is_shuffled


def _join_distinct(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _build_rows(entries: list[ModelResults]) -> list[GroupRow]:
    candidates = [entry for entry in entries if entry.is_reference_model]
    # Sweeps that ran the same reference model with the same scores share one row for it.
    references = {
        candidate.splits: next(first for first in candidates if _is_duplicate(candidate, first))
        for candidate in candidates
    }
    displayed = [entry for entry in entries if not entry.is_reference_model or entry in references.values()]
    labels = {entry: _format_label(entry, displayed) for entry in displayed}
    rows = []
    for entry in sorted(displayed, key=_get_sort_key):
        reference = references.get(entry.splits, candidates[0] if candidates else None)
        comparison = compare_with_reference(entry, reference)
        rows.append(GroupRow(labels[entry], entry, labels[reference] if reference else None, comparison))
    return rows


def _is_duplicate(entry: ModelResults, other: ModelResults) -> bool:
    return entry.model == other.model and entry.get_scores() == other.get_scores()


def _format_label(entry: ModelResults, displayed: list[ModelResults]) -> str:
    same_name = [other for other in displayed if other.model.name == entry.model.name and other is not entry]
    sources = [entry.sweep.name] if any(other.sweep is not entry.sweep for other in same_name) else []
    sources += [entry.splits.dataset] if any(other.sweep is entry.sweep for other in same_name) else []
    return f"{entry.model.name} ({', '.join(sources)})" if sources else entry.model.name


def _get_sort_key(entry: ModelResults) -> tuple[bool, float]:
    mean = entry.compute_mean()
    return entry.model.is_oracle, math.inf if math.isnan(mean) else -entry.compute_gain(mean)
