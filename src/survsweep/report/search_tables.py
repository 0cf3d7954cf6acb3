"""What a sweep's searches found: important hyperparameters, Pareto fronts, and best values at the edge of a range."""

import json
import math
from collections.abc import Iterator, Sequence

import pandas as pd

from survsweep.core.model_spec import Range
from survsweep.report.comparison import ModelResults

_MAX_JOB_COUNT = 10
_EDGE_SHARE = 0.05  # of a range's width, on its own scale


def compute_stage_importance(entry: ModelResults, stage_name: str) -> pd.DataFrame:
    """Return jobs x hyperparameters of importance shares, for up to ten jobs with enough trials. Rows sum to 1."""
    from survsweep.search.importance import compute_importance
    from survsweep.store.journal import JournalReader

    shares = [
        compute_importance(study)
        for split, result in list(entry.results.items())[-_MAX_JOB_COUNT:]
        for stage in result.stages
        if stage.name == stage_name
        and (study := JournalReader(entry.get_job(split).journal_file).load_study(stage.study))
    ]
    return pd.DataFrame([share for share in shares if share]).fillna(0)


def create_importance_table(entries: Sequence[ModelResults]) -> pd.DataFrame:
    """Return the table of `Results.importance`."""
    rows = [
        (entry.splits.dataset, entry.model.name, stage, name, share)
        for entry in entries
        for stage, is_searched in entry.splits.data.stages[entry.model.name].items()
        if is_searched
        for name, share in compute_stage_importance(entry, stage).mean().sort_values(ascending=False).items()
    ]
    return pd.DataFrame(rows, columns=["dataset", "model", "stage", "hyperparameter", "importance"])


def create_pareto_table(entries: Sequence[ModelResults], objectives: Sequence[str]) -> pd.DataFrame:
    """Return the table of `Results.pareto`, with a column for each of `objectives`."""
    from survsweep.store.journal import JournalReader

    rows = []
    for entry in entries:
        for job, result in ((entry.get_job(split), result) for split, result in entry.results.items() if result.stages):
            study = JournalReader(job.journal_file).load_study(result.stages[-1].study)
            keys = (job.dataset, job.model, job.split_name if job.split is None else job.split)
            front = sorted(study.best_trials if study else [], key=lambda trial: trial.values[::-1])
            rows += [(*keys, trial.number, json.dumps(trial.params), *trial.values) for trial in front]
    return pd.DataFrame(rows, columns=["dataset", "model", "split", "number", "params", *objectives])


def describe_range_edges(entries: Sequence[ModelResults]) -> Iterator[str]:
    """Yield a sentence for each model with a best value at an end of its range in more than half of its jobs."""
    for entry in entries:
        edges = [
            (name, edge, getattr(space, edge))
            for result in entry.results.values()
            for name, value in result.best_params.items()
            if isinstance(space := entry.model.get_hyperparameter(name), Range) and space.low < space.high
            if (edge := _find_edge(space, value))
        ]
        frequent = [edge_key for edge_key in dict.fromkeys(edges) if 2 * edges.count(edge_key) > len(entry.results)]
        if listing := ", ".join(f"model.{name}.{edge} ({end:g})" for name, edge, end in frequent):
            yield (
                f"{entry.model.name} on {entry.splits.dataset}: the best values lie at the edge of a range: {listing}. "
                f"To search beyond it, move that end in a new sweep with search.warm_start={entry.sweep.name}."
            )


def _find_edge(space: Range, value: float) -> str | None:
    """A lower end of 0 is no edge, since a range can't be widened beyond it."""
    low, high, position = (math.log(number) if space.log else number for number in (space.low, space.high, value))
    share = (position - low) / (high - low)
    return "high" if share >= 1 - _EDGE_SHARE else "low" if share <= _EDGE_SHARE and space.low != 0 else None
