"""Paired comparisons of models, on the splits that they share."""

import math
from collections import defaultdict
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from survsweep.core.metrics import get_metrics
from survsweep.core.model_spec import ModelSpec
from survsweep.core.tasks import TASKS
from survsweep.data.storage import open_cohort
from survsweep.report.tasks.base import get_presenter
from survsweep.stats.paired import IntervalEstimate, run_corrected_t_test
from survsweep.store.records import EXCLUDED, TEST, DatasetRecord, JobResult
from survsweep.store.sweeps import Job, Sweep

BETTER, WORSE, INCONCLUSIVE = "better", "worse", "can't tell"
ABOVE_CHANCE, BELOW_CHANCE, AT_CHANCE = "above chance", "below chance", "at chance"
REFERENCE_MODEL, ORACLE, TUNED_ON_TEST = "yardstick", "oracle", "tuned on test"


@dataclass(frozen=True, eq=False)
class DatasetSplits:
    """One dataset's outer splits in one sweep."""

    sweep: Sweep
    dataset: str

    @property
    def data(self) -> DatasetRecord:
        return self.sweep.record.datasets[self.dataset]

    @cached_property
    def fingerprints(self) -> list[str]:
        """Equal for two splits if, and only if, each side has the same patients, outcomes and batches."""
        spec, cohort = self.sweep.spec, open_cohort(self.sweep.root / self.data.cohort)
        sample_order, outcome, fingerprints = np.argsort(cohort.samples), cohort.outcome, []
        for split, assignment in enumerate(self.data.splits):
            sides = np.array(list(assignment))
            rows = sample_order[sides[sample_order] != EXCLUDED]
            columns = [column[rows].tolist() for column in (cohort.samples, outcome.time, outcome.event, sides)]
            if outcome.strata is not None:  # A within-batch score is not comparable with a pooled one.
                columns.append(outcome.strata[rows].tolist())
            # A shuffle depends on the seed, the split's index and the order of the rows.
            shuffle = (spec.seed, split, sample_order.tolist()) if spec.evaluation.shuffle_outcomes else None
            fingerprints.append(sha256(repr((spec.task, shuffle, columns)).encode()).hexdigest())
        return fingerprints

    def compute_test_train_ratio(self, split: int) -> float:
        """Return the split's test size divided by its training size, for the corrected t-test."""
        train_count = get_presenter(self.sweep.spec.task).count_training_patients(self.data, split)
        return self.data.splits[split].count(TEST) / max(train_count, 1)


@dataclass(frozen=True, eq=False)
class ModelResults:
    """One model's finished jobs on one dataset of one sweep."""

    splits: DatasetSplits
    model: ModelSpec
    results: dict[int | None, JobResult]
    """By split; the final job's is None."""

    @property
    def sweep(self) -> Sweep:
        return self.splits.sweep

    @property
    def primary_metric(self) -> str:
        return TASKS[self.model.task].primary_metric

    @property
    def is_reference_model(self) -> bool:
        return self.model.name == self.sweep.spec.evaluation.yardstick

    @property
    def is_tuned_on_test(self) -> bool:
        """Whether its fixed hyperparameters were chosen on this cohort, and so on its test patients too."""
        return self.model.tuned_on == self.splits.data.account.data_hash

    @property
    def is_shuffled(self) -> bool:
        return self.sweep.spec.evaluation.shuffle_outcomes

    @property
    def split_results(self) -> dict[int, JobResult]:
        return {split: result for split, result in self.results.items() if split is not None}

    @property
    def representative_split(self) -> int | None:
        """The job to show where there is room for only one: the final job (None), or else the first split."""
        return None if None in self.results else next(iter(self.results))

    def get_job(self, split: int | None) -> Job:
        """Return the job of `split`, or the final job for None."""
        return Job(self.sweep, self.splits.dataset, self.model.name, split)

    def get_scores(self, metric: str | None = None) -> dict[int, float]:
        """Return the finite test scores of `metric` (default: the primary metric), by split."""
        metric = metric or self.primary_metric
        scores = {split: result.metrics.get(metric, math.nan) for split, result in self.split_results.items()}
        return {split: score for split, score in scores.items() if math.isfinite(score)}

    def compute_mean(self, metric: str | None = None) -> float:
        """Return the mean of `get_scores`, or NaN if it is empty."""
        scores = self.get_scores(metric)
        return float(np.mean(list(scores.values()))) if scores else math.nan

    def compute_gain(self, difference: float, metric: str | None = None) -> float:
        """Return `difference`, negated if `metric` is minimised, so that positive is better."""
        direction = get_metrics(self.model.task)[metric or self.primary_metric].direction
        return -difference if direction == "minimize" else difference

    def replace_metrics(self, metrics: dict[int, dict[str, Any]]) -> ModelResults:
        """Return a copy that has only the splits in `metrics`, with those values as their test metrics."""
        return replace(self, results={split: replace(self.results[split], metrics=metrics[split]) for split in metrics})


@dataclass(frozen=True)
class Comparison:
    """The result of a paired comparison. `wins` counts the splits on which the first model is better."""

    verdict: str
    difference: IntervalEstimate = IntervalEstimate()  # noqa: RUF009
    """The model's primary metric minus the other model's, or minus the chance score."""
    splits: int = 0
    """The number of distinct splits that both were scored on."""
    wins: int = 0
    pairs: tuple[tuple[float, float], ...] = ()
    """The two models' scores on each of those splits."""

    @property
    def rank_sum_p(self) -> float:
        """Wilcoxon's rank-sum test, as in the SAEsurv-net paper. It takes the splits as independent."""
        from scipy.stats import mannwhitneyu

        return float(mannwhitneyu(*zip(*self.pairs, strict=True)).pvalue) if len(self.pairs) > 1 else math.nan


def compare_models(entry: ModelResults, other: ModelResults) -> Comparison:
    """Compare `entry` with `other` on the splits that have the same patients and outcomes on each side.

    A model that was tuned on the test patients is never called better, since its scores are biased.
    """
    across_sweeps = entry.splits is not other.splits
    scores, other_scores = (_group_scores_by_split(results, across_sweeps) for results in (entry, other))
    pairs = tuple((score, other_scores[split]) for split, score in scores.items() if split in other_scores)
    estimate = run_corrected_t_test(np.array([first - second for first, second in pairs]), _compute_overlap(entry))
    min_gain, max_gain = sorted((entry.compute_gain(estimate.low), entry.compute_gain(estimate.high)))
    verdict = BETTER if min_gain > 0 else WORSE if max_gain < 0 else INCONCLUSIVE
    if (verdict == BETTER and entry.is_tuned_on_test) or (verdict == WORSE and other.is_tuned_on_test):
        verdict = INCONCLUSIVE
    return Comparison(
        verdict, estimate, len(pairs), sum(entry.compute_gain(first - second) > 0 for first, second in pairs), pairs
    )


def compare_with_defaults(entry: ModelResults) -> Comparison:
    """Compare `entry` with its default hyperparameters, on the splits where both were scored."""
    metrics = {split: result.default_metrics for split, result in entry.split_results.items()}
    return compare_models(entry, entry.replace_metrics(metrics))


def compare_with_chance(entry: ModelResults) -> Comparison:
    """Compare `entry` with its task's chance score."""
    differences = np.array(list(entry.get_scores().values())) - (TASKS[entry.model.task].chance_score or 0)
    estimate = run_corrected_t_test(differences, _compute_overlap(entry))
    default_verdict = INCONCLUSIVE if math.isnan(estimate.low) else AT_CHANCE
    verdict = ABOVE_CHANCE if estimate.low > 0 else BELOW_CHANCE if estimate.high < 0 else default_verdict
    return Comparison(verdict, estimate, len(differences), int((differences > 0).sum()))


def compare_with_reference(entry: ModelResults, reference: ModelResults | None) -> Comparison:
    """Return the comparison that gives `entry` its verdict, which is empty if `reference` is None."""
    if entry.model.is_oracle:
        return Comparison(ORACLE)
    if entry.is_shuffled and TASKS[entry.model.task].chance_score is not None:
        return compare_with_chance(entry)
    if reference is None:
        return Comparison("")
    if entry is reference:
        return Comparison(REFERENCE_MODEL)
    return Comparison(TUNED_ON_TEST) if entry.is_tuned_on_test else compare_models(entry, reference)


def _group_scores_by_split(entry: ModelResults, across_sweeps: bool) -> dict[str, float]:
    """Return the mean score of each distinct split. Repeats of one split differ only by seed."""
    keys = entry.splits.fingerprints if across_sweeps else entry.splits.data.splits
    repeats = defaultdict(list)
    for split, score in entry.get_scores().items():
        repeats[keys[split]].append(score)
    return {key: float(np.mean(scores)) for key, scores in repeats.items()}


def _compute_overlap(entry: ModelResults) -> float:
    return float(np.mean([entry.splits.compute_test_train_ratio(split) for split in entry.split_results] or [0]))
