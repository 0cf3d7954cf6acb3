"""A sweep's results as tables."""

import json
from functools import cached_property

import pandas as pd

from survsweep.core.metrics import get_metrics
from survsweep.core.tasks import TASKS
from survsweep.report.comparison import DatasetSplits, ModelResults, compare_with_defaults, compare_with_reference
from survsweep.report.search_tables import create_importance_table, create_pareto_table
from survsweep.store.records import JobResult
from survsweep.store.sweeps import Job, Sweep

_KEYS = ["dataset", "model", "split"]


class Results:
    """The results in a sweep's records.

    Tables list the requested models. `summary`, and `yardstick=True`, add the reference model.
    """

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep

    def __repr__(self) -> str:
        jobs = f"{len(self.finished)} of {len(self.sweep.jobs)} jobs finished"
        return f"<Results of '{self.sweep.name}': {jobs}; see summary(), scores(), trials() and predictions()>"

    @cached_property
    def finished(self) -> dict[Job, JobResult]:
        """By dataset, model and split, with the final job last."""
        datasets, models = list(self.sweep.record.datasets), [model.name for model in self.sweep.spec.models]
        order = sorted(
            self.sweep.jobs,
            key=lambda job: (datasets.index(job.dataset), models.index(job.model), job.split is None, job.split),
        )
        return {job: result for job in order if (result := job.read_result())}

    @cached_property
    def entries(self) -> list[ModelResults]:
        """One for each dataset and model that has a finished job."""
        splits = {dataset: DatasetSplits(self.sweep, dataset) for dataset in self.sweep.record.datasets}
        results: dict[tuple[str, str], dict[int | None, JobResult]] = {}
        for job, result in self.finished.items():
            results.setdefault((job.dataset, job.model), {})[job.split] = result
        return [
            ModelResults(splits[dataset], self.sweep.spec.get_model(model), model_results)
            for (dataset, model), model_results in results.items()
        ]

    @property
    def is_partial(self) -> bool:
        return len(self.finished) < len(self.sweep.jobs)

    def scores(self, *, yardstick: bool = False) -> pd.DataFrame:
        """Return a row for each outer split: its test metrics, the best trial's `inner_score`, and `seconds`."""
        rows = [
            _get_job_keys(job)
            | result.metrics
            | {"inner_score": result.inner_score, "seconds": round(result.seconds, 2)}
            for job, result in self.finished.items()
            if job.split is not None and (yardstick or self._is_requested(job))
        ]
        numeric_columns = [*get_metrics(self.sweep.spec.task), "inner_score", "seconds"]
        return pd.DataFrame(rows, columns=[*_KEYS, *numeric_columns]).astype(dict.fromkeys(numeric_columns, float))

    def predictions(self, *, yardstick: bool = False) -> pd.DataFrame:
        """Return a row for each test patient of each split. A higher `risk` means an earlier event."""
        leading_columns = [*_KEYS, "sample", "risk"]
        tables = [
            pd.DataFrame(_get_job_keys(job) | result.predictions)
            for job, result in self.finished.items()
            if result.predictions and (yardstick or self._is_requested(job))
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=leading_columns)
        return table[leading_columns + [column for column in table if column not in leading_columns]]

    def trials(self) -> pd.DataFrame:
        """Return a row for each ended trial, with its `params` as JSON. The final job's split is `final`."""
        from survsweep.store.journal import JournalReader

        columns = ["stage", "number", "state", "value", "params", "objective", "seconds", "reason"]
        rows = []
        for job in filter(self._is_requested, self.sweep.jobs):
            if (progress := job.read_progress()) and progress.studies:
                journal = JournalReader(job.journal_file)
                rows += [
                    _get_job_keys(job)
                    | {name: getattr(trial, name) for name in columns}
                    | {"params": json.dumps(trial.params)}
                    for study in progress.studies
                    for trial in journal.get_trials(study)
                ]
        return pd.DataFrame(rows, columns=[*_KEYS, *columns]).astype({"value": float})

    def importance(self) -> pd.DataFrame:
        """Return each searched hyperparameter's share of its stage's importance, as a mean over jobs."""
        return create_importance_table(self.entries)

    def pareto(self) -> pd.DataFrame:
        """Return a row for each non-dominated trial of each job's last stage."""
        entries = [entry for entry in self.entries if self._is_requested(entry.get_job(None))]
        return create_pareto_table(entries, list(self.sweep.spec.search.get_objectives(self.sweep.spec.task)))

    def summary(self) -> pd.DataFrame:
        """Return a row for each dataset and model, best first: each metric's mean over the splits, and its `_sd`.

        `difference` is the primary metric minus the reference's on the same splits, with its 95% interval from
        `low` to `high`, its `p` and the `verdict`. With shuffled outcomes, it is the C-index less 0.5.
        `search_gain`, from `search_gain_low` to `search_gain_high`, is the primary metric minus the defaults'.
        """
        spec = self.sweep.spec
        metrics, primary = list(get_metrics(spec.task)), TASKS[spec.task].primary_metric
        groups = self.scores(yardstick=True).groupby(["dataset", "model"], sort=False)
        table = groups[[*metrics, "inner_score"]].mean().join(groups[metrics].std().add_suffix("_sd"))
        table = table.assign(splits=groups[primary].count()).reset_index()
        table["oracle"] = [spec.get_model(name).is_oracle for name in table["model"]]
        entries = {(entry.splits.dataset, entry.model.name): entry for entry in self.entries}
        references = {entry.splits: entry for entry in self.entries if entry.is_reference_model}
        rows = [entries[key] for key in zip(table["dataset"], table["model"], strict=True)]
        comparisons = [compare_with_reference(entry, references.get(entry.splits)) for entry in rows]
        differences = [comparison.difference for comparison in comparisons]
        table = table.join(pd.DataFrame(differences, columns=["difference", "low", "high", "p"]))
        table = table.assign(verdict=[comparison.verdict for comparison in comparisons])
        gains = [compare_with_defaults(entry).difference[:3] for entry in rows]
        table = table.join(pd.DataFrame(gains, columns=["search_gain", "search_gain_low", "search_gain_high"]))
        ascending = [True, True, get_metrics(spec.task)[primary].direction == "minimize"]
        return table.sort_values(["dataset", "oracle", primary], ascending=ascending, ignore_index=True)

    def _is_requested(self, job: Job) -> bool:
        return job.model != self.sweep.spec.added_reference_model


def _get_job_keys(job: Job) -> dict[str, object]:
    return {"dataset": job.dataset, "model": job.model, "split": job.split_name if job.split is None else job.split}
