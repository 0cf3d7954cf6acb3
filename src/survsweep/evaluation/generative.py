"""The generative task: match the genes of held-out deaths, in bins of survival time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError, InputError
from survsweep.core.seeds import derive_seed
from survsweep.evaluation.task import Evaluation, ScoringInputs, Split, Task
from survsweep.models.survode.generator import Generator
from survsweep.preprocess.time_varying import GENE_BLOCK, sort_deaths_by_time

_BIN_COUNT = 2
_MIN_BIN_SIZE = 3
_GENERATED_COUNT = 1024


class TimeBin(NamedTuple):
    """The argument of a generative metric. The task averages the metric over the bins.

    Attributes:
        days: The mean survival time of the bin's held-out deaths.
        real: Their standardised expression, of shape (deaths, genes).
        generated: Samples generated for `days`, of shape (samples, genes).
    """

    days: float
    real: np.ndarray
    generated: np.ndarray


class GenerativeTask(Task):
    """Holds out the longest-lived deaths, or random ones. Censored patients have no known survival time."""

    name = "generative"
    keeps_zeros = True

    def make_outer_split(self, outcome: Outcome, seed: int) -> Split:
        deaths = self._order_deaths_for_holdout(outcome, seed)
        test = deaths[: round(len(deaths) * self.settings.test_share)]
        return _build_holdout_split(test, outcome, "another evaluation.test_share")

    def make_inner_folds(self, outcome: Outcome, seed: int) -> list[Split]:
        """Return the folds. Extrapolation has one: the longest-lived of the training patients' deaths."""
        deaths, fold_count = self._order_deaths_for_holdout(outcome, seed), self.settings.folds
        if self.settings.design == "extrapolation":
            test = deaths[: round(len(deaths) * self.settings.test_share)]
            return [_build_holdout_split(test, outcome, "search=none, which needs no inner fold")]
        remedy = "fewer evaluation.folds, or search=none"
        return [_build_holdout_split(deaths[fold::fold_count], outcome, remedy) for fold in range(fold_count)]

    def _order_deaths_for_holdout(self, outcome: Outcome, seed: int) -> np.ndarray:
        if self.settings.design == "extrapolation":
            return sort_deaths_by_time(outcome)[::-1]
        return np.random.default_rng(seed).permutation(np.flatnonzero(outcome.event))

    def score(self, objective: str, inputs: ScoringInputs) -> float:
        return float(np.mean([self.metrics[objective].compute(time_bin) for time_bin in _iterate_bins(inputs)]))

    def evaluate_test_set(self, inputs: ScoringInputs) -> Evaluation:
        bins = [
            {"days": time_bin.days, "deaths": len(time_bin.real)}
            | {name: metric.compute(time_bin) for name, metric in self.metrics.items()}
            for time_bin in _iterate_bins(inputs)
        ]
        metrics = {name: float(np.mean([scores[name] for scores in bins])) for name in self.metrics}
        return Evaluation(metrics, details={"bins": bins})


def _build_holdout_split(test: np.ndarray, outcome: Outcome, remedy: str) -> Split:
    death_count, min_count = int(outcome.event.sum()), _BIN_COUNT * _MIN_BIN_SIZE
    if min(len(test), death_count - len(test)) < min_count:
        raise InputError(
            f"{death_count} deaths are too few: holding out {len(test)} leaves {death_count - len(test)}, and each "
            f"side needs {min_count} ({_BIN_COUNT} bins of {_MIN_BIN_SIZE}). Use more patients, another "
            f"dataset.endpoint, or {remedy}."
        )
    return Split.from_test_rows(test, len(outcome))


def _iterate_bins(inputs: ScoringInputs) -> Iterator[TimeBin]:
    """Yield equal-sized bins of the held-out deaths, by increasing survival time."""
    if not isinstance(inputs.last, Generator):
        raise InputError(f"A generative model must end in a Generator, not in {type(inputs.last).__name__}.")
    deaths = sort_deaths_by_time(inputs.outcome)
    if len(deaths) < _BIN_COUNT * _MIN_BIN_SIZE:
        raise InputError(
            f"The test patients have {len(deaths)} deaths, too few for {_BIN_COUNT} bins of {_MIN_BIN_SIZE}. "
            "Mark more deaths as test in evaluation.splits_file."
        )
    for bin_index, rows in enumerate(np.array_split(deaths, _BIN_COUNT)):
        days = float(inputs.outcome.time[rows].mean())
        real = inputs.held_out.blocks[GENE_BLOCK].values[rows].double().numpy()
        generated = inputs.last.generate(days, _GENERATED_COUNT, derive_seed(inputs.seed, "bin", bin_index))
        if not generated.isfinite().all():
            raise FitError("Training diverged: some generated values are not finite.")
        yield TimeBin(days, real, generated.double().numpy())
